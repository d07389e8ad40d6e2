//! What a stdio server can and cannot do with files under `[auth]`.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::support::*;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("cc", &[], "sandbox/server.c"));

const SERVER: &str = r#"
    upstreams.up.protocol = "2025-06-18"
    upstreams.up.env.OWN = "${caller_dir}"
"#;

fn config(extra: &str) -> String {
    format!("{extra}\nupstreams.up.command = {:?}{SERVER}{}", *PROGRAM, two_callers())
}

fn setup(config: &str) -> Setup {
    Setup::new(&[], config).file("data/notes", "notes")
}

async fn serve(setup: &Setup) -> (Gateway, Client) {
    let gateway = setup.launch().await;
    gateway.until_up("up", true).await;
    let alice = gateway.connect_as(Modern, "alice").await;
    (gateway, alice)
}

async fn evaluate(client: &Client, code: &str) -> String {
    let answer = client.call("up__evaluate", json!({"code": code})).await;
    assert_ne!(answer.result()["isError"], true, "{code} gave {}", answer.text());
    answer.text().to_owned()
}

async fn assert_denied(client: &Client, code: &str) {
    let outcome = evaluate(client, code).await;
    let denials = [Errno::ACCESS, Errno::XDEV, Errno::PERM].map(|it| format!("errno {}", it.raw_os_error()));
    assert!(denials.contains(&outcome), "{code} gave {outcome}");
}

async fn assert_allowed(client: &Client, code: &str) {
    let outcome = evaluate(client, code).await;
    assert!(!outcome.starts_with("errno"), "{code} gave {outcome}");
}

async fn child_of(client: &Client) -> Pid {
    Pid::from_raw(evaluate(client, "pid").await.parse().unwrap()).unwrap()
}

async fn until_gone(child: Pid) {
    until("the child to end", async || test_kill_process(child).is_err()).await;
}

#[tokio::test]
async fn the_gateways_files_can_be_neither_read_nor_changed() {
    let extra = "include = ['more.json', 'keys.toml']\naudit.file = 'logs/audit'\nupstreams.up.env.TOKEN = '${file:link/token}'";
    let more = r#"{"servers": {"other": {"command": "true", "envFile": "other.env"}}}"#;
    let setup = setup(&config(extra)).file("more.json", more).file("other.env", "A=1").file("keys.toml", "");
    let setup = setup.file("vault/token", "secret").file("variables/B", "2").file("logs/audit.1", "old");
    let setup = setup.file("config.toml.bak", "old").env("TOOLCRIB_VARIABLES_DIR", "variables");
    symlink("vault", setup.path("link")).unwrap();
    fs::hard_link(setup.path("vault/token"), setup.path("twin")).unwrap();
    let (gateway, alice) = serve(&setup).await;
    let bob = gateway.connect_as(Legacy, "bob").await;
    let bobs = evaluate(&bob, "env|OWN").await;
    let diary = format!("{bobs}/diary");
    assert_allowed(&bob, &format!("write|{diary}")).await;
    let link = evaluate(&alice, "env|TMPDIR").await + "/link";
    fs::write(setup.path("state/later"), "token").unwrap();

    let named =
        ["config.toml", "more.json", "keys.toml", "other.env", "link/token", "variables/B", "logs/audit"];
    let others = ["vault/token", "twin", "config.toml.bak", "logs/audit.1", "state/later", &diary];
    for file in named.into_iter().chain(others) {
        for code in [
            "read|F",
            "write|F",
            "truncate|F",
            "remove|F",
            "rename|F|data/moved",
            "rename|data/notes|F",
            "link|F|data/linked",
        ] {
            assert_denied(&alice, &code.replace('F', file)).await;
        }
        assert_allowed(&alice, &format!("symlink|{}|{link}", setup.path(file).display())).await;
        assert_denied(&alice, &format!("read|{link}")).await;
        assert_allowed(&alice, &format!("remove|{link}")).await;
    }
    for folder in ["state", "state/callers/up", "variables", &bobs] {
        assert_denied(&alice, &format!("list|{folder}")).await;
        assert_denied(&alice, &format!("write|{folder}/new")).await;
    }
    for code in ["remove|link", "rename|vault|data/vault", "write|toolcrib.lock"] {
        assert_denied(&alice, code).await;
    }
    assert_denied(&alice, &format!("list|{}", evaluate(&bob, "env|TMPDIR").await)).await;
}

#[tokio::test]
async fn the_providers_certificate_authority_can_be_read_but_not_replaced() {
    let provider = crate::login::provider::Provider::start().await;
    let login = &format!(
        "auth.login = {{ issuer = '{}', client_id = 'crib', ca_file = 'trust/ca.pem' }}",
        provider.url
    );
    let root = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let (_gateway, alice) = serve(&setup(&config(login)).file("trust/ca.pem", &root)).await;
    assert_allowed(&alice, "read|trust/ca.pem").await;
    for code in ["write|trust/ca.pem", "remove|trust/ca.pem", "rename|data/notes|trust/ca.pem"] {
        assert_denied(&alice, code).await;
    }
}

