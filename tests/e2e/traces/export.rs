//! How spans reach a collector, and what happens when they cannot.

use super::collector::Fault;
use super::*;

const EXPORTED: &str = "toolcrib_spans_exported_total";
const DROPPED: &str = "toolcrib_spans_dropped_total";

#[tokio::test]
async fn calls_go_on_while_the_collector_hangs_and_the_queue_is_bounded() {
    let (collector, _mock, mut gateway) = traced(ModernJson, ", max_queue = 4, timeout = '1h'").await;
    collector.state.lock().faults.push_back(Fault::Hang);
    let client = gateway.client(Modern);
    client.run("up__count").await.text();
    until("an export", async || collector.state.lock().heads.len() == 1).await;
    for _ in 0..10 {
        assert_eq!(client.run("up__echo").await.text(), "echo");
    }
    assert_eq!(gateway.metric(DROPPED, &["queue_full"]).await, 16.0);
    assert!(gateway.terminate().await.success());
    gateway.until_logged("the last spans are lost").await;
}

#[tokio::test]
async fn a_temporary_failure_is_retried_and_every_loss_is_counted() {
    // Each call fills half of this queue, and so is one batch.
    let (collector, _mock, gateway) = traced(ModernJson, ", max_queue = 4, timeout = '1h'").await;
    collector.state.lock().faults.extend([Fault::Status(400), Fault::RejectOne, Fault::Status(503)]);
    for calls in 1..=3 {
        gateway.client(Modern).run("up__count").await.text();
        let settled = async || gateway.metric(EXPORTED, &[]).await + gateway.metric(DROPPED, &[]).await;
        until("the batch", async || settled().await == f64::from(2 * calls)).await;
    }
    assert_eq!(gateway.metric(DROPPED, &["export_failed"]).await, 2.0);
    assert_eq!(gateway.metric(DROPPED, &["rejected"]).await, 1.0);
    gateway.until_logged("spans are exported again").await;
    assert_has(&gateway.log(), "the collector answered HTTP 400");
    assert_eq!(gateway.log().matches("spans are being lost").count(), 1);
    assert_eq!(collector.spans(gateway, "").await.len(), 2);
}

#[tokio::test]
async fn a_collector_that_is_down_costs_only_spans() {
    let down = Mock::start("down", ModernJson);
    down.go_down().await;
    let config = format!("traces = {{ endpoint = '{}', interval = '1ms', timeout = '10ms' }}", down.url());
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    assert_eq!(gateway.client(Modern).run("up__echo").await.text(), "echo");
    until("the loss", async || gateway.metric(DROPPED, &["export_failed"]).await == 2.0).await;
}

#[tokio::test]
async fn more_than_a_batch_is_flushed_on_exit() {
    let (collector, _mock, gateway) = traced(ModernJson, "").await;
    let client = gateway.client(Modern);
    for _ in 0..300 {
        client.run("up__count").await.text();
    }
    assert_eq!(collector.spans(gateway, "").await.len(), 600);
    assert_eq!(collector.state.lock().heads.len(), 2);
}

/// Runs `toolcrib call` with these variables, in which `URL` is the collector's. Returns all that it printed.
async fn call_with(collector: &Collector, config: &str, variables: &[(&str, &str)]) -> String {
    let mock = Mock::start("up", ModernJson);
    let set =
        |setup: Setup, (name, value): &(&str, &str)| setup.env(name, &value.replace("URL", &collector.url));
    let output = variables.iter().fold(Setup::new(&[&mock], config), set).run(&["call", "up__echo"]).await;
    assert!(output.success, "{}", output.all);
    output.all
}

#[tokio::test]
async fn the_standard_variables_fill_in_what_the_file_leaves_out() {
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "URL/base/"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=two%20words, other=a=b"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=overridden,team=blue"),
        ("OTEL_SERVICE_NAME", "crib"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "URL/exact?a=1"),
    ];
    for (count, has_table, path, key, name) in [
        (4, false, "/base/v1/traces", "two words", "crib"),
        (5, false, "/exact?a=1", "two words", "crib"),
        (5, true, "/v1/traces", "own", "named"),
    ] {
        let collector = Collector::start().await;
        let table = collector.config(", headers.X-Key = 'own', service_name = 'named', resource.zone = 'a'");
        call_with(&collector, if has_table { &table } else { "" }, &variables[..count]).await;
        let state = collector.state.lock();
        let head = &state.heads[0];
        assert_eq!(head.uri, path);
        assert_eq!([&head.headers["x-key"], &head.headers["content-type"]], [key, "application/x-protobuf"]);
        assert_span(
            state.spans.last().unwrap(),
            json!({
                "service.name": name, "team": "blue", "zone": has_table.then_some("a"), "network.transport": "pipe",
            }),
        );
    }
}

#[tokio::test]
async fn variables_turn_spans_off_and_a_bad_one_is_named_but_stops_nothing() {
    for (name, value, exports, is_named) in [
        ("OTEL_SDK_DISABLED", "TRUE", false, false),
        ("OTEL_TRACES_EXPORTER", "none", false, false),
        ("OTEL_TRACES_SAMPLER", "always_off", false, false),
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio", false, false),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", false, true),
        ("OTEL_TRACES_SAMPLER", "hunter2", true, true),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: hunter2", true, true),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0", true, true),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "", true, false),
    ] {
        let collector = Collector::start().await;
        let variables =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", "URL"), ("OTEL_TRACES_SAMPLER_ARG", "0"), (name, value)];
        let printed = call_with(&collector, "", &variables).await;
        assert_eq!(!collector.state.lock().spans.is_empty(), exports, "{name}={value}");
        assert_eq!(printed.contains(name), is_named, "{name}={value}: {printed}");
        assert_lacks(&printed, "hunter2");
    }
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let mock = Mock::start("up", ModernJson);
    for (config, fault) in [
        ("traces.sample = 10", "traces.sample: must be from 0 to 1"),
        ("traces.max_queue = 0", "traces.max_queue: "),
        ("traces.endpoint = 'collector:4318'", "traces.endpoint: expected a URL"),
        ("traces.endpont = ''", "endpoint"),
        ("trace.endpoint = ''", "traces"),
        ("traces = { endpoint = 'https://127.0.0.1:1', ca_file = 'missing.pem' }", "missing.pem"),
    ] {
        let output = Setup::new(&[&mock], config).run(&["check"]).await;
        assert!(!output.success, "{config}");
        assert_has(&output.all, fault);
    }
}
