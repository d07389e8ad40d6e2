//! Limits that all replicas share.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn rates_and_quotas_are_shared_exactly() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let limit = if era == Modern { "rate = '10/h'" } else { "daily = 10" };
        let (_redis, mock, gateways) = trio(wire, &format!("limits.l = {{ {limit} }}")).await;
        let passed = join_all(gateways.iter().cycle().take(45).map(|at| passes(at, "alice"))).await;
        assert_eq!((passed.iter().filter(|passed| **passed).count(), mock.calls().len()), (10, 10));
        let later = gateways[0].setup.serve().await;
        let refused = later.client(Modern).key("alice").read("mock://up/readme").await;
        assert_eq!(refused.status, 429);
        assert!(refused.header("retry-after").parse::<u64>().unwrap() > 0);
        assert!(passes(&later, "bob").await);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_monthly_budget_of_each_role_is_shared_exactly() {
    let others = key_table("cy", &["ops"]) + &key_table("di", &["all", "ops"]) + "roles.ops.allow = ['*']\n";
    let (redis, mock, gateways) =
        trio(ModernJson, &(others + "limits.l = { per = ['role'], monthly = 10 }")).await;
    let calls = gateways.iter().cycle().zip(["alice", "bob"].repeat(15));
    join_all(calls.map(|(at, caller)| passes(at, caller))).await;
    assert_eq!(mock.calls().len(), 10);
    assert!(!passes(&gateways[0], "di").await && passes(&gateways[1], "cy").await);

    let refused = gateways[2].client(Modern).key("alice").read("mock://up/readme").await;
    let wait: i64 = refused.header("retry-after").parse().unwrap();
    let keys: Vec<String> = redis.ask(&["KEYS", "*:budget:*"]).await.unwrap();
    assert_eq!(keys.len(), 2);
    assert!((redis.ask::<i64>(&["TTL", &keys[0]]).await.unwrap() - wait).abs() < 60);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_shows_what_all_have_left_of_a_budget_and_looking_costs_nothing() {
    let limits = "limits = { each.rate = '4/day', teams = { per = ['role'], monthly = 10 } }";
    let (mut redis, _mock, [a, b, _]) = trio(ModernJson, limits).await;
    let left = async |gateway: &Gateway| {
        let budgets = gateway.admin("/api/activity").await.json["budgets"].take();
        let rows = budgets["budgets"].as_array().unwrap().iter();
        (
            rows.map(|row| json!([row["owner"], row["left"], row["of"]])).collect::<Value>(),
            budgets["is_local"].clone(),
        )
    };
    assert!(passes(&a, "alice").await && passes(&a, "alice").await);
    let expected = json!([["key:alice", 2, 4], ["role all", 8, 10], ["key:bob", 4, 4]]);
    for gateway in [&b, &a, &b] {
        assert_eq!(left(gateway).await, (expected.clone(), json!(false)));
    }
    assert_eq!(redis.ask::<Vec<String>>(&["KEYS", "*:budget:*"]).await.unwrap().len(), 2);
    redis.kill().await;
    until_redis(&a, false).await;
    assert_eq!(left(&a).await, (expected, json!(true)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_shared_rate_refills_and_a_refusal_uses_up_nothing() {
    let (_redis, _mock, [a, b, _]) =
        trio(ModernJson, "limits = { fast = { rate = '4/s', burst = 1 }, slow.daily = 3 }").await;
    for gateway in [&a, &b, &a] {
        until("a call to pass", async || passes(gateway, "alice").await).await;
    }
    assert_has(b.client(Modern).key("alice").run("up__echo").await.failure(), "Daily quota \"slow\"");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_in_flight_are_capped_across_replicas_and_a_dead_one_frees_its_places() {
    let (_redis, mock, [mut a, b, c]) = trio(ModernJson, "limits.l = { in_flight = 1, queue = 0 }").await;
    let client = a.client(Modern).key("alice");
    let _lost = client.hold(json!(1), "lost").await;
    assert_has(on(&b, &client).run("up__echo").await.failure(), "no more calls at once");
    kill(&mut a).await;
    until("the place to lapse", async || passes(&b, "alice").await).await;
    until("the place to be given up", async || passes(&c, "alice").await).await;
    assert_eq!(mock.calls().len(), 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_waits_for_a_place_that_another_replica_holds() {
    let (_redis, mock, [a, b, _]) =
        trio(ModernJson, "limits.l = { in_flight = 1, queue_timeout = '1m' }").await;
    let client = a.client(Modern).key("alice");
    let (running, _) = client.hold(json!(1), "first").await;
    let waiting = on(&b, &client).send(&client.message("tools/call", json!({"name": "up__echo"})));
    until_metric(&b, "toolcrib_requests_in_progress", &[], 1).await;
    assert_eq!(mock.calls().len(), 1);
    mock.release();
    assert_eq!((running.finish().await.text(), waiting.finish().await.text()), ("first", "echo"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_costs_one_round_trip_however_many_limits_it_has() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let limits = "limits = { a = { rate = '999/h', daily = 999 }, b = { per = ['tool'], rate = '999/h' } }";
    let [gateway] = fleet(&[&mock], &(redis.config("") + limits)).await;
    gateway.client(Modern).run("up__echo").await.text();
    redis.ask::<()>(&["CONFIG", "RESETSTAT"]).await.unwrap();
    for _ in 0..50 {
        gateway.client(Modern).run("up__echo").await.text();
    }
    let stats: String = redis.ask(&["INFO", "commandstats"]).await.unwrap();
    let calls = |command: &str| {
        let (_, rest) = stats.split_once(&format!("cmdstat_{command}:calls=")).unwrap_or(("", "0,"));
        rest.split(',').next().unwrap().parse::<usize>().unwrap()
    };
    // The script of each heartbeat has one ZRANGE.
    assert_eq!(calls("evalsha") - calls("zrange"), 50);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_limits_go_on_locally_from_the_shared_count_and_restore_it() {
    each(&["rate = '6/h'", "daily = 6", "monthly = 6"], async |limit| {
        let (mut redis, _mock, [a, b, c]) = trio(ModernJson, &format!("limits.l = {{ {limit} }}")).await;
        for gateway in [&a, &a, &a, &b] {
            assert!(passes(gateway, "alice").await && passes(gateway, "bob").await);
        }
        redis.kill().await;
        let passed = [passes(&b, "alice").await, passes(&b, "alice").await, passes(&b, "alice").await];
        assert_eq!(passed, [true, true, false]);
        assert_eq!(b.metric("toolcrib_redis_up", &[]).await, 0.0);
        assert_eq!(b.metric("toolcrib_limits_enforced_locally_total", &[]).await, 2.0);

        until_redis(&c, false).await;
        redis.restore().await;
        until_redis(&b, true).await;
        until_redis(&c, true).await;
        assert_eq!(
            [passes(&b, "bob").await, passes(&c, "bob").await, passes(&c, "bob").await],
            [true, true, false]
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_made_without_redis_add_up_afterwards() {
    let limits = [("daily = 12", 1.0), ("monthly = 12", 1.0), ("rate = '12/day'", 7200e9)];
    each(&limits.map(|limit| [(limit, 0), (limit, 2)]).concat(), async |((limit, cost), saved)| {
        let (mut redis, mock, [a, b, c]) = trio(ModernJson, &format!("limits.l.{limit}")).await;
        for _ in 0..saved {
            assert!(passes(&c, "alice").await);
            redis.ask::<()>(&["SAVE"]).await.unwrap();
        }
        redis.kill().await;
        for gateway in [&b, &b, &b, &a, &a] {
            assert!(passes(gateway, "alice").await);
        }
        until_redis(&c, false).await;
        redis.restore().await;
        until("both replicas' calls", async || (debt(&redis).await / cost).round() == f64::from(saved + 5))
            .await;
        until_redis(&c, true).await;
        assert!(passes(&a, "alice").await && passes(&b, "alice").await);
        while passes(&c, "alice").await {}
        assert_eq!(mock.calls().len(), 12);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_call_that_a_slow_redis_charges_late_counts_once() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let config = redis.config("redis_timeout = '2s'") + &two_callers() + "limits.l.daily = 12";
    let [gateway] = fleet(&[&mock], &config).await;
    assert!(passes(&gateway, "alice").await);
    signal(&redis.server, Signal::STOP);
    join_all([&gateway; 4].map(|gateway| passes(gateway, "alice"))).await;
    assert!(passes(&gateway, "alice").await);
    signal(&redis.server, Signal::CONT);
    until("the arrears", async || {
        !redis.ask::<Vec<String>>(&["KEYS", "*:arrears:*"]).await.unwrap().is_empty()
    })
    .await;
    assert_eq!(debt(&redis).await, 6.0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn calls_made_without_redis_outlast_the_replica_that_made_them() {
    each(&[("daily = 6", 1.0), ("monthly = 6", 1.0), ("rate = '6/day'", 14_400e9)], async |(limit, cost)| {
        let (mut redis, _mock, [mut a, b, _]) = trio(ModernJson, &format!("limits.l.{limit}")).await;
        assert!(passes(&a, "alice").await);
        redis.kill().await;
        until_redis(&a, false).await;
        for _ in 0..2 {
            assert!(passes(&a, "alice").await && passes(&a, "alice").await);
            assert!(a.terminate().await.success());
            a = a.setup.serve().await;
        }
        assert_eq!([passes(&a, "alice").await, passes(&a, "alice").await], [true, false]);
        assert!(a.terminate().await.success());
        redis.restore().await;
        let _a = a.setup.serve().await;
        until("the calls", async || (debt(&redis).await / cost).round() == 6.0).await;
        until_redis(&b, true).await;
        assert!(!passes(&b, "alice").await);
    })
    .await;
}

/// That of the only budget.
pub async fn debt(redis: &Redis) -> f64 {
    let keys: Vec<String> = redis.ask(&["KEYS", "*:budget:*"]).await.unwrap();
    let Some(key) = keys.first() else { return 0.0 };
    let value: Vec<u8> = redis.ask(&["GET", key]).await.unwrap();
    f64::from_le_bytes(value[8..].try_into().unwrap())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_waiting_call_whose_key_is_revoked_leaves_the_line_and_uses_up_nothing() {
    let limit = "limits.l = { per = [], daily = 2, in_flight = 1, queue_timeout = '1m' }";
    let (redis, mock, [a, b, _]) = trio(ModernJson, limit).await;
    let (running, _) = a.client(Modern).key("alice").hold(json!(1), "first").await;
    let bob = b.client(Modern).key("bob");
    let waiting = bob.send(&bob.message("tools/call", json!({"name": "up__echo"})));
    until_metric(&b, "toolcrib_requests_in_progress", &[], 1).await;
    let without_bob = format!("{limit}\nroles.all.allow = ['*']\n{}", key_table("alice", &["all"]));
    reload(&b, &[&mock], &(redis.config("") + &without_bob)).await;
    assert_eq!(waiting.finish().await.status, 401);
    mock.release();
    running.finish().await;
    assert!(passes(&b, "alice").await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiting_calls_go_in_order_across_replicas() {
    let limit = "limits.l = { per = [], in_flight = 1, queue = 8, queue_timeout = '1m' }";
    let (redis, mock, [a, b, _]) = trio(ModernJson, limit).await;
    let client = a.client(Modern).key("alice");
    let send = |gateway, text: &str| {
        let params = json!({"name": "up__echo", "arguments": {"text": text}});
        on(gateway, &client).send(&client.message("tools/call", params))
    };
    let (running, _) = client.hold(json!(1), "first").await;
    let second = send(&b, "second");
    until("a place in line", async || {
        !redis.ask::<Vec<String>>(&["KEYS", "*:next"]).await.unwrap().is_empty()
    })
    .await;
    let third = send(&a, "third");
    until_metric(&a, "toolcrib_requests_in_progress", &[], 2).await;
    mock.release();
    join_all([running, second, third].map(Exchange::finish)).await;
    assert_has(&mock.calls()[1].raw, "second");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_running_call_keeps_its_place_when_redis_comes_back_empty() {
    let (redis, _mock, [a, b, _]) = trio(ModernJson, "limits.l = { in_flight = 1, queue = 0 }").await;
    let _running = a.client(Modern).key("alice").hold(json!(1), "long").await;
    redis.ask::<()>(&["FLUSHALL"]).await.unwrap();
    until("the place", async || !redis.ask::<Vec<String>>(&["KEYS", "*:cap:*"]).await.unwrap().is_empty())
        .await;
    assert!(!passes(&b, "alice").await);
}
