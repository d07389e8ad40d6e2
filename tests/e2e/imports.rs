//! Servers that come from a client's own file mean what that client takes them to mean.

use tokio::io::AsyncWriteExt;

use crate::support::*;

/// Writes down its folder, arguments and environment, and then runs the mock.
const RECORDER: &str = r#"{ echo "cwd=$(pwd -P)"; printf 'arg=%s\n' "$@"; env; } > "$HOME/out/seen.$$"
mv "$HOME/out/seen.$$" "$HOME/out/seen"
exec MOCK"#;

/// A gateway that includes `name`, whose server `up` is `entry` with the mock as its command.
fn importing(mock: &Mock, name: &str, mut entry: Value) -> Setup {
    let own: toml::Table =
        std::fs::read_to_string(Setup::new(&[mock], "").path("config.toml")).unwrap().parse().unwrap();
    let own = &own["upstreams"]["up"];
    let setup = Setup::new(&[], &including(name, ""))
        .file("record.sh", &RECORDER.replace("MOCK", &format!("{} {}", own["command"], own["args"][0])));
    // Under [auth], a child cannot create a file beside the config.
    std::fs::create_dir(setup.path("out")).unwrap();
    let args = entry["args"].as_array().cloned().unwrap_or_default();
    entry["command"] = "/bin/sh".into();
    entry["args"] = [json!(setup.path("record.sh"))].into_iter().chain(args).collect();
    let list = if name.contains(".vscode") { "servers" } else { "mcpServers" };
    setup.file(name, &json!({ list: { "up": entry } }).to_string())
}

/// With an upstream that stays when `up` is skipped.
fn including(name: &str, extra: &str) -> String {
    format!("include = ['{name}']\nupstreams.spare.command = 'false'\n{extra}")
}

async fn seen(setup: &Setup) -> String {
    until("the server to start", async || setup.path("out/seen").exists()).await;
    std::fs::read_to_string(setup.path("out/seen")).unwrap()
}

async fn seen_when_served(setup: &Setup) -> String {
    let gateway = setup.start().await;
    assert_lacks(&gateway.log(), "skipped");
    seen(setup).await
}

#[tokio::test]
async fn an_audit_table_beside_codexs_servers_is_read() {
    let mock = Mock::start("up", ModernJson);
    let text = format!("[audit]\nfile = 'audit.jsonl'\n[mcp_servers.up]\nurl = '{}'", mock.url());
    let setup = Setup::new(&[], "").file("config.toml", &text);
    let gateway = setup
        .clone()
        .env("TOOLCRIB__SERVER__LISTEN", "127.0.0.1:0")
        .env("TOOLCRIB__ADMIN__LISTEN", "127.0.0.1:0")
        .env("TOOLCRIB__LOG__FORMAT", "json")
        .launch()
        .await;
    gateway.connect(Modern).await.run("up__echo").await.text();
    let audit = || std::fs::read_to_string(setup.path("audit.jsonl")).unwrap_or_default();
    until("the audit line", async || audit().contains("up__echo")).await;
}

#[tokio::test]
async fn a_user_wide_file_server_gets_the_project_and_never_the_home_folder() {
    for (name, word) in [
        (".cursor/mcp.json", "."),
        (".config/toolcrib/.mcp.json", "."),
        (".claude.json", "${CLAUDE_PROJECT_DIR:-.}"),
    ] {
        let mock = Mock::start("up", LegacyStdio);
        let setup = importing(&mock, name, json!({"args": [word]})).file("shop/x.md", "");
        let gateway = setup.launch().await;
        assert_has(&gateway.log(), "needs a project folder");
        assert!(!setup.path("out/seen").exists());

        let shop = setup.path("shop").canonicalize().unwrap();
        let mut stdio =
            setup.command(&["stdio", "--config", "../config.toml"]).current_dir(&shop).spawn().unwrap();
        let greeting = format!("{}\n", Client::new("", Legacy).greeting());
        stdio.stdin.as_mut().unwrap().write_all(greeting.as_bytes()).await.unwrap();
        assert_has(&seen(&setup).await, &format!("cwd={}\n", shop.display()));

        let check = setup.env("CLAUDE_PROJECT_DIR", shop.to_str().unwrap()).run(&["check"]).await;
        assert_has(&check.stdout, "`serve` has none");
    }
}

