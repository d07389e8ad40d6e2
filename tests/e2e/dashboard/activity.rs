//! The tables of calls, failures and refusals.

use futures_util::{StreamExt, stream};

use super::api;
use crate::accounts::{Rig, plain};
use crate::support::issuer::Issuer;
use crate::support::*;
use crate::tokens::holding;

fn row<'a>(table: &'a Value, id: &str) -> &'a Value {
    let mut rows = table.as_array().unwrap().iter();
    rows.find(|row| row["id"] == id).unwrap_or_else(|| panic!("no row for {id}"))
}

/// Its calls, failures and refusals.
fn counts(row: &Value) -> [u64; 3] {
    ["calls", "failures", "refusals"].map(|key| row[key].as_u64().unwrap())
}

async fn fail(client: &Client) {
    let result = json!({"content": [{"type": "text", "text": "private"}], "isError": true});
    client.call("up__raw", json!({"messages": [responding(result)]})).await.failure();
}

#[tokio::test]
async fn calls_failures_and_refusals_are_counted_by_tool_caller_and_limit() {
    let limits = "limits.few = { daily = 3, tools = ['up__echo'] }\nlimits.wide.in_flight = 9\n";
    let (_mock, gateway) = Gateway::over(LegacyJson, &(two_callers() + limits)).await;
    let (alice, bob) = (gateway.connect_as(Modern, "alice").await, gateway.connect_as(Legacy, "bob").await);
    for _ in 0..5 {
        alice.call("up__echo", json!({"text": "private"})).await;
    }
    bob.run("up__echo").await.text();
    fail(&bob).await;
    assert!(bob.run("private").await.failed());

    let all = api(&gateway, "activity").await;
    assert_eq!(counts(&all["totals"]), [8, 1, 3]);
    assert_eq!(["up__echo", "up__raw"].map(|id| counts(row(&all["tools"], id))), [[6, 0, 2], [1, 1, 0]]);
    assert_eq!(["key:alice", "key:bob"].map(|id| counts(row(&all["callers"], id))), [[5, 0, 2], [3, 1, 1]]);
    assert_eq!(["few", "wide"].map(|id| counts(row(&all["limits"], id))[2]), [2, 0]);
    assert_eq!(row(&all["limits"], "few")["name"], "alice");
    assert_has(row(&all["tools"], "up__echo")["last_refusal"]["reason"].as_str().unwrap(), "\"few\"");
    let budgets = &all["budgets"]["budgets"];
    assert_eq!(column(budgets, "caller"), ["key:alice", "key:bob"]);
    assert_eq!([&budgets[0]["left"], &budgets[1]["left"], &budgets[1]["of"]], [0, 2, 3]);
    assert_eq!(column(&api(&gateway, "status").await["failing"], "id"), ["up__raw"]);
    assert_lacks(&all.to_string(), "private");
}

#[tokio::test]
async fn a_call_of_a_tool_that_roles_hide_is_a_refusal_of_that_tool() {
    let config = key_table("ci", &["junior"]) + "roles.junior = { allow = ['*'], deny = ['up__echo'] }";
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    assert_has(&gateway.client(Modern).key("ci").run("up__echo").await.raw, "Unknown tool");
    let all = api(&gateway, "activity").await;
    let echo = row(&all["tools"], "up__echo");
    assert_eq!(counts(echo), [1, 0, 1]);
    assert_eq!(echo["last_refusal"]["reason"], "role junior denies \"up__echo\"");
}

#[tokio::test]
async fn a_crowd_of_callers_is_bounded_and_pushes_out_neither_the_heavy_nor_the_failing() {
    const CROWD: u64 = 2100;
    let issuer = Issuer::start().await;
    let (_mock, gateway) = Gateway::over(LegacyJson, &issuer.config("")).await;
    let client = |name: &str| {
        holding(&gateway, Modern, &issuer.token(json!({"sub": name, "email": format!("{name}@example.com")})))
    };
    for _ in 0..3 {
        client("heavy").run("up__echo").await.text();
    }
    fail(&client("failing")).await;
    let visit = async |visitor: u64| _ = client(&visitor.to_string()).run("up__echo").await.text();
    stream::iter(0..CROWD).for_each_concurrent(8, visit).await;

    let all = api(&gateway, "activity").await;
    assert!(all["callers"].as_array().unwrap().len() <= 2000 && all["has_dropped_callers"] == true);
    let [heavy, failing] =
        ["heavy", "failing"].map(|name| row(&all["callers"], &format!("jwt:{}#{name}", issuer.url)));
    assert_eq!([counts(heavy), counts(failing)], [[3, 0, 0], [1, 1, 0]]);
    assert_eq!(heavy["name"], "heavy@example.com");
    assert_eq!(
        [counts(&all["totals"])[0], counts(row(&all["tools"], "up__echo"))[0]],
        [CROWD + 4, CROWD + 3]
    );
}

#[tokio::test]
async fn a_prompt_to_connect_and_a_wait_for_approval_are_no_errors() {
    let rig = Rig::start(ModernJson, "", "").await;
    for era in Era::BOTH {
        assert_has(&plain(&rig.gateway, era, "alice").await.run("up__connect").await.raw, "/connections/up");
    }
    let roles = "roles.junior = { allow = ['*'], approve = { tools = ['up__echo'], by = ['all'] } }\n";
    let config = two_callers() + &key_table("carol", &["junior"]) + roles + "approvals.wait = '1ms'";
    let (mock, guarded) = Gateway::over(ModernJson, &config).await;
    for era in Era::BOTH {
        assert_has(&plain(&guarded, era, "carol").await.run("up__echo").await.raw, "approv");
    }
    assert!(mock.calls().is_empty());

    for gateway in [&rig.gateway, &guarded] {
        let (all, status) = (api(gateway, "activity").await, api(gateway, "status").await);
        assert_eq!(
            [counts(&all["totals"]), counts(&all["callers"][0]), counts(&all["tools"][0])],
            [[2, 0, 0]; 3]
        );
        assert_eq!(column(&status["recent"], "outcome"), ["input_required"; 2]);
        assert_eq!(status["errors"], 0);
    }
}

#[tokio::test]
async fn a_failure_has_its_reason_and_a_caller_the_budgets_of_its_roles() {
    let limits = "limits.teams = { per = ['role'], monthly = 1 }";
    let (mock, gateway) = Gateway::over(ModernJson, &(two_callers() + limits)).await;
    let alice = gateway.connect_as(Modern, "alice").await;
    alice.tools().await;
    mock.script().call_page = Some((500, "private"));
    alice.run("up__echo").await.failure();
    let refused = alice.run("up__echo").await;
    assert_has(refused.failure(), "-01 00:00 UTC. If it cannot wait, ask the gateway's operator");

    let all = api(&gateway, "activity").await;
    let (caller, budget) = (row(&all["callers"], "key:alice"), &all["budgets"]["budgets"][0]);
    assert_has(caller["last_failure"]["reason"].as_str().unwrap(), "HTTP 500");
    assert_eq!(
        [&caller["roles"][0], &budget["role"], &budget["left"]],
        [&json!("all"), &json!("all"), &json!(0)]
    );
    assert_lacks(&all.to_string(), "private");
}
