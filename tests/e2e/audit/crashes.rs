//! A call is in the file before it is sent, and `audit.required` refuses one that cannot be.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::fs::OFlags;

use super::*;
use crate::agents::mock::{Agent, Kind};
use crate::functions::{at, post};

const REQUIRED: &str = "audit.required = true";

fn with_a_reader(wire: Wire) -> Mock {
    let mut look = tool("look");
    look["annotations"] = json!({"readOnlyHint": true});
    Mock::scripted("up", wire, |script| script.tools.push(look))
}

/// The audit file as a pipe, whose other end is returned.
fn pipe(setup: &Setup) -> File {
    let path = setup.path("audit.jsonl");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let flags = OFlags::NONBLOCK.bits().cast_signed();
    OpenOptions::new().read(true).write(true).custom_flags(flags).open(path).unwrap()
}

fn clog(pipe: &mut File) {
    while pipe.write(b"\n").is_ok() {}
}

#[tokio::test]
async fn a_call_that_runs_when_the_gateway_is_killed_is_in_the_file_on_every_interface() {
    let (mock, agent) = (Mock::start("up", ModernJson), Agent::start(Kind::OLDER).await);
    let setup = Setup::new(&[&mock], &(agent.config("bot") + &config("audit.arguments = true")));
    for (index, road) in ["modern", "legacy", "call_tool", "function", "a2a"].into_iter().enumerate() {
        let gateway = setup.serve().await;
        gateway.until_up("bot", true).await;
        let client = gateway.connect_as(if road == "legacy" { Legacy } else { Modern }, "alice").await;
        let call = json!({"name": "up__hold", "arguments": {"tag": road}});
        let plain =
            |path, body: Value| at(&gateway, path).key("alice").send_as(&Value::Null, body.to_string());
        let _running = match road {
            "call_tool" => {
                let wrapped = client.message("tools/call", json!({"name": road, "arguments": call}));
                client.at("?search=true").send(&wrapped)
            }
            "function" => plain("/v1/tools/up__hold", json!({"tag": road})),
            "a2a" => plain("/a2a/bot", a2a_message("hold")),
            _ => client.send(&client.message("tools/call", call)),
        };
        until("the call to arrive", async || mock.calls().len() + agent.seen().len() > index).await;
        kill(gateway).await;

        let lines = written_lines(&setup);
        assert_eq!(column(&json!(lines), "event"), vec!["call_started"; index + 1]);
        let (name, arguments) = match road {
            "a2a" => ("bot__send", json!({"message": "hold"})),
            _ => ("up__hold", json!({"tag": road})),
        };
        assert_fields(&lines[index], json!({"caller": "key:alice", "name": name, "arguments": arguments}));
    }
}

#[tokio::test]
async fn each_line_is_in_the_file_while_its_call_still_waits_for_the_upstream() {
    let (mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let client = gateway.client(Modern).key("alice");
    let hold = || client.send(&client.message("tools/call", json!({"name": "up__hold"})));
    let mut running = Vec::new();
    for _ in 0..10 {
        running.extend((0..5).map(|_| hold()));
        until("the calls to arrive", async || mock.calls().len() == running.len()).await;
        assert_eq!(written_lines(&gateway.setup).len(), running.len());
    }
}

#[tokio::test]
async fn the_two_lines_of_each_round_are_paired_and_a_read_has_one() {
    each(&Wire::ERAS, async |wire| {
        let mock = with_a_reader(wire);
        let gateway = Gateway::start(&[&mock], &config("")).await;
        let client = gateway.client(Modern).key("alice").header("traceparent", &traceparent(TRACES[0]));
        let asking = json!({"name": "up__ask", "arguments": {"rounds": [[question::form("Sure?")]]}});
        client.converse("tools/call", asking).await.0.text();
        client.run("up__look").await.text();
        client.read("mock://up/readme").await.result();

        let lines = every_line(gateway).await;
        let events = ["call_started", "request", "call_started", "request", "request", "request"];
        assert_eq!(column(&json!(lines), "event"), events);
        let ids = column(&json!(lines), "call_id");
        assert!(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3], "{ids:?}");
        let first = json!({"call_method": "tools/call", "method": null, "outcome": null, "continues": null});
        assert_fields(&lines[0], first);
        assert_fields(&lines[1], json!({"outcome": "input_required"}));
        assert_fields(&lines[2], json!({"name": "up__ask", "continues": true}));
    })
    .await;
}