#[tokio::test]
async fn an_env_file_is_not_read_as_a_shell_script() {
    let lines = ["PASSWORD=abc$def123", "HASH=$2b$12$R9h/cIPz0gi.URNNX3kh2O", "NAME=My App"];
    let mock = Mock::start("up", LegacyStdio);
    let setup = importing(&mock, "app/.vscode/mcp.json", json!({"envFile": "${workspaceFolder}/.env"}));
    let seen = seen_when_served(&setup.file("app/.env", &format!("\u{feff}{}", lines.join("\r\n")))).await;
    lines.iter().for_each(|line| assert_has(&seen, &format!("\n{line}\n")));
}

#[tokio::test]
async fn an_imported_server_has_the_users_environment_until_there_are_other_callers() {
    let mock = Mock::start("up", LegacyStdio);
    let setup = importing(&mock, ".claude.json", json!({}))
        .env("AWS_PROFILE", "staging")
        .env("KUBECONFIG", "/kube")
        .env("SPARE_TOKEN", "s3cret")
        .env("TOOLCRIB__UPSTREAMS__SPARE__ENV__A", "s3cret");
    let configure = |extra: &str| {
        setup.configure(
            &[],
            &including(".claude.json", &format!("upstreams.spare.env.B = '${{SPARE_TOKEN}}'\n{extra}")),
        );
    };
    configure("");
    let gateway = setup.launch().await;
    let first = seen(&setup).await;
    assert_has(&first, "AWS_PROFILE=staging");
    assert_lacks(&first, "s3cret");

    for (extra, has_profile) in [("", false), ("upstreams.up.inherit_env = ['AWS_*']", true)] {
        gateway.until_up("up", true).await;
        std::fs::remove_file(setup.path("out/seen")).unwrap();
        configure(&(two_callers() + extra));
        let next = seen(&setup).await;
        assert_eq!(next.contains("AWS_PROFILE=staging"), has_profile);
        assert_lacks(&next, "KUBECONFIG");
    }
}

#[tokio::test]
async fn clines_timeout_is_in_seconds() {
    let mock = Mock::start("up", LegacyStdio);
    let gateway =
        importing(&mock, "toolcrib-cline_mcp_settings.json", json!({"timeout": 1000})).launch().await;
    gateway.until_up("up", true).await;
    let client = gateway.connect(Legacy).await;
    let (held, _) = client.hold(json!(1), "slow").await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    mock.release();
    held.finish().await.text();
}

#[tokio::test]
async fn a_bridges_header_is_filled_from_the_entrys_own_env() {
    let mock = Mock::start("up", LegacyStdio);
    let entry = json!({"args": ["--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer own"}});
    let seen =
        seen_when_served(&importing(&mock, ".cursor/mcp.json", entry).env("AUTH", "Bearer other")).await;
    assert_has(&seen, "arg=Authorization:${AUTH}\n");
    assert_has(&seen, "AUTH=Bearer own\n");
    assert_lacks(&seen, "Bearer other");
}

#[tokio::test]
async fn vs_code_expands_the_tilde_adds_to_path_and_unsets_with_null() {
    let mock = Mock::start("up", LegacyStdio);
    let entry = json!({"args": ["~/notes"], "env": {"PATH": "/bin:/usr/bin:/opt/tools", "TZ": null}});
    let setup = importing(&mock, "app/.vscode/mcp.json", entry).env("PATH", "/usr/sbin").env("TZ", "UTC");
    let seen = seen_when_served(&setup).await;
    assert_has(&seen, &format!("arg={}\n", setup.path("notes").display()));
    assert_has(&seen, "PATH=/usr/sbin:/bin:/usr/bin:/opt/tools\n");
    assert_lacks(&seen, "TZ=");
}

#[tokio::test]
async fn a_server_that_gemini_disables_in_its_second_file_stops() {
    let mock = Mock::start("up", LegacyStdio);
    let setup = importing(&mock, ".gemini/settings.json", json!({}));
    let gateway = setup.launch().await;
    gateway.until_up("up", true).await;
    setup.file(".gemini/mcp-server-enablement.json", r#"{"up": {"enabled": false}}"#);
    until("the server to stop", async || mock.processes() == 0).await;
    gateway.until_logged("mcp-server-enablement.json").await;
}

#[tokio::test]
async fn a_child_that_exits_points_to_inherit_env() {
    let check = Setup::new(&[], "upstreams.cloud.command = 'false'").run(&["check"]).await;
    assert_has(&check.stdout, "inherit_env");
}
