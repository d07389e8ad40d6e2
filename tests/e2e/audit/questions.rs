//! The commands of `docs/audit.md`, on a real log. They need `jq`.

use super::*;
use crate::support::issuer::Issuer;

const PAGE: &str = include_str!("../../../docs/audit.md");

async fn shell(setup: &Setup, script: &str) -> String {
    let mut command = tokio::process::Command::new("bash");
    let output = command.args(["-euc", script]).current_dir(setup.path("")).output().await.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs jq"]
async fn the_documented_commands_answer_their_questions() {
    let issuer = Issuer::start().await;
    let config = |more: &str| config(&format!("audit.arguments = true\n{more}\n{}", issuer.config("")));
    let (mock, gateway) = Gateway::over(ModernSse, &config("")).await;
    let token = issuer.token(json!({"sub": "00u9f9d", "email": "alice@example.com", "azp": "desk"}));
    let person = crate::tokens::holding(&gateway, Modern, &token);
    person.call("up__echo", json!({"text": "hi"})).await.text();
    let by_key = gateway.connect_as(Legacy, "alice").await;
    by_key.header("traceparent", &traceparent(TRACES[0])).run("up__drop").await;
    gateway.setup.configure(&[&mock], &config("limits.l.rate = '9/s'"));
    until_event(&gateway, "config_reloaded").await;
    let (_running, setup) = (person.hold(json!(1), "x").await, gateway.setup.clone());
    kill(gateway).await;

    let blocks: Vec<&str> =
        PAGE.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let (day, questions) = blocks.split_first().unwrap();
    let tuesday = shell(&setup, &format!("{day}printf %s $day")).await;
    assert_eq!(shell(&setup, &format!("date -d {tuesday} +%u")).await, "2\n");
    // The same happened last Tuesday, and again today.
    let today = fs::read_to_string(setup.path("audit.jsonl")).unwrap();
    let moved = today.lines().map(|line| format!("{{\"time\":\"{tuesday}{}\n", &line[19..]));
    fs::write(setup.path("audit.jsonl"), moved.collect::<String>() + &today).unwrap();

    let refusal = "alice\tup__drop\trefused\trole r denies \"up__drop\"";
    let expected: [&[&str]; 5] = [
        &["alice@example.com\tdesk\tup__echo\tok", "alice\te2e/1\tup__drop\trefused"],
        &["up__echo\tgateway\t{\"text\":\"hi\"}", "up__hold\tgateway\t{\"tag\":\"x\"}"],
        &["gateway_started", "config_reloaded\t\t\t{\"limits\":{\"added\":[\"l\"]}}"],
        &[refusal, refusal],
        &["alice@example.com\tup__hold"],
    ];
    assert_eq!(questions.len(), expected.len());
    for (question, rows) in questions.iter().zip(expected) {
        let printed = shell(&setup, &format!("{day}{question}")).await;
        let without_times: Vec<_> = printed.lines().map(|row| row.split_once('\t').unwrap().1).collect();
        // The digests of a start are not known here.
        let without_times: Vec<_> =
            without_times.iter().map(|row| row.split("\t\t\t{\"digests").next().unwrap()).collect();
        assert_eq!(without_times, rows, "{question}");
    }
}
