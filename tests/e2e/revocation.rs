//! A removed credential stops at once, whatever becomes of the rest of the reload.

use rustix::process::Signal;

use crate::support::*;

const REBUILDS: &str = "toolcrib_catalog_rebuild_seconds_count";

fn only_bob() -> String {
    key_table("bob", &["all"]) + "roles.all.allow = ['*']\n"
}

async fn status(gateway: &Gateway, caller: &str) -> u16 {
    gateway.client(Modern).key(caller).run("up__echo").await.status
}

/// A catalog that takes seconds to build.
fn large() -> Mock {
    let tools = (0..3000).map(|n| tool(&format!("verb{}_noun{}", n % 50, n / 50)));
    Mock::scripted("up", ModernJson, |script| script.tools.extend(tools))
}

#[tokio::test]
async fn a_removed_key_stops_though_the_rest_of_the_file_is_refused() {
    for fault in
        ["upstreams.new.url = '${UNSET}'", "server.lisen = 1", "upstreams.up.command = 'no-such-program'"]
    {
        let (mock, gateway) = Gateway::over(LegacyStdio, &two_callers()).await;
        let stream = gateway.connect_as(Legacy, "alice").await.listen(&[]).await;
        gateway.setup.configure(&[&mock], &(only_bob() + &key_table("carol", &["all"]) + fault));
        gateway.until_logged("config not reloaded").await;
        let statuses =
            [status(&gateway, "alice").await, status(&gateway, "bob").await, status(&gateway, "carol").await];
        assert_eq!(statuses, [401, 200, 401], "{fault}");
        stream.finish().await;
        assert_eq!(gateway.metric("toolcrib_config_last_reload_successful", &[]).await, 0.0);
    }
}

#[tokio::test]
async fn deleting_the_only_key_stops_it_and_opens_nothing() {
    let (mock, gateway) = Gateway::over(ModernJson, &only_bob()).await;
    gateway.setup.configure(&[&mock], "roles.all.allow = ['*']");
    gateway.until_logged("lost its [auth] table").await;
    assert_eq!(status(&gateway, "bob").await, 401);
    assert_eq!(gateway.client(Modern).run("up__echo").await.status, 401);
    gateway.setup.configure(&[&mock], &only_bob());
    until("the key to work", async || status(&gateway, "bob").await == 200).await;
}

#[tokio::test]
async fn a_new_denial_holds_though_the_rest_of_the_file_is_refused() {
    let (mock, gateway) = Gateway::over(ModernJson, &only_bob()).await;
    gateway.setup.configure(&[&mock], &(only_bob() + "roles.all.deny = ['up__count']\nserver.lisen = 1"));
    gateway.until_logged("config not reloaded").await;
    let bob = gateway.client(Modern).key("bob");
    assert!(bob.run("up__count").await.failed());
    assert_eq!(bob.run("up__echo").await.text(), "echo");
}

#[tokio::test]
async fn a_login_stops_being_shared_though_the_rest_of_the_file_is_refused() {
    let mock = Mock::start("up", LegacyJson);
    let guard = Guard::before(&mock).await;
    let setup = Setup::new(&[&mock], &(only_bob() + &guard.config("oauth.shared = true")));
    crate::logins::sign_in(&setup, false).await;
    let gateway = setup.serve().await;
    let bob = gateway.client(Modern).key("bob");
    assert_eq!(bob.run("up__echo").await.text(), "echo");
    setup.configure(&[&mock], &(only_bob() + &guard.config("timout = '1s'")));
    gateway.until_logged("config not reloaded").await;
    until("a refusal", async || bob.run("up__echo").await.raw.contains("/connections/up")).await;
}

#[tokio::test]
async fn keys_and_roles_change_before_the_catalog_is_rebuilt() {
    let mock = large();
    let gateway = Gateway::start(&[&mock], &two_callers()).await;
    let (bob, rebuilds) = (gateway.client(Modern).key("bob"), gateway.metric(REBUILDS, &[]).await);
    gateway.setup.configure(&[&mock], &(only_bob() + "roles.all.deny = ['up__count']"));
    gateway.signal(Signal::HUP);
    until("the key to stop", async || status(&gateway, "alice").await == 401).await;
    assert_eq!(gateway.metric(REBUILDS, &[]).await, rebuilds);
    assert!(bob.run("up__count").await.failed());
    assert_eq!(bob.run("up__echo").await.text(), "echo");
}

#[tokio::test]
async fn a_new_key_never_reaches_a_tool_that_the_same_edit_excludes() {
    let mock = large();
    let gateway = Gateway::start(&[&mock], &only_bob()).await;
    gateway.setup.configure(&[&mock], &(two_callers() + "upstreams.up.exclude_tools = ['count']"));
    gateway.signal(Signal::HUP);
    let alice = gateway.client(Modern).key("alice");
    until("the key to work", async || alice.run("up__count").await.status == 200).await;
    assert!(mock.calls().is_empty());
    assert_eq!(alice.run("up__echo").await.text(), "echo");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reload_that_finds_no_descriptor_is_retried_and_the_skills_stay() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let (mock, skills) = (Mock::start("up", ModernJson), "skills.dirs = ['skills']");
    let setup = Setup::new(&[&mock], &(two_callers() + skills));
    let gateway =
        setup.file("skills/guide/SKILL.md", "---\ndescription: Guides\n---\nHow to.\n").serve().await;
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "skills/list"}).to_string();
    let listing = Upload::begin(&gateway, "authorization: Bearer key-of-bob\r\n", &list).await;

    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(Some(gateway.pid()), Resource::Nofile, none).unwrap();
    gateway.setup.configure(&[&mock], &(only_bob() + skills));
    gateway.until_logged("config not reloaded").await;
    gateway.until_logged("cannot read the folder").await;
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    let listed = listing.finish().await;
    prlimit(Some(gateway.pid()), Resource::Nofile, usual).unwrap();
    until("the key to stop", async || status(&gateway, "alice").await == 401).await;
    assert_has(&listed, "skill://guide/SKILL.md");
}
