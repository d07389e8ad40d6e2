//! Each caller's own account at an upstream.

mod asking;
mod keys;
mod lists;
mod operator;
mod pages;
mod tokens;

use crate::support::*;

pub struct Rig {
    pub mock: Mock,
    pub guard: Guard,
    pub gateway: Gateway,
}

impl Rig {
    /// An upstream that asks for OAuth, and the callers `alice` and `bob`. Both texts go into the config.
    pub async fn start(wire: Wire, top: &str, upstream: &str) -> Self {
        let mock = Mock::start("up", wire);
        let guard = Guard::before(&mock).await;
        let gateway = Gateway::start(&[&mock], &(two_callers() + top + "\n" + &guard.config(upstream))).await;
        Self { mock, guard, gateway }
    }

    pub async fn connect(&self, caller: &str) -> (Browser, Page) {
        connect(&self.gateway, &self.guard, caller).await
    }

    /// Whose token the upstream got with the caller's next call.
    pub async fn acts_as(&self, client: &Client) -> String {
        acts_as(&self.mock, client).await
    }

    pub fn stored_logins(&self) -> usize {
        let names = std::fs::read_dir(self.gateway.setup.path("state/logins")).into_iter().flatten();
        names
            .filter(|entry| entry.as_ref().unwrap().path().extension().is_none())
            .filter(|entry| !entry.as_ref().unwrap().file_name().to_string_lossy().starts_with('.'))
            .count()
    }
}

pub fn page_url(gateway: &Gateway, rest: &str) -> String {
    gateway.url.replace("/mcp", &format!("/connections{rest}"))
}

/// Connects the account of the same name as the caller.
pub async fn connect(gateway: &Gateway, guard: &Guard, caller: &str) -> (Browser, Page) {
    let mut browser = Browser::default();
    let page = browser.open_as(&page_url(gateway, "/up"), caller).await;
    guard.ledger().person = Some(caller.to_owned());
    let leaving = browser.submit(&page, "value=\"connect\"", &[("action", "connect")]).await;
    let page = browser.follow(leaving).await;
    assert_has(page.main(), "Your account is connected");
    (browser, page)
}

pub async fn acts_as(mock: &Mock, client: &Client) -> String {
    assert_eq!(client.run("up__echo").await.text(), "echo");
    let token = mock.calls().last().unwrap().headers.get("authorization").cloned();
    token.map_or_else(String::new, |token| {
        token.to_str().unwrap()["Bearer ".len()..].split('-').next().unwrap().to_owned()
    })
}

/// A client that can be asked nothing.
pub async fn plain(gateway: &Gateway, era: Era, caller: &str) -> Client {
    gateway.client(era).key(caller).capabilities(json!({})).connect().await
}

pub fn link_in(text: &str) -> String {
    text.split(' ')
        .find(|word| word.starts_with("http"))
        .unwrap_or_else(|| panic!("no link in {text}"))
        .to_owned()
}
