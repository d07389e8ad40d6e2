//! What the commands, the log and the dashboard say of an upstream that only callers' accounts can list.

use super::*;

/// The upstream's settings, and what gives the gateway an account of its own there.
const KINDS: [(&str, &str); 2] =
    [("", "run `toolcrib login up`"), ("user_key = {}", "put a listing key in `headers` of [upstreams.up]")];

#[tokio::test]
async fn its_401_is_no_error_and_the_operator_is_told_how_to_call_it() {
    for (settings, remedy) in KINDS {
        let rig = Rig::start(ModernJson, "", settings).await;
        let shown = &rig.gateway.admin("/api/status").await.json["upstreams"][0];
        assert_eq!((&shown["error"], &shown["is_for_accounts_only"]), (&Value::Null, &json!(true)));
        assert_lacks(&rig.gateway.setup.run(&["tools"]).await.all, "warning");
        let called = rig.gateway.setup.run(&["call", "up__echo"]).await;
        assert!(!called.success);
        assert_has(&called.all, "`--as KEY`");
        assert_has(&called.all, remedy);
        assert_lacks(&(called.all + &rig.gateway.log()), "gateway's credentials");
    }
}

#[tokio::test]
async fn a_listing_key_that_is_refused_is_still_reported() {
    let rig = Rig::start(ModernJson, "", "user_key = {}\nheaders.Authorization = 'Bearer old'").await;
    assert_has(rig.gateway.admin("/api/status").await.string_at("/upstreams/0/error/text"), "401");
    for command in ["tools", "check"] {
        assert_has(&rig.gateway.setup.run(&[command]).await.all, "warning: upstream up refused");
    }
}

#[tokio::test]
async fn pin_and_check_say_that_a_lock_file_withholds_all_its_tools() {
    for (settings, remedy) in KINDS {
        let (mock, other) = (Mock::start("up", ModernJson), Mock::start("other", ModernJson));
        let guard = Guard::before(&mock).await;
        let setup = Setup::new(&[&mock, &other], &(two_callers() + &guard.config(settings)));
        assert_has(&setup.run(&["pin", "up", "--yes"]).await.all, "a lock file would withhold");
        for command in [&["pin", "--yes"][..], &["check"]] {
            let output = setup.run(command).await;
            assert!(!output.success);
            assert_has(&output.all, "all are withheld from everyone");
            assert_has(&output.all, remedy);
        }
    }
}

#[tokio::test]
async fn the_log_says_once_that_pins_withhold_accounts_tools() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    let setup = Setup::new(&[&mock], &(two_callers() + &guard.config("")));
    let mut gateway = setup.file("toolcrib.lock", r#"{"format": 1, "upstreams": {}}"#).serve().await;
    for caller in ["alice", "bob"] {
        guard.ledger().own_tools.insert(caller.into(), vec![tool(caller)]);
        connect(&gateway, &guard, caller).await;
        assert_eq!(plain(&gateway, Modern, caller).await.tools().await, [""; 0]);
    }
    gateway.until_logged("pins withhold tools").await;
    gateway.terminate().await;
    assert_eq!(gateway.log().matches("pins withhold tools").count(), 1);
}

#[tokio::test]
async fn tools_as_a_key_shows_what_its_own_account_lists() {
    let rig = Rig::start(ModernJson, "", "").await;
    rig.guard.ledger().own_tools.insert("alice".into(), vec![tool("payroll")]);
    rig.connect("alice").await;
    for has_listing in [false, true] {
        for caller in ["alice", "bob"] {
            let shown = rig.gateway.setup.run(&["tools", "--as", caller]).await.stdout;
            assert_eq!(shown.contains("up__payroll"), caller == "alice", "{shown}");
            assert_eq!(shown.contains("up__connect"), caller == "bob" && !has_listing, "{shown}");
        }
        if !has_listing {
            rig.guard.ledger().person = None;
            crate::logins::sign_in(&rig.gateway.setup, false).await;
            assert!(rig.gateway.setup.run(&["check"]).await.success);
        }
    }
}
