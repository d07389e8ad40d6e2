//! Search with an embedding model or endpoint.

mod caching;
mod endpoint;
mod outages;
mod pull;
mod real;
pub mod server;
mod settings;

use crate::support::*;
use endpoint::Endpoint;

const FALLBACK: &str = "searching by words alone";
/// It shares no word with any tool, and no synonym.
const BY_MEANING: &str = "their homepage";

fn described(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// An upstream called `desk`, with tools for four unrelated jobs.
fn desk() -> Mock {
    Mock::scripted("desk", ModernJson, |script| {
        script.tools = vec![
            described("navigate", "Navigate the browser to a URL"),
            described("write_file", "Write content into a file"),
            described("send_mail", "Send an email to a recipient"),
            described("forecast", "Get the weather forecast for a city"),
        ];
    })
}

async fn pending(gateway: &Gateway) -> f64 {
    gateway.metric("toolcrib_embeddings_pending", &[]).await
}

/// Serves, and waits until every tool has its vector.
async fn filled(setup: &Setup) -> Gateway {
    let gateway = setup.serve().await;
    until_filled(&gateway).await;
    gateway
}

async fn until_filled(gateway: &Gateway) {
    until("every vector", async || pending(gateway).await == 0.0).await;
}

async fn search(client: Client, query: &str) -> Value {
    let answer = client.at("?search=true").call("find_tools", json!({"query": query})).await;
    answer.result()["structuredContent"].clone()
}

/// The first tool that a search finds, or nothing.
async fn best(gateway: &Gateway, query: &str) -> String {
    let found = search(gateway.client(Modern), query).await;
    found["tools"][0]["name"].as_str().unwrap_or_default().to_owned()
}

async fn until_meaning_works(gateway: &Gateway) {
    until("search by meaning", async || best(gateway, BY_MEANING).await == "desk__navigate").await;
}

#[tokio::test]
async fn an_endpoint_finds_a_tool_that_shares_no_word_with_the_query() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let plain = Gateway::start(&[&mock], "").await;
    assert_has(search(plain.client(Modern), BY_MEANING).await["note"].as_str().unwrap(), "No tool matches");
    assert_has(&plain.admin("/metrics").await.raw, "\ntoolcrib_embeddings_pending 0\n");

    let config = endpoint.config(", api_key = '${KEY}', headers.X-Team = 'blue'");
    let gateway = filled(&Setup::new(&[&mock], &config).env("KEY", "s3cret")).await;
    assert_eq!(best(&gateway, BY_MEANING).await, "desk__navigate");
    assert_eq!(best(&gateway, "is it raining").await, "desk__forecast");
    assert_eq!(best(&gateway, "desk__send_mail").await, "desk__send_mail");
    for request in endpoint.server.requests() {
        assert_eq!((request.path.as_str(), &request.json["model"]), ("/v1/embeddings", &json!("topics")));
        assert_eq!(request.headers["authorization"], "Bearer s3cret");
        assert_eq!(request.headers["x-team"], "blue");
    }
}

#[tokio::test]
async fn a_tool_that_only_an_account_lists_is_found_by_meaning_by_its_caller_alone() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let guard = Guard::before(&mock).await;
    let config = two_callers() + &endpoint.config("") + "\n" + &guard.config("");
    let gateway = filled(&Setup::new(&[], &config)).await;
    crate::accounts::connect(&gateway, &guard, "alice").await;
    let found = async |caller| search(gateway.client(Modern).key(caller), BY_MEANING).await;
    until("its vector", async || found("alice").await["tools"][0]["name"] == "up__navigate").await;
    assert_lacks(&found("bob").await.to_string(), "navigate");
}

#[tokio::test]
async fn a_long_query_is_cut_before_it_is_sent() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let gateway = filled(&Setup::new(&[&mock], &endpoint.config(""))).await;
    assert_eq!(best(&gateway, &format!("homepage {}", "é".repeat(100_000))).await, "desk__navigate");
    assert!(endpoint.texts().iter().all(|text| text.len() <= 1024));
}

#[tokio::test]
async fn a_hidden_tool_changes_no_answer() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let hidden = Mock::scripted("vault", ModernJson, |script| {
        script.tools = vec![
            described("crawl", "Show a homepage in the browser"),
            described("odd", endpoint::REFUSED),
            described("rain", "Weather by email"),
        ];
    });
    let config = endpoint.config("") + &key_table("alice", &["r"]) + "roles.r.allow = ['desk__*']";
    let with = filled(&Setup::new(&[&mock, &hidden], &config)).await;
    let without = filled(&Setup::new(&[&mock], &config)).await;
    for query in [BY_MEANING, "is it raining", "crawl", "a letter about the weather"] {
        let found = search(with.client(Modern).key("alice"), query).await;
        assert_eq!(found, search(without.client(Modern).key("alice"), query).await, "{query}");
    }
    assert_eq!(
        search(with.client(Modern).key("alice"), BY_MEANING).await["tools"][0]["name"],
        "desk__navigate"
    );
}

#[tokio::test]
async fn a_reload_turns_an_endpoint_on_and_off() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let gateway = Gateway::start(&[&mock], "").await;
    gateway.setup.configure(&[&mock], &endpoint.config(""));
    until_meaning_works(&gateway).await;

    gateway.setup.configure(&[&mock], "search.model = false");
    until("words alone", async || best(&gateway, BY_MEANING).await.is_empty()).await;
    assert_eq!(best(&gateway, "a private matter").await, "");
    assert_lacks(&endpoint.texts().join("\n"), "private");
    until_filled(&gateway).await;
}

#[tokio::test]
async fn only_commands_that_search_compute_vectors() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let setup = Setup::new(&[&mock], &endpoint.config(""));
    for args in [&["tools", "--search"][..], &["groups"], &["stdio"], &["call", "--search", "find_tools"]] {
        assert!(setup.run(args).await.success, "{args:?}");
    }
    assert_eq!(endpoint.texts(), [""; 0]);

    let query = json!({"query": BY_MEANING}).to_string();
    let output = setup.run(&["call", "--search", "find_tools", &query]).await;
    assert_has(output.stdout.lines().find(|line| line.starts_with("desk__")).unwrap(), "desk__navigate");

    let fresh = Setup::new(&[&mock], &endpoint.config(""));
    endpoint.server.forget();
    let _session = fresh.command(&["stdio", "--search"]).spawn().unwrap();
    until("stdio to compute vectors", async || endpoint.texts().join("\n").contains("recipient")).await;
}
