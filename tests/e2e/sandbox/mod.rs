//! What a stdio server can and cannot do with files under `[auth]`.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::{Pid, test_kill_process};

use crate::support::*;

const SERVER: &str = r#"
    upstreams.up.command = "python3"
    upstreams.up.args = ["server.py"]
    upstreams.up.protocol = "2025-06-18"
    upstreams.up.env.OWN = "${caller_dir}"
"#;

fn config(extra: &str) -> String {
    format!("{extra}\n{SERVER}{}", two_callers())
}

fn setup(config: &str) -> Setup {
    Setup::new(&[], config).file("server.py", include_str!("server.py")).file("data/notes", "notes")
}

async fn serve(setup: &Setup) -> (Gateway, Client) {
    let gateway = setup.launch().await;
    gateway.until_up("up", true).await;
    let alice = gateway.connect_as(Modern, "alice").await;
    (gateway, alice)
}

async fn evaluate(client: &Client, code: &str) -> String {
    client.call("up__evaluate", json!({"code": code})).await.text().to_owned()
}

async fn assert_denied(client: &Client, code: &str) {
    let outcome = evaluate(client, code).await;
    assert!(["EACCES", "EXDEV", "EPERM"].contains(&outcome.as_str()), "{code} gave {outcome}");
}

async fn assert_allowed(client: &Client, code: &str) {
    assert_eq!(evaluate(client, &format!("[{code}, 'done'][-1]")).await, "done", "{code}");
}

async fn child_of(client: &Client) -> Pid {
    Pid::from_raw(evaluate(client, "os.getpid()").await.parse().unwrap()).unwrap()
}

async fn until_gone(child: Pid) {
    until("the child to end", async || test_kill_process(child).is_err()).await;
}

#[tokio::test]
async fn the_gateways_files_can_be_neither_read_nor_changed() {
    let extra =
        "include = ['more.json']\naudit.file = 'logs/audit'\nupstreams.up.env.TOKEN = '${file:link/token}'";
    let more = r#"{"servers": {"other": {"command": "true", "envFile": "other.env"}}}"#;
    let setup = setup(&config(extra)).file("more.json", more).file("other.env", "A=1");
    let setup = setup.file("vault/token", "secret").file("variables/B", "2").file("logs/audit.1", "old");
    let setup = setup.file("config.toml.bak", "old").env("TOOLCRIB_VARIABLES_DIR", "variables");
    symlink("vault", setup.path("link")).unwrap();
    fs::hard_link(setup.path("vault/token"), setup.path("twin")).unwrap();
    let (gateway, alice) = serve(&setup).await;
    let bob = gateway.connect_as(Legacy, "bob").await;
    assert_allowed(&bob, "write(os.environ['OWN'] + '/diary')").await;
    let bobs = evaluate(&bob, "os.environ['OWN']").await;
    let diary = format!("{bobs}/diary");
    fs::write(setup.path("state/later"), "token").unwrap();

    let named = ["config.toml", "more.json", "other.env", "link/token", "variables/B", "logs/audit"];
    let others = ["vault/token", "twin", "config.toml.bak", "logs/audit.1", "state/later", &diary];
    for file in named.into_iter().chain(others) {
        for code in [
            "read(F)",
            "write(F)",
            "os.truncate(F, 0)",
            "os.remove(F)",
            "os.rename(F, 'data/moved')",
            "os.rename('data/notes', F)",
            "os.link(F, 'data/linked')",
            "[os.symlink(os.path.abspath(F), link := tempfile.mktemp()), read(link)]",
        ] {
            assert_denied(&alice, &code.replace('F', &format!("{file:?}"))).await;
        }
    }
    for folder in ["state", "state/callers/up", "variables", &bobs] {
        assert_denied(&alice, &format!("os.listdir({folder:?})")).await;
        assert_denied(&alice, &format!("write('{folder}/new')")).await;
    }
    for code in ["os.remove('link')", "os.rename('vault', 'data/vault')", "write('toolcrib.lock')"] {
        assert_denied(&alice, code).await;
    }
    assert_denied(&alice, &format!("os.listdir({:?})", evaluate(&bob, "tempfile.gettempdir()").await)).await;
}

