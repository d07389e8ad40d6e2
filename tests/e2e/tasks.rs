//! Tasks, in the form of the extension and in that of 2025-11-25.

use crate::support::*;

pub fn worker(name: &str, wire: Wire) -> Mock {
    let mock = Mock::offering(name, wire, &["job"]);
    match wire.is_modern() {
        true => mock.script().extensions = json!({TASKS: {}}),
        false => mock.script().tools[0]["execution"] = json!({"taskSupport": "required"}),
    }
    mock
}

pub fn task_client(gateway: &Gateway) -> Client {
    gateway.client(Modern).capabilities(json!({"elicitation": {}, "extensions": {TASKS: {}}}))
}

pub async fn until_status(client: &Client, task: &Value, status: &str) -> Value {
    let get = async || client.request("tasks/get", task.clone()).await.result().clone();
    until(status, async || get().await["status"] == status).await;
    get().await
}

/// Starts a task, and gives the params that name it.
pub async fn start(client: &Client, tool: &str, arguments: Value) -> Value {
    let created = client.call(tool, arguments).await;
    assert_eq!(created.result()["resultType"], "task", "{created:?}");
    json!({"taskId": created.result()["taskId"]})
}

#[tokio::test]
async fn a_task_id_routes_back_to_its_upstream() {
    let (a, b) = (worker("a", ModernJson), worker("b", ModernStdio));
    let gateway = Gateway::start(&[&a, &b], "").await;
    let client = task_client(&gateway).connect().await;
    assert!(client.server["capabilities"]["extensions"][TASKS].is_object());
    let tasks = [start(&client, "a__job", json!({})).await, start(&client, "b__job", json!({})).await];
    for (mock, task) in [&a, &b].into_iter().zip(tasks) {
        assert_eq!(until_status(&client, &task, "working").await["taskId"], task["taskId"]);
        mock.release();
        let done = until_status(&client, &task, "completed").await;
        assert_eq!(done["result"]["content"][0]["text"], format!("{} finished", mock.name()));
    }
}

#[tokio::test]
async fn a_task_can_be_answered_and_cancelled() {
    let mock = worker("up", ModernJson);
    let gateway = Gateway::start(&[&mock], "").await;
    let client = task_client(&gateway);
    let task = start(&client, "up__job", json!({"ask": true})).await;
    let waiting = until_status(&client, &task, "input_required").await;
    let responses = json!({"q": question::answer(&waiting["inputRequests"]["q"])});
    client
        .request("tasks/update", json!({"taskId": task["taskId"], "inputResponses": responses}))
        .await
        .result();
    assert_eq!(mock.seen("tasks/update")[0].json["params"]["inputResponses"], responses);
    until_status(&client, &task, "working").await;
    client.request("tasks/cancel", task.clone()).await.result();
    until_status(&client, &task, "cancelled").await;
}

#[tokio::test]
async fn a_task_belongs_to_its_caller() {
    let mock = worker("up", ModernJson);
    let gateway = Gateway::start(&[&mock], &two_callers()).await;
    let (alice, bob) = (task_client(&gateway).key("alice"), task_client(&gateway).key("bob"));
    let task = start(&alice, "up__job", json!({})).await;
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        for id in [&task["taskId"], &json!("task-1")] {
            assert_eq!(bob.request(method, json!({"taskId": id, "inputResponses": {}})).await.code(), -32602);
        }
        assert!(mock.seen(method).is_empty());
    }
    until_status(&alice, &task, "working").await;
}

#[tokio::test]
async fn the_gateway_drives_a_task_for_a_client_that_does_not_speak_its_form() {
    each_pair(&Wire::TRANSPORTS[..4], async |wire, era| {
        let mock = worker("up", wire);
        let gateway = Gateway::start(&[&mock], "").await;
        let client = gateway.connect(era).await;
        let polled =
            until("a poll", async || mock.seen("tasks/get").len() + mock.seen("tasks/result").len() > 0);
        let (answer, ()) = tokio::join!(client.run("up__job"), async {
            polled.await;
            mock.release();
        });
        assert_eq!(answer.text(), "up finished");
        assert!(era == Legacy || answer.result()["resultType"] == "complete");
    })
    .await;
}

#[tokio::test]
async fn a_driven_task_asks_its_questions_through_the_call() {
    each_pair(&[ModernJson], async |wire, era| {
        let mock = worker("up", wire);
        mock.release();
        let gateway = Gateway::start(&[&mock], "").await;
        let params = json!({"name": "up__job", "arguments": {"ask": true}});
        let (answer, asked) = gateway.connect(era).await.converse("tools/call", params).await;
        assert_eq!((answer.text(), asked.len()), ("up finished", 1));
        assert_has(&mock.seen("tasks/update")[0].raw, "Go on?");
    })
    .await;
}

#[tokio::test]
async fn a_driven_task_is_cancelled_when_its_client_hangs_up() {
    each(&Wire::ERAS, async |wire| {
        let mock = worker("up", wire);
        let gateway = Gateway::start(&[&mock], "").await;
        let client = gateway.client(Modern);
        let call = client.send(&client.message("tools/call", json!({"name": "up__job"})));
        until("a poll", async || mock.seen("tasks/get").len() + mock.seen("tasks/result").len() > 0).await;
        drop(call);
        until("tasks/cancel", async || !mock.seen("tasks/cancel").is_empty()).await;
    })
    .await;
}

#[tokio::test]
async fn a_legacy_client_runs_a_legacy_upstreams_task_and_owns_it() {
    each(&[LegacySse, LegacyStdio], async |wire| {
        let mock = worker("up", wire);
        let gateway = Gateway::start(&[&mock], &two_callers()).await;
        let (alice, bob) =
            (gateway.connect_as(Legacy, "alice").await, gateway.connect_as(Legacy, "bob").await);
        assert!(
            alice.server["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object(),
            "{}",
            alice.server
        );
        let created = alice.request("tools/call", json!({"name": "up__job", "task": {"ttl": 60000}})).await;
        let task = json!({"taskId": created.string_at("/result/task/taskId")});
        assert_eq!(until_status(&alice, &task, "working").await["taskId"], task["taskId"]);
        mock.release();
        assert_eq!(bob.request("tasks/result", task.clone()).await.code(), -32602);
        let result = alice.request("tasks/result", task.clone()).await;
        assert_eq!(result.text(), "up finished");
        assert_eq!(result.result()["_meta"]["io.modelcontextprotocol/related-task"], task);
    })
    .await;
}

#[tokio::test]
async fn a_tasks_large_result_comes_by_reference() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let mock = worker("up", wire);
        let gateway = Gateway::start(&[&mock], "results.inline_limit = '2KiB'").await;
        mock.release();
        let arguments = json!({"large": true});
        let client = if era == Modern { task_client(&gateway) } else { gateway.connect(era).await };
        let result = match (era, wire.is_modern()) {
            (Modern, true) => {
                let task = start(&client, "up__job", arguments).await;
                until_status(&client, &task, "completed").await["result"].take()
            }
            (Legacy, false) => {
                let params = json!({"name": "up__job", "arguments": arguments, "task": {}});
                let created = client.request("tools/call", params).await;
                let task = json!({"taskId": created.result()["task"]["taskId"]});
                client.request("tasks/result", task).await.result().clone()
            }
            _ => client.call("up__job", arguments).await.result().clone(),
        };
        let whole = client.read(result["content"][1]["uri"].as_str().unwrap()).await;
        assert_eq!(whole.string_at("/result/contents/0/text"), "up finished".repeat(1000));
    })
    .await;
}