#[tokio::test]
async fn half_a_line_from_an_earlier_process_does_not_spoil_the_next() {
    let mock = Mock::start("up", ModernJson);
    let gateway = Setup::new(&[&mock], &config("")).file("audit.jsonl", r#"{"time":"20"#).serve().await;
    gateway.client(Modern).key("alice").run("up__echo").await.text();
    let text = fs::read_to_string(gateway.setup.path("audit.jsonl")).unwrap();
    assert_fields(&text.lines().nth(1).unwrap().parse().unwrap(), json!({"event": "gateway_started"}));
}

#[tokio::test]
async fn required_refuses_on_every_interface_while_the_file_cannot_be_reopened() {
    let (mock, agent) = (with_a_reader(ModernJson), Agent::start(Kind::OLDER).await);
    let config = agent.config("bot") + &config(REQUIRED).replace("audit.jsonl", "logs/audit.jsonl");
    let gateway = Setup::new(&[&mock], &config).file("logs/audit.jsonl", "").serve().await;
    gateway.until_up("bot", true).await;
    fs::remove_dir_all(gateway.setup.path("logs")).unwrap();
    for era in Era::BOTH {
        let client = gateway.connect_as(era, "alice").await;
        for tool in ["up__echo", "up__look"] {
            assert_has(client.run(tool).await.failure(), "(audit.required). This request did not run.");
        }
        assert_has(client.read("mock://up/readme").await.string_at("/error/message"), "audit.required");
        assert!(!client.tools().await.is_empty());
    }
    let function = post(at(&gateway, "/v1/tools/up__echo").key("alice"), "{}").await;
    assert_eq!(function.status, 503);
    for answer in [function, post(at(&gateway, "/a2a/bot").key("alice"), a2a_message("hi")).await] {
        assert_has(answer.string_at("/error/message"), "audit.required");
    }
    assert!(mock.calls().is_empty() && mock.seen("resources/read").is_empty() && agent.seen().is_empty());
    assert!(gateway.metric("toolcrib_audit_lines_lost_total", &[]).await >= 8.0);

    fs::create_dir(gateway.setup.path("logs")).unwrap();
    assert_eq!(gateway.client(Modern).key("alice").run("up__echo").await.text(), "echo");
    assert_has(&fs::read_to_string(gateway.setup.path("logs/audit.jsonl")).unwrap(), "call_started");
}

#[tokio::test]
async fn required_keeps_an_answer_that_cannot_be_recorded_from_the_tool_that_asked() {
    each(&Wire::ERAS, async |wire| {
        let mock = Mock::start("up", wire);
        let setup = Setup::new(&[&mock], &config(REQUIRED));
        let (reader, gateway) = (pipe(&setup), setup.serve().await);
        let client = gateway.client(Modern).key("alice");
        let asking = json!({"name": "up__ask", "arguments": {"rounds": [[question::form("Sure?")]]}});
        let asked = client.request("tools/call", asking.clone()).await;
        drop(reader);
        let refused = client.request("tools/call", question::retry(asking, asked.result())).await;
        assert_has(refused.failure(), "audit.required");
        if !wire.is_modern() {
            mock.cancellations().await;
        }
        mock.record()
            .seen
            .iter()
            .for_each(|seen| assert_lacks(&seen.json.to_string(), r#""action":"accept""#));
    })
    .await;
}

#[tokio::test]
async fn a_write_that_fails_refuses_the_call_only_if_that_is_required() {
    for setting in [REQUIRED, ""] {
        let mock = Mock::start("up", ModernJson);
        let setup = Setup::new(&[&mock], &config(setting));
        let (reader, gateway) = (pipe(&setup), setup.serve().await);
        drop(reader);
        let answer = gateway.client(Modern).key("alice").run("up__echo").await;
        assert_eq!((answer.failed(), mock.calls().is_empty()), (setting == REQUIRED, setting == REQUIRED));
        gateway.until_logged("cannot write the audit log").await;
    }
}

#[tokio::test]
async fn a_stuck_file_holds_calls_up_once_and_for_a_bounded_time() {
    each(&[(REQUIRED, 5), ("", 1)], async |(setting, seconds)| {
        let mock = Mock::start("up", ModernJson);
        let setup = Setup::new(&[&mock], &config(setting));
        let (mut pipe, gateway) = (pipe(&setup), setup.serve().await);
        let (client, patience) = (gateway.client(Modern).key("alice"), Duration::from_secs(seconds));
        clog(&mut pipe);

        let started = Instant::now();
        let listing = async {
            client.tools().await;
            assert!(mock.calls().is_empty() || started.elapsed() >= patience);
        };
        let (mut answers, ()) = tokio::join!(join_all((0..8).map(|_| client.run("up__echo"))), listing);
        assert!(started.elapsed() >= patience);
        // If each of these waited, they would take far longer than a test may.
        within("later calls", async {
            for _ in 0..40 {
                answers.push(client.run("up__echo").await);
            }
        })
        .await;
        assert!(answers.iter().all(|answer| answer.failed() == (setting == REQUIRED)));
        assert_eq!(mock.calls().len(), if setting == REQUIRED { 0 } else { 48 });

        until("the file to work again", async || {
            drop(pipe.read_to_end(&mut Vec::new()));
            !client.run("up__echo").await.failed()
        })
        .await;
    })
    .await;
}

const QUOTA: &str = "audit.required = true\nlimits.month.monthly = 3";

/// Waits until the gauge and the banner both say that the log fails, or that it does not.
async fn until_failing(gateway: &Gateway, is_failing: bool) {
    until("the gauge and the banner", async || {
        let faults = gateway.admin("/api/status").await.json["faults"].to_string();
        faults.contains("The audit log cannot be written, so calls are refused") == is_failing
            && gateway.metric("toolcrib_audit_failing", &[]).await == f64::from(is_failing)
    })
    .await;
}

async fn assert_refused_free_of_charge(client: &Client) {
    for _ in 0..5 {
        assert_has(client.run("up__echo").await.failure(), "audit.required");
    }
}

#[tokio::test]
async fn a_stuck_file_is_reported_and_its_refusals_spend_no_quota() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], &config(QUOTA));
    let (mut pipe, gateway) = (pipe(&setup), setup.serve().await);
    let client = gateway.client(Modern).key("alice");
    clog(&mut pipe);
    assert_has(client.run("up__echo").await.failure(), "audit.required");
    until_failing(&gateway, true).await;
    gateway.until_logged("because a write is stuck").await;
    assert_refused_free_of_charge(&client).await;

    drop(pipe.read_to_end(&mut Vec::new()));
    until_failing(&gateway, false).await;
    assert_eq!(client.run("up__echo").await.text(), "echo");
}

#[tokio::test]
async fn a_failing_file_is_reported_spends_no_quota_and_marks_its_gap() {
    let (mock, config) =
        (Mock::start("up", ModernJson), config(QUOTA).replace("audit.jsonl", "logs/audit.jsonl"));
    let gateway = Setup::new(&[&mock], &config).file("logs/audit.jsonl", "").serve().await;
    let (client, folder) = (gateway.client(Modern).key("alice"), gateway.setup.path("logs"));
    client.run("up__echo").await.text();
    for is_idle in [false, true] {
        fs::remove_dir_all(&folder).unwrap();
        client.run("up__nothing").await;
        until_failing(&gateway, true).await;
        assert_refused_free_of_charge(&client).await;
        fs::create_dir(&folder).unwrap();
        if is_idle {
            until_failing(&gateway, false).await;
        }
        assert_eq!(client.run("up__echo").await.text(), "echo");
        let text = fs::read_to_string(folder.join("audit.jsonl")).unwrap();
        let first: Value = text.lines().next().unwrap().parse().unwrap();
        assert!(
            first["event"] == "audit_resumed" && first["details"]["lines_lost"].as_u64() >= Some(5),
            "{first}"
        );
    }
}