#[tokio::test]
async fn the_gateway_and_other_children_are_closed_in_proc() {
    let setup = setup(&config(""));
    let (gateway, alice) = serve(&setup).await;
    let bobs = child_of(&gateway.connect_as(Modern, "bob").await).await;
    for pid in [gateway.pid(), bobs].map(Pid::as_raw_nonzero) {
        for entry in ["environ", "mem", "cwd/data/notes", "root/etc/passwd", "fd/0"] {
            assert_denied(&alice, &format!("open|/proc/{pid}/{entry}")).await;
        }
    }
    assert_allowed(&alice, "read|/proc/self/environ").await;
}

#[tokio::test]
async fn a_server_keeps_its_data_its_caches_and_a_temporary_folder() {
    let setup = setup(&config("")).file("beside", "text");
    let (mut gateway, alice) = serve(&setup).await;
    let (own, home) = (evaluate(&alice, "env|OWN").await, evaluate(&alice, "env|HOME").await);
    let temporary = evaluate(&alice, "env|TMPDIR").await;
    for code in [
        "read|beside",
        "write|beside",
        "read|/etc/passwd",
        "write|/dev/null",
        "list|data",
        "mkdir|data/new",
        "rename|data/notes|data/new/notes",
        &format!("write|{own}/file"),
        &format!("list|{own}"),
        &format!("remove|{own}/file"),
        &format!("mkdir|{home}/.npm/new"),
        &format!("mkdir|{home}/.cache/new"),
        &format!("mkdir|{home}/.local/share/new"),
        &format!("write|{temporary}/file"),
    ] {
        assert_allowed(&alice, code).await;
    }
    gateway.terminate().await;
    assert!(!fs::exists(temporary).unwrap());
}

#[tokio::test]
async fn the_configs_folder_can_be_listed_when_the_state_is_elsewhere() {
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().to_str().unwrap();
    let setup = setup(&config("")).env("TOOLCRIB__SERVER__STATE_DIR", folder).env("HOME", folder);
    let (_gateway, alice) = serve(&setup).await;
    assert_has(&evaluate(&alice, "list|.").await, "config.toml");
    assert_denied(&alice, "read|config.toml").await;
    // The state folder cannot be its home.
    assert_eq!(evaluate(&alice, "env|HOME").await, evaluate(&alice, "env|OWN").await);
}

#[tokio::test]
async fn what_the_settings_name_works_in_a_huge_folder() {
    let setup = setup(&config("upstreams.up.env.DATA = 'data/notes'"));
    (0..5000).for_each(|number| fs::write(setup.path(&format!("{number}")), "").unwrap());
    let (gateway, alice) = serve(&setup).await;
    assert_eq!(evaluate(&alice, "read|data/notes").await, "notes");
    gateway.until_logged("only 1024 of this folder's entries").await;
}

#[tokio::test]
async fn a_reload_stops_only_the_children_that_reach_a_protected_file() {
    let shared = &format!(
        "upstreams.up = {{ command = {:?}, protocol = '2025-06-18', isolation = 'shared' }}\n",
        *PROGRAM
    );
    let setup = setup(shared);
    let gateway = setup.launch().await;
    gateway.until_up("up", true).await;
    let anyone = gateway.connect(Modern).await;
    assert_allowed(&anyone, "read|config.toml").await;
    let unconfined = child_of(&anyone).await;
    let reload = async |times, extra: &str| {
        setup.configure(&[], &format!("{shared}{}{extra}", two_callers()));
        until("the reload", async || gateway.log().matches("config reloaded").count() >= times).await;
    };

    reload(1, "").await;
    until_gone(unconfined).await;
    let alice = gateway.connect_as(Modern, "alice").await;
    let first = child_of(&alice).await;
    reload(2, "roles.other.allow = []").await;
    assert_denied(&alice, "read|config.toml").await;
    assert_eq!(child_of(&alice).await, first);

    fs::write(setup.path("staged"), "{").unwrap();
    reload(3, "groups.some.tools = ['${file:data/notes}']").await;
    until_gone(first).await;
    assert_denied(&alice, "read|data/notes").await;

    // The child's right to this file goes with it when it becomes the config, valid or not.
    let second = child_of(&alice).await;
    fs::rename(setup.path("staged"), setup.path("config.toml")).unwrap();
    until_gone(second).await;
    assert_denied(&alice, "read|config.toml").await;
}

#[tokio::test]
async fn a_denial_points_to_the_setting_that_lifts_the_sandbox() {
    let needy = format!(
        r#"upstreams.needy = {{ command = 'sh', args = ['-c', 'cat config.toml >/dev/null && exec "$0"', {:?}], protocol = '2025-06-18'"#,
        *PROGRAM
    );
    let setup = setup(&config(&format!("{needy} }}\nupstreams.absent.command = 'no-such-program'")));
    let report = setup.run(&["check"]).await;
    let fault =
        |name: &str| report.stdout.lines().find(|line| line.starts_with(&format!("fault: upstream {name}")));
    assert_has(fault("needy").unwrap(), "`sandbox = false`");
    assert_has(fault("absent").unwrap(), "install it, or give its full path");
    setup.launch().await.until_logged("child was denied something").await;

    setup.configure(&[], &config(&format!("{needy}, sandbox = false }}")));
    let report = setup.run(&["check"]).await;
    assert!(report.success, "{}", report.all);
}
