//! The one layout of all pages, and the headers that they share. `style.css` describes the classes.

use std::fmt::Display;
use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderValue, Response, StatusCode};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use crate::front::body::{Body, Refused, whole};

const STYLE: &str = include_str!("style.css");
const ICON: &str = include_str!("../dashboard/page/icon.svg");

/// It has no `form-action`, because Chromium applies that to each redirect after a form, and a provider's are not known.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    // A browser hashes the style after it has turned CRLF into LF.
    let hash = BASE64_STANDARD.encode(digest(&SHA256, STYLE.replace('\r', "").as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    )
});

/// The title is the page's heading too.
pub fn page(status: StatusCode, title: &str, content: Markup) -> Response<Body> {
    let icon = format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(ICON));
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · toolcrib" }
                link rel="icon" href=(icon);
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { img src=(icon) alt="" width="24" height="24"; "toolcrib" }
                main { h1 { (title) } (content) }
            }
        }
    };
    let kind = HeaderValue::from_static("text/html; charset=utf-8");
    let mut response = whole(status, kind, document.into_string().into());
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (X_FRAME_OPTIONS, "DENY"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        // With `no-referrer`, a form's `Origin` would be `null`.
        (REFERRER_POLICY, "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// `what_next` is text, or markup with a link or a form. The audit log gets the title.
pub fn failure(
    status: StatusCode,
    title: &str,
    what_happened: &str,
    what_next: impl Render,
) -> Response<Body> {
    let content = html! {
        p.notice.error role="alert" { (what_happened) }
        h2 { "What to do next" }
        div.stack { (what_next) }
    };
    let mut response = page(status, title, content);
    response.extensions_mut().insert(Refused(title.into()));
    response
}

pub fn not_found() -> Response<Body> {
    let next = "Check that you copied the whole link, or ask your client for a new one.";
    failure(StatusCode::NOT_FOUND, "Page not found", "There is nothing at this address.", next)
}

/// For a fault of the gateway or its store. The cause goes to the log alone.
pub fn unavailable(cause: impl Display) -> Response<Body> {
    tracing::warn!(%cause, "cannot serve a page");
    let what = "The gateway cannot finish this step just now.";
    let next =
        "Try again in a minute. If it keeps failing, tell the gateway's operator, whose log has the cause.";
    failure(StatusCode::SERVICE_UNAVAILABLE, "Something went wrong", what, next)
}

/// The browser follows it with a GET.
pub fn redirect(url: &str) -> Response<Body> {
    let Ok(location) = HeaderValue::try_from(url) else { return not_found() };
    let mut response = page(StatusCode::SEE_OTHER, "Continue", html! { a href=(url) { "Continue" } });
    response.headers_mut().insert(LOCATION, location);
    response
}
