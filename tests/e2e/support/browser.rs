//! As much of a browser as the gateway's pages need: cookies, forms and redirects.

use std::collections::BTreeMap;
use std::ops::Deref;

use http::{HeaderMap, HeaderName};
use url::Url;

use super::{Answer, Exchange};

/// It sends all its cookies everywhere, as a browser does among the ports of one host.
#[derive(Default, Clone)]
pub struct Browser {
    pub cookies: BTreeMap<String, String>,
    /// Stands for a proxy: a URL that starts with the first is sent to the second.
    pub proxy: Option<(String, String)>,
    /// These replace the usual ones.
    pub headers: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub url: Url,
    pub answer: Answer,
}

impl Browser {
    /// Follows redirects.
    pub async fn open(&mut self, url: &str) -> Page {
        let page = self.get(url).await;
        self.follow(page).await
    }

    /// Follows no redirect.
    pub async fn get(&mut self, url: &str) -> Page {
        self.send("GET", url.parse().unwrap(), None).await
    }

    pub async fn follow(&mut self, mut page: Page) -> Page {
        while (300..400).contains(&page.status) {
            page = self.get(page.location().as_str()).await;
        }
        page
    }

    /// Posts the first form of `page` that has `text` in it, with its hidden fields and `fields`. Follows no redirect.
    pub async fn submit(&mut self, page: &Page, text: &str, fields: &[(&str, &str)]) -> Page {
        let mut forms = page.raw.split("<form").skip(1).map(|form| form.split("</form>").next().unwrap());
        let form =
            forms.find(|form| form.contains(text)).unwrap_or_else(|| panic!("no form {text}: {page:?}"));
        let hidden = form.split("<input type=\"hidden\"").skip(1);
        let mut all: BTreeMap<_, _> =
            hidden.map(|tag| (attribute(tag, "name"), attribute(tag, "value"))).collect();
        all.extend(fields.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish();
        self.send("POST", page.url.join(&attribute(form, "action")).unwrap(), Some((&page.url, body))).await
    }

    /// Opens `url`, signs in there with the key that [`Client::key`](super::Client::key) sends, and follows redirects.
    pub async fn open_as(&mut self, url: &str, caller: &str) -> Page {
        let form = self.open(url).await;
        let answer = self.submit(&form, "name=\"key\"", &[("key", &format!("key-of-{caller}"))]).await;
        self.follow(answer).await
    }

    async fn send(&mut self, method: &str, url: Url, form: Option<(&Url, String)>) -> Page {
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut headers = vec![("cookie", cookies.join("; "))];
        if let Some((page, _)) = &form {
            headers.push(("content-type", "application/x-www-form-urlencoded".to_owned()));
            headers.extend([("origin", page.origin().ascii_serialization()), ("referer", page.to_string())]);
        }
        let mut sent = HeaderMap::new();
        for (name, value) in headers.iter().chain(&self.headers) {
            sent.insert(HeaderName::from_static(name), value.parse().unwrap());
        }
        let proxied = self
            .proxy
            .as_ref()
            .and_then(|(public, own)| Some(format!("{own}{}", url.as_str().strip_prefix(public.as_str())?)));
        let body = form.map(|(_, body)| body.into()).unwrap_or_default();
        let answer =
            Exchange::open(method, proxied.as_deref().unwrap_or(url.as_str()), sent, body).finish().await;
        for line in answer.headers.get_all("set-cookie") {
            match cookie::Cookie::parse(line.to_str().unwrap()).unwrap().name_value() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.to_owned(), value.to_owned()),
            };
        }
        Page { url, answer }
    }
}

impl Page {
    #[track_caller]
    pub fn location(&self) -> Url {
        assert!(
            self.headers.contains_key("location"),
            "expected a redirect: {} {}",
            self.status,
            self.main()
        );
        self.url.join(self.header("location")).unwrap()
    }

    /// The markup of its content.
    pub fn main(&self) -> &str {
        self.raw.split_once("<main>").map_or(&self.raw, |(_, main)| main)
    }
}

impl Deref for Page {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}

fn attribute(tag: &str, name: &str) -> String {
    let value = tag.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap();
    value.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
