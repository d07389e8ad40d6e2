//! Calls that a person must confirm or approve.

mod approving;
mod confirming;
mod interfaces;

pub use crate::accounts::{link_in, plain};
use crate::support::*;

pub const APPROVE: &str = "roles.dev.approve = { tools = ['up__echo'], by = ['lead'] }\n";
const CONFIRM: &str = "roles.dev.confirm = ['up__echo']\n";

/// `ann` and `bob` are developers, `lee` is a lead, and `max` is both.
pub fn team(rules: &str) -> String {
    let keys = [("ann", &["dev"][..]), ("bob", &["dev"]), ("lee", &["lead"]), ("max", &["dev", "lead"])];
    let keys: String = keys.iter().map(|(name, roles)| key_table(name, roles)).collect();
    format!("{keys}roles.dev.allow = ['*']\nroles.lead.allow = ['*']\naudit.file = 'audit.jsonl'\n{rules}")
}

pub async fn echo(client: &Client, text: &str) -> Answer {
    client.call("up__echo", json!({"text": text})).await
}

/// The link in the answer to a call that has been held back.
pub async fn held(client: &Client, text: &str) -> String {
    link_in(echo(client, text).await.failure())
}

pub async fn approve(link: &str, person: &str) -> Page {
    decide(link, person, &[("action", "approve")]).await
}

async fn decide(link: &str, person: &str, fields: &[(&str, &str)]) -> Page {
    let mut browser = Browser::default();
    let page = browser.open_as(link, person).await;
    let answer = browser.submit(&page, &format!("value=\"{}\"", fields[0].1), fields).await;
    assert_eq!(answer.status, 200, "{}", answer.main());
    answer
}

/// A call by a client that takes progress, and so is held. Gives the link from its first notice.
pub async fn waiting(client: &Client, text: &str) -> (Exchange, String) {
    let params = json!({"name": "up__echo", "arguments": {"text": text}, "_meta": {"progressToken": 1}});
    let mut call = client.send(&client.message("tools/call", params));
    let link = link_in(call.next().await["params"]["message"].as_str().unwrap());
    (call, link)
}

/// Waits for the audit line that has all of `parts`.
pub async fn audited(gateway: &Gateway, parts: &[&str]) -> Value {
    let find = || {
        let log = std::fs::read_to_string(gateway.setup.path("audit.jsonl")).unwrap();
        log.lines().find(|line| parts.iter().all(|part| line.contains(part))).and_then(|it| it.parse().ok())
    };
    until(&format!("an audit line with {parts:?}"), async || find().is_some()).await;
    find().unwrap()
}

#[tokio::test]
async fn rules_that_could_not_work_are_refused_at_the_start() {
    let mock = Mock::start("up", ModernJson);
    for (rules, cause) in [
        ("roles.dev.approve = { tools = ['*'], by = ['laed'] }", "there is no role `laed`"),
        ("roles.dev.approve = { tools = ['*'], by = [] }", "name the roles"),
        ("roles.dev.approve = { tools = ['*'] }", "by"),
        ("roles.dev.confirm = ['destructiv:*']", "`destructive`"),
        ("approvals.expires_after = '30d'", "7 days"),
        ("server.listen = '0.0.0.0:0'\napprovals.webhook.url = 'http://127.0.0.1:9'", "server.public_url"),
        ("roles.dev.confirm = ['up__ecoh']", "roles.dev.confirm"),
        ("roles.dev.approve = { tools = ['up__ecoh'], by = ['lead'] }", "roles.dev.approve"),
        ("hooks.dlp = { url = 'http://127.0.0.1:9', tools = ['up__ecoh'] }", "hooks.dlp.tools"),
    ] {
        let output = Setup::new(&[&mock], &team(rules)).run(&["check"]).await;
        assert!(!output.success, "{rules}");
        assert_has(&output.all, cause);
    }
}
