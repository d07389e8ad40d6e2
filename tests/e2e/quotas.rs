//! Limits for some roles or tools, daily and monthly quotas, budgets for each role, and caps on calls in flight.

use crate::support::*;

#[tokio::test]
async fn a_limit_applies_only_to_its_roles_and_tools() {
    let calls = [("alice", "a__x"), ("alice", "a__y"), ("alice", "b__x"), ("bob", "a__x"), ("bob", "b__y")];
    let cases = [
        ("roles = ['trial']", "+--++"),
        ("tools = ['*__x']", "++--+"),
        ("tools = ['group:ys']", "++++-"),
        ("tools = ['upstream:a']", "+-+-+"),
        ("roles = ['trial'], tools = ['*__x']", "++-++"),
    ];
    each(&cases, async |(only, expected)| {
        let mocks = ["a", "b"].map(|name| Mock::offering(name, ModernJson, &["x", "y"]));
        let keys = key_table("alice", &["all", "trial"]) + &key_table("bob", &["all"]);
        let config = format!(
            "{keys}roles = {{ all.allow = ['*'], trial = {{}} }}\ngroups.ys.tools = ['*__y']
             limits.l = {{ per = [], rate = '1/h', {only} }}"
        );
        let gateway = Gateway::start(&mocks.each_ref(), &config).await;
        for ((caller, tool), expected) in calls.into_iter().zip(expected.chars()) {
            let failed = gateway.client(Modern).key(caller).run(tool).await.failed();
            assert_eq!(failed, expected == '-', "{caller} calls {tool}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_daily_quota_refuses_until_midnight_and_other_refusals_do_not_use_it() {
    let config = "limits = { day.daily = 2, echoes = { tools = ['up__echo'], rate = '1/h' } }";
    let (mock, gateway) = Gateway::over(ModernJson, config).await;
    let client = gateway.client(Modern);
    assert!(!client.run("up__echo").await.failed());
    assert_has(client.run("up__echo").await.failure(), "echoes");
    assert!(!client.run("up__count").await.failed());
    assert_has(client.run("up__count").await.failure(), "Daily quota \"day\" is used up until midnight UTC");
    let read = client.read("mock://up/readme").await;
    assert_eq!(read.status, 429);
    assert!((1..=86_400).contains(&read.header("retry-after").parse().unwrap()));
    assert_eq!(mock.calls().len(), 2);
}

#[tokio::test]
async fn a_monthly_quota_refuses_until_the_first_of_the_next_month() {
    let (mock, gateway) = Gateway::over(ModernJson, "limits.l = { monthly = 1, daily = 1 }").await;
    let client = gateway.client(Modern);
    assert!(!client.run("up__echo").await.failed());
    let wait: u64 = client.read("mock://up/readme").await.header("retry-after").parse().unwrap();
    let back = std::time::SystemTime::now() + std::time::Duration::from_secs(wait);
    assert_has(&humantime::format_rfc3339(back).to_string(), "-01T00:00:");
    assert!(wait <= 31 * 86_400 && mock.calls().len() == 1);
}

#[tokio::test]
async fn each_role_has_a_budget_and_a_further_role_is_no_way_round() {
    let roles = "roles = { staff.allow = ['*'], sales.allow = ['*'], ops.allow = ['*'] }\n";
    let callers =
        [("ann", &["sales"][..]), ("bob", &["sales", "ops"]), ("cy", &["ops", "staff"]), ("di", &["staff"])];
    let cases = [
        ("per = ['role']", "ann+ bob+ ann- bob- cy+ cy- di+ di-"),
        ("per = ['role'], roles = ['sales', 'ops']", "di+ di+ di+ cy+ bob+ cy- bob- ann+ ann-"),
        ("per = ['role'], roles = ['sales']", "cy+ cy+ cy+ bob+ ann+ bob-"),
        ("per = ['role', 'caller']", "ann+ ann+ ann- bob+ bob+ bob-"),
    ];
    each(&cases, async |(limit, calls)| {
        let keys: String = callers.iter().map(|(name, roles)| key_table(name, roles)).collect();
        let config = format!("{keys}{roles}limits.teams = {{ monthly = 2, {limit} }}");
        let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
        for (caller, outcome) in calls.split(' ').map(|call| call.split_at(call.len() - 1)) {
            let answer = gateway.client(Modern).key(caller).run("up__echo").await;
            assert_eq!(answer.failed(), outcome == "-", "{caller} in {calls}");
            if answer.failed() {
                assert_has(answer.failure(), "Monthly quota \"teams\" is used up for the role ");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn callers_with_no_role_share_one_budget() {
    let config = "roles.other = {}\nlimits.teams = { per = ['role'], monthly = 1 }";
    let (_mock, gateway) = Gateway::over(ModernJson, config).await;
    assert!(!gateway.client(Modern).run("up__echo").await.failed());
    assert_has(gateway.client(Modern).run("up__echo").await.failure(), "is used up until the next month");
}

#[tokio::test]
async fn a_streaming_call_keeps_its_place_and_a_full_cap_uses_no_budget() {
    each(&[("caller", false), ("upstream", true)], async |(per, shared)| {
        let limit =
            format!("limits = {{ l = {{ per = ['{per}'], in_flight = 1, queue = 0 }}, r.rate = '2/h' }}");
        let (mock, gateway) = Gateway::over(ModernSse, &(two_callers() + &limit)).await;
        let [alice, bob] = ["alice", "bob"].map(|name| gateway.client(Modern).key(name));
        let (held, _) = alice.hold(json!(1), "first").await;
        for _ in 0..3 {
            assert_has(alice.run("up__echo").await.failure(), "allows no more calls at once");
        }
        assert_eq!(bob.run("up__echo").await.failed(), shared);
        mock.release();
        assert_eq!(held.finish().await.text(), "first");
        assert_eq!(alice.run("up__echo").await.text(), "echo");
    })
    .await;
}

#[tokio::test]
async fn one_call_queues_the_next_is_refused_and_hanging_up_frees_the_place() {
    let (_mock, gateway) =
        Gateway::over(ModernSse, "limits.l = { in_flight = 1, queue_timeout = '1m' }").await;
    let client = gateway.client(Modern);
    let (held, _) = client.hold(json!(1), "first").await;
    let calls = [(); 2].map(|()| Box::pin(client.run("up__echo")));
    let (refused, _, mut queued) = futures_util::future::select_all(calls).await;
    assert_has(refused.failure(), "allows no more calls at once");
    drop(held);
    assert_eq!(queued.remove(0).await.text(), "echo");
}

#[tokio::test]
async fn a_call_that_asks_a_question_finishes_under_a_cap_of_one() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (_mock, gateway) =
            Gateway::over(wire, "limits.l = { in_flight = 1, queue = 0, daily = 1 }").await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[question::form("Sure?")]]}});
        assert_has(gateway.connect(era).await.converse("tools/call", params).await.0.text(), "Sure?");
    })
    .await;
}

#[tokio::test]
async fn a_parked_call_keeps_its_place() {
    let (_mock, gateway) = Gateway::over(LegacySse, "limits.l = { in_flight = 1, queue = 0 }").await;
    let client = gateway.connect(Modern).await;
    let asked = client.call("up__ask", json!({"rounds": [[question::form("Sure?")]]})).await;
    assert_eq!(asked.result()["resultType"], "input_required");
    assert_has(client.run("up__echo").await.failure(), "allows no more calls at once");
}

#[tokio::test]
async fn a_limit_that_could_never_apply_is_an_error() {
    let cases = [
        ("per = []", "limits nothing"),
        ("daily = 1, queue = 2", "`in_flight` is missing"),
        ("daily = 1, roles = ['nobody']", "there is no role `nobody`"),
        ("daily = 1, tools = []", "is empty"),
        ("daily = 1, tools = ['prompt:x']", "kind of pattern"),
        ("monthly = 0", "must be from 1"),
        ("monthly = 1, per = ['role']", "there are no roles"),
        ("in_flight = 0", "must be from 1"),
    ];
    each(&cases, async |(limit, error)| {
        let setup = Setup::new(&[], &format!("upstreams.a.command = 'true'\nlimits.l = {{ {limit} }}"));
        assert_has(&setup.run(&["check"]).await.all, error);
    })
    .await;
}
