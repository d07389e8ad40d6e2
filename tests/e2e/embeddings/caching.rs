//! Vectors are computed once, and a bad cache does no harm.

use std::fs;

use super::*;

#[tokio::test]
async fn a_restart_and_a_second_process_take_their_vectors_from_disk() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let setup = Setup::new(&[&mock], &endpoint.config(""));
    let _first = filled(&setup).await;
    endpoint.server.forget();
    let second = filled(&setup).await;
    assert_eq!(best(&second, BY_MEANING).await, "desk__navigate");
    assert_eq!(endpoint.texts(), [BY_MEANING]);

    setup.configure(&[&mock], &endpoint.config("").replace("topics", "another"));
    let _third = filled(&setup).await;
    assert_has(&endpoint.texts().join("\n"), "recipient");
}

#[tokio::test]
async fn a_rebuild_computes_only_the_changed_tools_even_with_no_cache() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let setup = Setup::new(&[&mock], &endpoint.config("")).file("state/vector-cache", "not a folder");
    let gateway = filled(&setup).await;
    endpoint.server.forget();
    mock.script().tools[2] = described("send_mail", "Put a parcel on a disk");
    mock.script().tools.insert(0, described("alarm", "Ring a bell"));
    mock.announce("tools").await;
    until("the new list", async || gateway.client(Modern).tools().await.len() == 5).await;
    until_filled(&gateway).await;
    let sent = endpoint.texts().join("\n");
    ["parcel", "bell"].iter().for_each(|word| assert_has(&sent, word));
    ["browser", "content", "weather"].iter().for_each(|word| assert_lacks(&sent, word));
    assert_eq!(best(&gateway, BY_MEANING).await, "desk__navigate");
    gateway.until_logged("cannot cache vectors").await;
    assert_eq!(gateway.log().matches("cannot cache vectors").count(), 1);
}

#[tokio::test]
async fn a_damaged_cache_is_computed_again() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let setup = Setup::new(&[&mock], &endpoint.config(""));
    filled(&setup).await.terminate().await;
    for file in fs::read_dir(setup.path("state/vector-cache")).unwrap() {
        let path = file.unwrap().path();
        let mut content = fs::read(&path).unwrap();
        content[18] ^= 0x7f;
        fs::write(path, content).unwrap();
    }
    endpoint.server.forget();
    assert_eq!(best(&filled(&setup).await, BY_MEANING).await, "desk__navigate");
    assert_has(&endpoint.texts().join("\n"), "recipient");
}

#[tokio::test]
async fn vectors_follow_an_endpoint_whose_model_changes_size() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let setup = Setup::new(&[&mock], &endpoint.config(""));
    let running = filled(&setup).await;
    endpoint.behaviour.lock().padding = 3;
    until_meaning_works(&running).await;
    endpoint.behaviour.lock().padding = 6;
    until_meaning_works(&filled(&setup).await).await;
}
