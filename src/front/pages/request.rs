//! A browser's request, with the check that a posted form is one that the gateway gave to this very browser.

use std::ops::Deref;

use http::header::{HOST, ORIGIN};
use http::{HeaderValue, Method, StatusCode};
use maud::{Markup, html};
use url::Url;

use super::cookies;
use super::layout::{failure, unavailable};
use crate::access::Caller;
use crate::front::body::Refusal;
use crate::front::connection::Request;
use crate::front::{form, paths};
use crate::oauth::random_text;
use crate::store::Purpose;
use crate::telemetry::audit::Event;
use crate::wire::Form;

const COOKIE: &str = "browser";
const CSRF_FIELD: &str = "csrf";

pub struct PageRequest {
    request: Request<()>,
    pub query: Form,
    /// Empty unless the method is POST.
    pub form: Form,
    /// A secret that only this browser has, whoever is signed in.
    pub browser_id: String,
}

impl PageRequest {
    /// Also gives the cookie to set, for a browser that has none yet.
    pub async fn read(request: Request) -> Result<(Self, Option<HeaderValue>), Refusal> {
        let (request, body) = form::read(request).await.map_err(|(status, why)| {
            failure(status, "The form did not arrive", why, "Go back, check what you entered, and try again.")
        })?;
        let (browser_id, new_cookie) = match cookies::get(&request, COOKIE).filter(|id| !id.is_empty()) {
            Some(id) => (id, None),
            None => {
                let id = random_text().map_err(unavailable)?;
                (id.clone(), cookies::set(&request, COOKIE, &id, None))
            }
        };
        let form = Form::parse(if request.head.method == Method::POST { &body[..] } else { &[] });
        let query = Form::parse(request.head.uri.query().unwrap_or_default());
        let request = Self { request, query, form, browser_id };
        if request.is_post() && !(request.is_same_origin() && request.has_csrf_token()) {
            let what = "It did not come from a page that the gateway showed in this browser, so nothing was changed.";
            let next = "Go back, reload the page and try again. The browser must accept cookies, and must reach \
                        the gateway by HTTPS or on localhost.";
            return Err(failure(StatusCode::FORBIDDEN, "The form was refused", what, next).into());
        }
        Ok((request, new_cookie))
    }

    pub fn is_post(&self) -> bool {
        self.head.method == Method::POST
    }

    /// Every form needs this among its fields.
    pub fn csrf_field(&self) -> Markup {
        let token = self.gateway().sealer.seal(Purpose::Form, &[&self.browser_id], &());
        html! { input type="hidden" name=(CSRF_FIELD) value=(token); }
    }

    /// A link to one of the gateway's paths, with the prefix that `server.public_url` may have.
    pub fn href(&self, path: &str) -> String {
        let base = self.base_url();
        paths::prefix(&base).map_or_else(|| path.to_owned(), |prefix| format!("/{prefix}{path}"))
    }

    /// An event of the audit log that this browser's person has caused.
    pub fn event<'a>(&'a self, kind: &'static str, caller: &'a Caller) -> Event<'a> {
        Event::new(kind, caller.actor().at(Some(self.client_address()), Some(&self.head.headers)))
    }

    /// Its own path and query.
    pub fn own_path(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |path| path.as_str())
    }

    fn has_csrf_token(&self) -> bool {
        let token = self.form.get(CSRF_FIELD).unwrap_or_default().as_bytes();
        self.gateway().sealer.open::<()>(Purpose::Form, &[&self.browser_id], token).is_some()
    }

    /// Other ports of a host can read its cookies, so the token alone would not keep their pages out.
    fn is_same_origin(&self) -> bool {
        let headers = &self.head.headers;
        let public = Url::parse(&self.base_url()).map(|url| url.origin().ascii_serialization());
        let host = self.head.uri.authority().map(|host| host.as_str());
        let host = host.or_else(|| headers.get(HOST)?.to_str().ok());
        let is_own = |origin: &str| {
            public.as_deref() == Ok(origin)
                || origin.split_once("://").is_some_and(|(_, at)| Some(at) == host)
        };
        headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none")
            && headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_own))
    }
}

impl Deref for PageRequest {
    type Target = Request<()>;

    fn deref(&self) -> &Request<()> {
        &self.request
    }
}
