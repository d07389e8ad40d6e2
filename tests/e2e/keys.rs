//! Files of keys, and `toolcrib key list`.

use std::fs;

use crate::bans::until_status;
use crate::support::*;

const INCLUDE: &str = "include = ['keys.toml']\nroles.all.allow = ['*']\n";

fn keys(names: &[&str]) -> String {
    names.iter().map(|name| key_table(name, &["all"])).collect()
}

fn write(gateway: &Gateway, file: &str, text: &str) {
    fs::write(gateway.setup.path(file), text).unwrap();
}

async fn listed(setup: &Setup) -> Value {
    setup.run(&["key", "list", "--json"]).await.stdout.parse::<Value>().unwrap()["keys"].take()
}

#[tokio::test]
async fn a_key_that_is_appended_to_an_included_file_works_and_is_not_in_it() {
    let mock = Mock::start("up", ModernJson);
    let saved_on_windows = format!("\u{feff}# Our keys\r\n\r\n{}", keys(&["bob"]).trim_end());
    let gateway = Setup::new(&[&mock], INCLUDE).file("keys.toml", &saved_on_windows).serve().await;
    let file = fs::File::options().append(true).open(gateway.setup.path("keys.toml")).unwrap();
    let mut command = gateway.setup.command(&["key", "new", "ann", "--roles", "all"]);
    let output = command.stdout(file).spawn().unwrap().wait_with_output().await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let key = said.lines().find(|line| line.starts_with("tck_")).unwrap();
    assert_lacks(&fs::read_to_string(gateway.setup.path("keys.toml")).unwrap(), key);

    let ann = gateway.client(Modern).header("x-api-key", key);
    until_status(&ann, 200).await;
    for client in [ann, gateway.client(Modern).key("bob")] {
        assert_eq!(client.run("up__echo").await.text(), "echo");
    }
}

#[tokio::test]
async fn a_removed_key_stops_whichever_file_is_broken_and_the_others_go_on() {
    let unknown_setting = "include = ['keys.toml', 'more.toml']\nroles.all.allow = ['*']\nserver.lisen = 1";
    each(
        &[("config.toml", "[oops"), ("config.toml", unknown_setting), ("more.toml", "[oops")],
        async |(file, text)| {
            let mock = Mock::start("up", ModernJson);
            let setup = Setup::new(&[&mock], &INCLUDE.replace("']\nroles", "', 'more.toml']\nroles"));
            let gateway = setup
                .file("keys.toml", &keys(&["ann", "bob"]))
                .file("more.toml", &keys(&["cy"]))
                .serve()
                .await;
            write(&gateway, file, text);
            gateway.until_logged("config not reloaded").await;
            write(&gateway, "keys.toml", &keys(&["bob", "new"]));
            until_status(&gateway.client(Modern).key("ann"), 401).await;
            for (name, status) in [("bob", 200), ("cy", 200), ("new", 401)] {
                assert_eq!(
                    gateway.client(Modern).key(name).greet().await.status,
                    status,
                    "{name} with {text}"
                );
            }
        },
    )
    .await;
}

#[tokio::test]
async fn an_emptied_or_missing_file_opens_nothing() {
    each(&["", "auth.anonymous = true"], async |more| {
        let mock = Mock::start("up", ModernJson);
        let setup = Setup::new(&[&mock], &format!("{INCLUDE}{more}")).file("keys.toml", &keys(&["ann"]));
        let assert_closed = async |gateway: &Gateway| {
            until("a refusal", async || gateway.client(Modern).key("ann").run("up__echo").await.failed())
                .await;
            assert!(gateway.client(Modern).run("up__echo").await.failed());
        };
        let mut gateway = setup.serve().await;
        fs::remove_file(setup.path("keys.toml")).unwrap();
        assert_closed(&gateway).await;
        assert_has(&setup.run(&["serve"]).await.all, "keys.toml: cannot read the file");

        write(&gateway, "keys.toml", "# Nobody is left.\n");
        gateway.until_logged("config reloaded").await;
        assert_closed(&gateway).await;
        gateway.terminate().await;
        assert_closed(&setup.serve().await).await;
    })
    .await;
}

#[tokio::test]
async fn what_an_included_file_may_not_hold_is_named() {
    let mock = Mock::start("up", ModernJson);
    let (ann, only_keys) = (keys(&["ann"]), "holds only [auth.keys.NAME]");
    for (file, text, fault) in [
        ("keys.toml", keys(&["bob"]), "auth.keys.bob: config.toml has a key of this name too"),
        ("keys.toml", keys(&["bob"]).replace("keys.bob", "keys.cy"), "the key `bob` has the same digest"),
        ("keys.toml", key_table("ann", &["nope"]), "keys.toml: auth.keys.ann.roles: there is no role"),
        ("keys.toml", ann.clone() + "auth.anonymous = true", only_keys),
        ("keys.toml", ann.clone() + "roles.all.allow = ['*']", only_keys),
        ("keys.toml", ann.clone() + "mcp_servers.a.command = 'a'", only_keys),
        ("keys.toml", "auth.keys = 1".to_owned(), "expected [auth.keys.NAME] tables"),
        (".codex/config.toml", ann, "gives only a client's servers"),
        (".mcp.json", r#"{"auth": {"keys": {}}}"#.to_owned(), "gives only a client's servers"),
    ] {
        let config = INCLUDE.replace("keys.toml", file) + &keys(&["bob"]);
        let output = Setup::new(&[&mock], &config).file(file, &text).run(&["key", "list"]).await;
        assert!(!output.success, "{text}");
        assert_has(&output.all, fault);
    }
}

#[tokio::test]
async fn the_list_has_roles_expiry_and_the_last_use_of_any_run_and_no_digest() {
    let mock = Mock::start("up", ModernJson);
    let config = format!("{INCLUDE}auth.blocked = ['key:cy']\n{}", keys(&["cy"]));
    let old = key_table("dee", &[]).replace(" }", ", expires = 2020-01-02 }");
    let setup = Setup::new(&[&mock], &config).file("keys.toml", &(keys(&["ann", "bob"]) + &old));
    let dee = json!({"name": "dee", "roles": [], "expires": "2020-01-02T00:00:00Z", "last_used": null, "status": "expired"});
    assert_eq!(listed(&setup).await[3], dee);
    assert!(!setup.path("state").exists());

    let mut gateway = setup.serve().await;
    for name in ["ann", "cy", "dee"] {
        gateway.client(Modern).key(name).greet().await;
    }
    until("a recorded use", async || listed(&setup).await[0]["last_used"].is_string()).await;
    assert!(listed(&setup).await[1]["last_used"].is_null());
    gateway.client(Modern).key("bob").greet().await;
    gateway.terminate().await;

    let keys = listed(&setup).await;
    assert_eq!(column(&keys, "status"), ["active", "active", "blocked", "expired"]);
    assert_eq!([0, 1, 2, 3].map(|index| keys[index]["last_used"].is_string()), [true, true, false, false]);
    let last_used: jiff::Timestamp = keys[1]["last_used"].as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(last_used).as_mins().abs() < 10);
    let table = setup.run(&["key", "list"]).await.stdout;
    assert_has(&table, "LAST USED");
    assert!(table.split_whitespace().all(|word| word.len() < 32), "{table}");
}
