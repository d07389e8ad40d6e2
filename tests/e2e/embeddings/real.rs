//! With the real model, which `toolcrib model pull` has put in `TOOLCRIB_MODEL_DIR`.

use std::fs;
use std::path::PathBuf;

use super::pull::home;
use super::server::{Reply, Server};
use super::*;

const FILES: [&str; 2] = ["tokenizer.json", "onnx/model_quantized.onnx"];

fn model() -> PathBuf {
    std::path::absolute(std::env::var_os("TOOLCRIB_MODEL_DIR").expect("TOOLCRIB_MODEL_DIR")).unwrap()
}

async fn hub() -> Server {
    Server::start(|request| match request.path.strip_prefix("/blobs/") {
        Some(file) => Reply::Body(fs::read(model().join(file)).unwrap().into()),
        None => Reply::Redirect(format!("/blobs/{}", request.path.split_once("/main/").unwrap().1)),
    })
    .await
}

async fn pull(setup: &Setup) -> String {
    let output = setup.run(&["model", "pull"]).await;
    assert!(output.success, "{}", output.all);
    output.stdout
}

#[tokio::test]
#[ignore = "needs the model"]
async fn a_running_gateway_starts_to_use_a_model_that_is_pulled() {
    let (mock, hub) = (desk(), hub().await);
    let setup = Setup::new(&[&mock], "").env("HF_ENDPOINT", &hub.url);
    let (gateway, groups) = (setup.serve().await, setup.run(&["groups"]).await.stdout);
    assert_eq!(best(&gateway, BY_MEANING).await, "");
    pull(&setup).await;
    until_meaning_works(&gateway).await;
    assert_has(&setup.run(&["check"]).await.stdout, "the pulled model Xenova/all-MiniLM-L6-v2");
    assert_eq!(setup.run(&["groups"]).await.stdout, groups);
}

#[tokio::test]
#[ignore = "needs the model"]
async fn pulling_again_downloads_only_what_is_damaged() {
    let (mock, hub) = (desk(), hub().await);
    let setup = home(&[&mock], &hub);
    assert_eq!(pull(&setup).await.matches("downloaded").count(), 2);
    hub.forget();
    assert_eq!(pull(&setup).await.matches("already there").count(), 2);
    assert!(hub.requests().is_empty());

    let weights = setup.path("pulled").join(FILES[1]);
    let mut content = fs::read(&weights).unwrap();
    content[10_000_000] ^= 1;
    fs::write(weights, content).unwrap();
    let gateway = setup.serve().await;
    gateway.until_logged("missing or damaged").await;
    assert_eq!(pull(&setup).await.matches("downloaded").count(), 1);
    until_meaning_works(&gateway).await;
}

#[tokio::test]
#[ignore = "needs the model"]
async fn a_copy_in_the_hubs_cache_is_used_only_when_pulled_and_needs_no_network() {
    let (mock, hub) = (desk(), hub().await);
    let setup = home(&[&mock], &hub).env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", "hub");
    let snapshots = setup.path("hub/models--Xenova--all-MiniLM-L6-v2/snapshots");
    fs::create_dir_all(&snapshots).unwrap();
    std::os::unix::fs::symlink(model(), snapshots.join("abc")).unwrap();
    assert_has(&setup.run(&["check"]).await.stdout, "By words alone");
    assert_eq!(pull(&setup).await.matches("copied").count(), FILES.len());
    assert_has(&setup.run(&["check"]).await.stdout, "384 dimensions");
    assert!(hub.requests().is_empty());
}

#[tokio::test]
#[ignore = "needs the model"]
async fn a_configured_folder_answers_everyday_and_odd_queries() {
    let mock = desk();
    let setup = Setup::new(&[&mock], &format!("search.model = {:?}", model()));
    let query = r#"{"query": "will it rain tomorrow"}"#;
    assert_has(&setup.run(&["call", "--search", "find_tools", query]).await.stdout, "desk__forecast");
    let gateway = filled(&setup).await;
    for odd in ["xqzjkvw", "\u{0}\u{200b}", "文件 🙂", &"a!".repeat(5000)] {
        assert!(search(gateway.client(Modern), odd).await["tools"].is_array());
    }
    assert_eq!(best(&gateway, BY_MEANING).await, "desk__navigate");
    assert_eq!(best(&gateway, "save text on disk").await, "desk__write_file");
    assert_lacks(&gateway.log(), FALLBACK);
}