#[tokio::test]
async fn the_gateway_and_other_children_are_closed_in_proc() {
    let setup = setup(&config(""));
    let (gateway, alice) = serve(&setup).await;
    let bobs = child_of(&gateway.connect_as(Modern, "bob").await).await;
    for pid in [gateway.pid(), bobs].map(Pid::as_raw_nonzero) {
        for entry in ["environ", "mem", "cwd/data/notes", "root/etc/passwd", "fd/0"] {
            assert_denied(&alice, &format!("open('/proc/{pid}/{entry}').close()")).await;
        }
    }
    assert_allowed(&alice, "read('/proc/self/environ')").await;
}

#[tokio::test]
async fn a_server_keeps_its_data_its_caches_and_a_temporary_folder() {
    let setup = setup(&config("")).file("beside", "text");
    let (mut gateway, alice) = serve(&setup).await;
    for code in [
        "read('beside'), write('beside'), read('/etc/passwd'), write('/dev/null')",
        "os.listdir('data'), os.mkdir('data/new'), os.rename('data/notes', 'data/new/notes')",
        "write(own := os.environ['OWN'] + '/file'), os.listdir(os.environ['OWN']), os.remove(own)",
        "[os.mkdir(os.path.expanduser(f'~/{name}/new')) for name in ['.npm', '.cache', '.local/share']]",
        "write(os.environ['TMPDIR'] + '/file')",
    ] {
        assert_allowed(&alice, code).await;
    }
    let temporary = evaluate(&alice, "os.environ['TMPDIR']").await;
    gateway.terminate().await;
    assert!(!fs::exists(temporary).unwrap());
}

#[tokio::test]
async fn the_configs_folder_can_be_listed_when_the_state_is_elsewhere() {
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().to_str().unwrap();
    let setup = setup(&config("")).env("TOOLCRIB__SERVER__STATE_DIR", folder).env("HOME", folder);
    let (_gateway, alice) = serve(&setup).await;
    assert_has(&evaluate(&alice, "os.listdir('.')").await, "server.py");
    assert_denied(&alice, "read('config.toml')").await;
    // The state folder cannot be its home.
    assert_eq!(evaluate(&alice, "os.environ['HOME'] == os.environ['OWN']").await, "True");
}

#[tokio::test]
async fn what_the_settings_name_works_in_a_huge_folder() {
    let setup = setup(&config("upstreams.up.env.DATA = 'data/notes'"));
    (0..5000).for_each(|number| fs::write(setup.path(&format!("{number}")), "").unwrap());
    let (gateway, alice) = serve(&setup).await;
    assert_eq!(evaluate(&alice, "read('data/notes')").await, "notes");
    gateway.until_logged("only 1024 of this folder's entries").await;
}

#[tokio::test]
async fn a_reload_stops_only_the_children_that_reach_a_protected_file() {
    let shared = "upstreams.up = { command = 'python3', args = ['server.py'], protocol = '2025-06-18', isolation = 'shared' }\n";
    let setup = setup(shared);
    let gateway = setup.launch().await;
    gateway.until_up("up", true).await;
    let anyone = gateway.connect(Modern).await;
    assert_allowed(&anyone, "read('config.toml')").await;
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
    assert_denied(&alice, "read('config.toml')").await;
    assert_eq!(child_of(&alice).await, first);

    fs::write(setup.path("staged"), "{").unwrap();
    reload(3, "groups.some.tools = ['${file:data/notes}']").await;
    until_gone(first).await;
    assert_denied(&alice, "read('data/notes')").await;

    // The child's right to this file goes with it when it becomes the config, valid or not.
    let second = child_of(&alice).await;
    fs::rename(setup.path("staged"), setup.path("config.toml")).unwrap();
    until_gone(second).await;
    assert_denied(&alice, "read('config.toml')").await;
}

#[tokio::test]
async fn a_denial_points_to_the_setting_that_lifts_the_sandbox() {
    let needy = "upstreams.needy = { command = 'sh', args = ['-c', 'cat config.toml >/dev/null && exec python3 server.py'], protocol = '2025-06-18'";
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
