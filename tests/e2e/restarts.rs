//! What outlasts a restart of the gateway.

use rustix::process::Signal;

use crate::support::*;

const FILE: &str = "state/quotas/1/own.json";

/// Makes `count` calls, and writes `+` for each that passes and `-` for each that is refused.
async fn calls(gateway: &Gateway, count: usize) -> String {
    let mut outcomes = String::new();
    for _ in 0..count {
        outcomes.push(if gateway.client(Modern).run("up__echo").await.failed() { '-' } else { '+' });
    }
    outcomes
}

async fn restart(mut gateway: Gateway) -> Gateway {
    assert!(gateway.terminate().await.success());
    gateway.setup.serve().await
}

#[tokio::test]
async fn long_quotas_outlast_a_restart_exactly() {
    each(&["daily = 5", "monthly = 5", "rate = '5/day'", "rate = '5/h'"], async |limit| {
        let (_mock, gateway) = Gateway::over(ModernJson, &format!("limits.l.{limit}")).await;
        assert_eq!(calls(&gateway, 3).await, "+++");
        let gateway = restart(gateway).await;
        assert_eq!(calls(&gateway, 3).await, "++-");
        assert_eq!(calls(&restart(gateway).await, 1).await, "-");
    })
    .await;
}

#[tokio::test]
async fn the_budget_of_a_role_outlasts_a_restart() {
    let config = two_callers() + "limits.l = { per = ['role'], monthly = 1 }";
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    assert!(!gateway.client(Modern).key("alice").run("up__echo").await.failed());
    let gateway = restart(gateway).await;
    assert_has(gateway.client(Modern).key("bob").run("up__echo").await.failure(), "for the role all");
}

#[tokio::test]
async fn a_quota_outlasts_a_gateway_that_is_killed() {
    let (_mock, mut gateway) = Gateway::over(ModernJson, "limits.l.daily = 2").await;
    assert_eq!(calls(&gateway, 1).await, "+");
    until("the count to be saved", async || gateway.setup.path(FILE).exists()).await;
    gateway.signal(Signal::KILL);
    gateway.exit().await;
    assert_eq!(calls(&gateway.setup.serve().await, 2).await, "+-");
}

#[tokio::test]
async fn commands_beside_a_gateway_draw_on_its_quota() {
    let (mock, gateway) = Gateway::over(ModernJson, "limits.l = { per = [], daily = 5 }").await;
    assert_eq!(calls(&gateway, 2).await, "++");
    let call = async || gateway.setup.run(&["call", "up__echo"]).await.success;
    assert_eq!(tokio::join!(call(), call()), (true, true));
    let gateway = restart(gateway).await;
    assert_eq!(calls(&gateway, 2).await, "+-");
    let gateway = restart(gateway).await;
    assert_has(&gateway.setup.run(&["call", "up__echo"]).await.all, "Daily quota");
    assert_eq!(mock.calls().len(), 5);
}

#[tokio::test]
async fn configs_that_share_the_default_state_folder_count_apart() {
    let mock = Mock::start("up", ModernJson);
    let config = format!("upstreams.up.url = {:?}\nlimits.l.daily = 1", mock.url());
    let setup = Setup::new(&[], "").file("a.toml", &config).file("b.toml", &config);
    for (file, passes) in [("a.toml", true), ("b.toml", true), ("./a.toml", false), ("b.toml", false)] {
        let output = setup.run(&["call", "--config", file, "up__echo"]).await;
        assert_eq!(output.success, passes, "{file}: {}", output.all);
    }
}

#[tokio::test]
async fn a_config_has_one_count_by_any_path_and_through_updates_of_a_config_map() {
    let mock = Mock::start("up", ModernJson);
    let config = format!("upstreams.up.url = {:?}\nlimits.l.daily = 1", mock.url());
    let setup = Setup::new(&[], "").file("..1/c/a.toml", &config).file("..2/c/a.toml", &config);
    let link = |target, name| std::os::unix::fs::symlink(target, setup.path(name)).unwrap();
    let call = async |file| setup.run(&["call", "--config", file, "up__echo"]).await;
    for (target, name) in [("..1", "..data"), ("..data/c", "c"), ("c", "other"), ("c/a.toml", "a.toml")] {
        link(target, name);
    }
    assert!(call("c/a.toml").await.success && call("a.toml").await.success);
    std::fs::remove_file(setup.path("..data")).unwrap();
    link("..2", "..data");
    for file in ["c/a.toml", "./c/../c/a.toml", "other/a.toml", "a.toml"] {
        assert_has(&call(file).await.all, "Daily quota");
    }
}

#[tokio::test]
async fn a_changed_limit_goes_on_from_its_count() {
    let (mock, mut gateway) = Gateway::over(ModernJson, "limits.l.daily = 3").await;
    assert_eq!(calls(&gateway, 3).await, "+++");
    for (limit, expected) in [("daily = 1", "--"), ("daily = 4", "+-"), ("rate = '1/day'", "+-")] {
        assert!(gateway.terminate().await.success());
        gateway.setup.configure(&[&mock], &format!("limits.l.{limit}"));
        gateway = gateway.setup.serve().await;
        assert_eq!(calls(&gateway, 2).await, expected, "{limit}");
    }
    gateway.setup.configure(&[&mock], "limits.l.rate = '1/s'");
    let gateway = restart(gateway).await;
    until("the day's debt to go", async || calls(&gateway, 1).await == "+").await;
}

#[tokio::test]
async fn counts_that_cannot_be_read_or_written_are_reported_and_limits_still_hold() {
    let mock = Mock::start("up", ModernJson);
    let setup = || Setup::new(&[&mock], "limits.l.daily = 1");
    let damaged = setup().file(FILE, "{\"1\":[").serve().await;
    assert_eq!(calls(&damaged, 2).await, "+-");
    assert_has(&damaged.log(), "counts of limits are damaged");
    assert_eq!(calls(&restart(damaged).await, 1).await, "-");

    let mut unwritable = setup().file("state/quotas", "not a folder").serve().await;
    assert_eq!(calls(&unwritable, 2).await, "+-");
    unwritable.until_logged("cannot keep the counts of limits").await;
    assert!(unwritable.terminate().await.success());
}

/// A rate that is spent until the year 2500. Every later version must read it.
#[tokio::test]
async fn counts_of_format_1_still_open() {
    let mock = Mock::start("up", ModernJson);
    let config = key_table("ci", &["all"]) + "roles.all.allow = ['*']\nlimits.l.rate = '1/h'";
    let stored = format!(r#"{{"{}":[16725225600000000000,1000000]}}"#, 0x944f_3fec_42e4_25f1_u64);
    let gateway = Setup::new(&[&mock], &config).file(FILE, &stored).serve().await;
    assert_has(gateway.client(Modern).key("ci").run("up__echo").await.failure(), "Rate limit");
}
