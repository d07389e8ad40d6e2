//! `[search]`, and what `toolcrib check` says of it.

use super::server::Reply;
use super::*;

const TOKENIZER: &str =
    r#"{"normalizer": {"lowercase": true}, "model": {"vocab": {"[CLS]": 0, "[SEP]": 1, "[UNK]": 2}}}"#;
const PULLED_WEIGHTS: &str = "pulled/onnx/model_quantized.onnx";

#[tokio::test]
async fn check_says_how_search_ranks() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    let both = endpoint.config("") + "search.model = 'unused'";
    for (config, report) in [
        ("", "Run `toolcrib model pull`"),
        ("search.model = false", "since search.model is false"),
        ("search.model = '${UNSET:-False}'", "since search.model is false"),
        (&endpoint.config(""), "the model topics at http://127.0.0.1:"),
        (&(endpoint.config("") + "search.model = false"), "5 dimensions"),
        (&both, "warning: search.model is not used"),
    ] {
        let output = Setup::new(&[&mock], config).run(&["check"]).await;
        assert!(output.success, "{}", output.all);
        assert_has(&output.stdout, report);
    }
}

#[tokio::test]
async fn a_model_that_cannot_load_fails_check_and_leaves_search_working() {
    let mock = desk();
    let folder = || Setup::new(&[&mock], "search.model = 'mine'");
    let pulled = |config| Setup::new(&[&mock], config).env("TOOLCRIB_MODEL_DIR", "pulled");
    for (setup, reason) in [
        (folder(), "no such folder"),
        (folder().file("mine/tokenizer.json", TOKENIZER), "none of onnx/model_quantized.onnx"),
        (folder().file("mine/model.onnx", "x"), "tokenizer.json: No such file"),
        (folder().file("mine/model.onnx", "x").file("mine/tokenizer.json", "{}"), "not the WordPiece"),
        (folder().file("mine/model.onnx", "junk").file("mine/tokenizer.json", TOKENIZER), "model.onnx: "),
        (pulled("search.model = true"), "run `toolcrib model pull`"),
        (pulled("").file(PULLED_WEIGHTS, "junk"), "run `toolcrib model pull`"),
    ] {
        let output = setup.run(&["check"]).await;
        assert!(!output.success, "{}", output.all);
        assert_has(&output.stdout, reason);
        let gateway = setup.serve().await;
        gateway.until_logged(reason).await;
        assert_eq!(best(&gateway, "send an email").await, "desk__send_mail");
    }
    assert!(pulled("search.model = false").file(PULLED_WEIGHTS, "junk").run(&["check"]).await.success);
}

#[tokio::test]
async fn bad_settings_are_named_and_no_secret_is_shown() {
    let (mock, endpoint) = (desk(), Endpoint::start().await);
    endpoint.fail(Some(Reply::Status(401)));
    let in_url = endpoint.config("").replace("//", "//me:s3cret@").replace("/v1", "/s3cret?key=s3cret");
    for (config, fault) in [
        ("search.model = ''", "search.model: expected a model's folder"),
        ("search.modle = 'x'", "`model`"),
        ("search.embeddings.model = 'x'", "url"),
        ("search.embeddings = { url = 's3cret', model = 'x' }", "search.embeddings.url: expected a URL"),
        (&endpoint.config("").replace("topics", " "), "search.embeddings.model: is empty"),
        (&endpoint.config(r#", api_key = "s3cret\nx""#), "search.embeddings.api_key: holds a line break"),
        (&endpoint.config(", api_key = 's3cret', headers.authorization = 's3cret'"), "keep only one"),
        (&endpoint.config(", api_key = 's3cret'"), "refused the gateway's credentials"),
        (&in_url, "refused the gateway's credentials"),
    ] {
        let output = Setup::new(&[&mock], config).run(&["check"]).await;
        assert!(!output.success, "{config}");
        assert_has(&output.all, fault);
        assert_lacks(&output.all, "s3cret");
    }
}

#[tokio::test]
async fn a_clients_own_search_section_is_not_taken_for_the_gateways() {
    let mock = desk();
    let file = json!({"search": {"exclude": ["dist"]}, "mcpServers": {"desk": {"url": mock.url()}}});
    let setup = Setup::new(&[], "include = ['client.json']").file("client.json", &file.to_string());
    assert_has(&setup.run(&["tools"]).await.stdout, "desk__navigate");
}

#[tokio::test]
async fn the_schema_describes_the_section() {
    let schema = Setup::new(&[], "").run(&["schema"]).await.stdout.parse().unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    let endpoint = json!({"url": "http://127.0.0.1/v1", "model": "m", "api_key": "k", "timeout": "1s"});
    for search in [json!({"model": false}), json!({"model": "a/b"}), json!({"embeddings": endpoint})] {
        assert!(schema.is_valid(&json!({"search": search})), "{search}");
    }
    for search in [json!({"model": []}), json!({"embeddings": {"uri": "x"}})] {
        assert!(!schema.is_valid(&json!({"search": search})), "{search}");
    }
}
