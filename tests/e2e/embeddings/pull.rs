//! `toolcrib model pull`, against a hub that does not have the real files.

use super::server::{Reply, Server};
use super::*;

const FIRST_FILE: &str = "/Xenova/all-MiniLM-L6-v2/resolve/main/tokenizer.json";

/// A home folder whose hub is `hub`, and whose pulled model would be in `pulled`.
pub fn home(mocks: &[&Mock], hub: &Server) -> Setup {
    Setup::new(mocks, "").env("HF_ENDPOINT", &hub.url).env("TOOLCRIB_MODEL_DIR", "pulled")
}

/// Pulls, which must fail and leave nothing behind.
async fn failure(setup: &Setup) -> String {
    let output = setup.run(&["model", "pull"]).await;
    assert!(!output.success && !setup.path("pulled").exists(), "{}", output.all);
    assert_lacks(&output.all, "s3cret");
    output.all
}

#[tokio::test]
async fn a_bad_download_is_named_and_not_saved() {
    for (reply, reason, requests) in [
        (Reply::Body("other bytes".into()), "not the pinned", 1),
        (Reply::Body(vec![0; 1 << 20].into()), "larger than", 1),
        (Reply::Status(404), "HTTP 404", 1),
        (Reply::Status(401), "check HF_TOKEN", 1),
        (Reply::Status(503), "HTTP 503", 3),
        (Reply::Redirect("again".into()), "more than 10 times", 11),
        (Reply::Redirect("mailto:someone".into()), "not an HTTP URL", 1),
    ] {
        let hub = Server::start(move |_| reply.clone()).await;
        assert_has(&failure(&home(&[], &hub)).await, reason);
        assert_eq!(hub.requests().len(), requests, "{reason}");
    }
    let hub = Server::start(|_| Reply::Hang).await;
    assert_has(&failure(&home(&[], &hub).env("HF_HUB_DOWNLOAD_TIMEOUT", "1")).await, "within 1s");
}

#[tokio::test]
async fn the_token_goes_to_the_hub_and_not_where_it_redirects() {
    let cdn = Server::start(|_| Reply::Status(404)).await;
    let elsewhere = format!("{}/blob?signature=s3cret", cdn.url);
    let hub = Server::start(move |request| {
        Reply::Redirect(if request.path == "/moved" { elsewhere.clone() } else { "/moved".into() })
    })
    .await;
    let setup = || home(&[], &hub).env("HF_ENDPOINT", &format!("{}/mirror/", hub.url));
    let token = Some("Bearer s3cret");
    for (setup, sent) in [
        (setup(), None),
        (setup().env("HF_TOKEN", "s3cret").file(".cache/huggingface/token", "other"), token),
        (setup().file(".cache/huggingface/token", "\u{feff}s3cret\r\n"), token),
        (setup().env("HF_HOME", "~/hf").file("hf/token", "s3cret"), token),
        (setup().env("HF_TOKEN", "s3cret").env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes"), None),
    ] {
        hub.forget();
        assert_has(&failure(&setup).await, &cdn.url);
        let requests = hub.requests();
        assert_eq!(requests[0].path, format!("/mirror{FIRST_FILE}"));
        let tokens = requests.iter().map(|it| it.headers.get("authorization").map(|it| it.to_str().unwrap()));
        assert_eq!(Vec::from_iter(tokens), [sent; 2]);
    }
    assert!(cdn.requests().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[tokio::test]
async fn offline_mode_and_bad_variables_stop_it_before_any_request() {
    let hub = Server::start(|_| Reply::Status(404)).await;
    let cached = ".cache/huggingface/hub/models--Xenova--all-MiniLM-L6-v2/snapshots/abc/tokenizer.json";
    for (name, value) in [
        ("HF_HUB_OFFLINE", "True"),
        ("HF_ENDPOINT", "s3cret"),
        ("HF_HUB_DOWNLOAD_TIMEOUT", "soon"),
        ("HF_TOKEN", "s3cret\u{7}"),
    ] {
        assert_has(&failure(&home(&[], &hub).env(name, value).file(cached, "damaged")).await, name);
    }
    assert!(hub.requests().is_empty());
}

#[tokio::test]
async fn nothing_is_downloaded_unasked() {
    let (mock, hub) = (desk(), Server::start(|_| Reply::Status(404)).await);
    let setup = home(&[&mock], &hub);
    for config in ["", "search.model = true"] {
        setup.configure(&[&mock], config);
        assert_eq!(best(&setup.serve().await, "email").await, "desk__send_mail");
        setup.run(&["check"]).await;
    }
    assert!(hub.requests().is_empty());
}
