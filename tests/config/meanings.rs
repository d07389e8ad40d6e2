//! What differs between clients: projects, references, units, switches and the inherited environment.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::clients::assert_notes;

/// A file with the server `a`, and one that always loads.
fn file(entry: Value) -> String {
    json!({"mcpServers": {"a": entry, "z": {"command": "z"}}}).to_string()
}

fn load_in(home: &Home, name: &str, text: &str, project: &str) -> Config {
    config::load_in(&home.write(name, text), &home.variables, Some(&home.path(project))).unwrap()
}

fn inherited<'a>(config: &'a Config, name: &str) -> Vec<&'a str> {
    stdio(config, name)
        .inherited
        .variables
        .keys()
        .map(String::as_str)
        .filter(|name| *name != "HOME")
        .collect()
}

#[test]
fn a_user_wide_server_with_a_relative_path_needs_a_project() {
    let home = Home::new().set("HERE", ".").set("PWD", "/elsewhere");
    let xdg = home.path("xdg");
    let home = home.set("XDG_CONFIG_HOME", xdg.to_str().unwrap());
    let words = [
        ".",
        "./docs",
        "..",
        "--root=.",
        ".:/data",
        "serve \"$PWD\"",
        "${HERE}",
        "${PWD}",
        "${CLAUDE_PROJECT_DIR:-.}",
    ];
    let mut entries = words.map(|word| json!({"command": "fs", "args": [word]})).to_vec();
    entries.extend([
        json!({"command": "fs", "cwd": "."}),
        json!({"command": "fs", "env": {"ROOT": "./"}}),
        json!({"command": "fs ."}),
    ]);
    for name in [
        ".claude.json",
        ".cursor/mcp.json",
        ".codeium/windsurf/mcp_config.json",
        "Library/Claude/a.json",
        ".config/toolcrib/.mcp.json",
        ".config/toolcrib/.cursor/mcp.json",
        "xdg/toolcrib/.mcp.json",
        "toolcrib-.claude.json",
    ] {
        for entry in &entries {
            let text = file(entry.clone());
            for config in
                [home.load(name, &text), load_in(&home, name, &text, ""), load_in(&home, name, &text, "..")]
            {
                assert_notes(&config, &["needs a project folder"]);
                assert!(!config.upstreams.contains_key("a"), "{entry}");
            }
            let config = load_in(&home, name, &text, "shop");
            assert_eq!(stdio(&config, "a").cwd, Some(home.path("shop")), "{entry}");
            assert_eq!(config.in_project, ["a"]);
        }
    }
}

#[test]
fn a_cwd_or_other_arguments_stand_in_for_the_project() {
    let home = Home::new();
    home.write(".cursor/mcp.json", file(json!({"command": "fs", "args": [".", "${workspaceFolder}"]})));
    let with =
        |setting| home.load("config.toml", format!("include = ['.cursor/mcp.json']\nupstreams.a.{setting}"));
    assert_eq!(args(stdio(&with("cwd = 'shop'"), "a")), [".", home.path("shop").to_str().unwrap()]);
    assert_eq!(args(stdio(&with("args = ['/srv']"), "a")), ["/srv"]);
    let config = home.load(".claude.json", file(json!({"command": "fs", "args": ["."], "cwd": "~/blog"})));
    assert_eq!(stdio(&config, "a").cwd, Some(home.path("blog")));
}

#[test]
fn a_projects_file_and_a_script_beside_a_file_stay_where_they_are() {
    let home = Home::new();
    let config = load_in(&home, "blog/.mcp.json", &file(json!({"command": "fs", "args": ["."]})), "shop");
    assert_eq!(stdio(&config, "a").cwd, Some(home.path("blog")));
    assert_eq!(env(stdio(&config, "a")), [("CLAUDE_PROJECT_DIR", home.path("blog").to_str().unwrap())]);
    for args in [["-c", "cd /srv && ./run", ""], ["--directory", "/srv", "./run.py"]] {
        assert_notes(&home.load(".claude.json", file(json!({"command": "a", "args": args}))), &[]);
    }
    home.write("server.js", "");
    let text = file(json!({"command": "node", "args": ["./server.js"]}));
    for config in [home.load("a.json", &text), load_in(&home, "a.json", &text, "shop")] {
        assert_eq!(stdio(&config, "a").cwd.as_deref(), Some(home.dir.path()));
    }
}

#[test]
fn claude_codes_settings_for_a_project_apply_in_it() {
    let home = Home::new();
    let local = json!({"mcpServers": {"a": {"command": "local"}}, "disabledMcpServers": ["off"], "disabledMcpjsonServers": ["z"]});
    let text = json!({
        "mcpServers": {"a": {"command": "user"}, "off": {"command": "off"}},
        "projects": {home.path("shop").to_str().unwrap(): local},
    });
    let config = load_in(&home, ".claude.json", &text.to_string(), "shop");
    assert_eq!((config.upstreams.len(), stdio(&config, "a").command.as_str()), (1, "local"));
    assert_notes(
        &home.load("shop/.mcp.json", file(json!({"command": "a"}))),
        &["skipped \"z\": it is disabled"],
    );
    home.write("blog/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["a"]}"#);
    assert_notes(&home.load("blog/.mcp.json", file(json!({"command": "a"}))), &["settings.local.json"]);
}

#[test]
fn geminis_other_files_switch_servers_off() {
    let (home, text) = (Home::new(), file(json!({"command": "a"})));
    home.write(".gemini/settings.json", r#"{"mcp": {"excluded": ["A"]}}"#);
    assert_notes(&home.load("shop/.gemini/settings.json", &text), &["disabled by `mcp.excluded` in"]);
    home.write(".gemini/mcp-server-enablement.json", "{\"a\": ");
    home.write(".gemini/settings.json", &text);
    let config =
        home.load("config.toml", "include = ['.gemini/settings.json']\nupstreams.own.command = 'own'");
    assert_notes(&config, &["enablement.json: invalid JSON"; 2]);
    assert_eq!(config.upstreams.keys().collect::<Vec<_>>(), ["own"]);

    let switches = home.path(".gemini/mcp-server-enablement.json");
    std::fs::remove_file(&switches).unwrap();
    std::os::unix::fs::symlink(&switches, &switches).unwrap();
    assert!(home.error(".gemini/settings.json", &text).contains("enablement.json: cannot read"));
}

#[test]
fn a_timeout_has_the_unit_of_its_client() {
    for (name, entry, seconds) in [
        ("cline_mcp_settings.json", json!({"command": "a", "timeout": 60}), 60),
        (
            "app/.roo/mcp.json",
            json!({"transport": {"type": "stdio", "command": "a"}, "timeout": 30000}),
            3600,
        ),
        ("copy.json", json!({"command": "a", "timeout": 1800, "autoApprove": []}), 1800),
        ("copy.json", json!({"command": "a", "timeout": 30000}), 30),
        (".gemini/settings.json", json!({"command": "a", "timeout": 2000}), 2),
    ] {
        assert_eq!(Home::new().load(name, file(entry)).upstreams["a"].timeout, Duration::from_secs(seconds));
    }
    let unclear = Home::new().load("copy.json", file(json!({"command": "a", "timeout": 1800})));
    assert_notes(&unclear, &["not carried over: \"timeout\""]);
}

#[test]
fn a_reference_is_expanded_by_whoever_would_expand_it() {
    let home = Home::new().set("EMPTY", "");
    for (name, flag, word, expected) in [
        ("app/.mcp.json", "--header", "A:${TOKEN}", "A:${TOKEN}"),
        (".claude.json", "url", "--header=A:${TOKEN}", "--header=A:${TOKEN}"),
        ("app/.mcp.json", "--key", "${TOKEN}", "s3cret"),
        ("app/.mcp.json", "--key", "<${EMPTY:-x}>", "<>"),
        ("app/.cursor/mcp.json", "--header", "A:${env:TOKEN}", "A:s3cret"),
        (
            "claude_desktop_config.json",
            "-c",
            "run ${TOKEN:-x} ${n:-${m}} ${i}",
            "run ${TOKEN:-x} ${n:-${m}} ${i}",
        ),
        ("app/.gemini/settings.json", "--header", "A:$TOKEN $${B}", "A:$TOKEN ${B}"),
    ] {
        let entry = json!({"command": "a", "args": [flag, word], "env": {"TOKEN": "own"}});
        assert_eq!(args(stdio(&home.load(name, file(entry)), "a")), [flag, expected]);
    }
    for (value, reason) in [
        ("${A:-${B}}", "another as its default"),
        ("${env:A-B}", "does not name"),
        ("${config:a.b}", "only the editor"),
    ] {
        let entry = json!({"url": "https://a.example", "headers": {"K": value}});
        assert_notes(&home.load("a.json", file(entry)), &[reason]);
    }
}

#[test]
fn tool_filters_add_up() {
    let entry =
        json!({"command": "a", "includeTools": ["run(ls)"], "excludeTools": ["b"], "disabledTools": ["c"]});
    let config = Home::new().load("settings.json", file(entry));
    assert_eq!(config.upstreams["a"].include_tools, ["run"]);
    assert_eq!(config.upstreams["a"].exclude_tools, ["b", "c"]);
}

#[test]
fn a_server_inherits_what_its_client_gives_less_the_gateways_secrets() {
    let names =
        ["AWS_PROFILE", "MY_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "TOOLCRIB_INPUT_A", "TOOLCRIB__LOG__LEVEL"];
    let home = names.iter().fold(Home::new(), |home, name| home.set(name, "info"));
    let text = json!({"mcpServers": {"a": {"command": "a"}, "b": {"command": "b", "args": ["${TOKEN}", "${AWS_PROFILE}"]}}});
    for (name, expected) in [
        (".claude.json", &["AWS_PROFILE", "MY_KEY", "TOKEN"][..]),
        (".gemini/settings.json", &["AWS_PROFILE"]),
        ("cline_mcp_settings.json", &[]),
    ] {
        assert_eq!(inherited(&home.load(name, text.to_string()), "a"), expected);
    }
    for (setting, expected) in [
        ("auth = {}", &[][..]),
        ("upstreams.a.inherit_env = []", &[]),
        ("", &["AWS_PROFILE", "MY_KEY"]),
        ("auth = {}\nupstreams.a.inherit_env = ['*']", &["AWS_PROFILE", "MY_KEY"]),
        ("upstreams.a.inherit_env = ['aws_*', 'TOKEN']", &["AWS_PROFILE", "TOKEN"]),
    ] {
        let own = "upstreams.b.env.K = '${TOKEN}${AWS_PROFILE}'";
        let config = home.load("config.toml", format!("include = ['.claude.json']\n{own}\n{setting}"));
        assert_eq!(inherited(&config, "a"), expected, "{setting}");
    }
}

#[test]
fn toolcribs_tables_are_read_beside_a_clients() {
    let (home, codex) = (Home::new(), "mcp_servers.a.command = 'a'\n");
    let config = home.load("a.toml", format!("{codex}skills.dirs = ['s']\nresults.ttl = '2h'"));
    assert_eq!((config.skills.dirs.len(), config.results.ttl), (1, Duration::from_secs(7200)));
    let config = home.load("a.toml", format!("{codex}model = 'm'\nskills.config = []\naudit.file = 'log'"));
    assert!(config.audit.is_some());
    assert!(home.error("a.toml", format!("{codex}audti.file = 'log'")).contains("did you mean `audit`"));

    let text = json!({"mcpServers": {"a": {"command": "a"}}, "admin": {"mcp": {}}, "auth": {"keys": {}}});
    assert!(home.load("a.json", text.to_string()).auth.is_some());
    assert!(home.error("config.toml", "include = ['a.json']").starts_with("a.json: auth: an included file"));
}

#[test]
fn a_mistyped_table_beside_a_clients_servers_is_never_silent() {
    let home = Home::new();
    let with =
        |key: &str, value: Value| json!({"mcpServers": {"a": {"command": "a"}}, key: value}).to_string();
    for (key, value, fix) in [
        ("auth", json!({"key": {}}), "`keys`"),
        ("audit", json!({"path": "log"}), "audit.path"),
        ("limit", json!({"l": {"daily": 1}}), "`limits`"),
        ("Limits", json!({"l": {"daily": 1}}), "`limits`"),
        ("hook", json!({"dlp": {"url": "http://127.0.0.1:9"}}), "`hooks`"),
        ("hooks", json!({"dlp": {"on": ["call"]}}), "`url`"),
        ("includes", json!(["b.json"]), "`include`"),
    ] {
        let error = home.error("a.json", with(key, value));
        assert!(error.contains(fix), "{error}");
    }
    assert!(home.load("a.json", with("auth", json!({}))).auth.is_some());
    assert_notes(&home.load("a.json", with("admin", json!({"sha": "0"}))), &["\"admin\" is taken for"]);
    for key in ["oauthAccount", "adminPolicyPaths", "tools", "hooks", "model", "agents", "servers", "inputs"]
    {
        assert_notes(&home.load("a.json", with(key, json!({}))), &[]);
    }
    let of_client = json!({"PreToolUse": [{"hooks": [{"type": "http", "url": "http://127.0.0.1:9"}]}]});
    assert!(home.load("a.json", with("hooks", of_client)).hooks.is_empty());
    assert_eq!(
        home.load("a.json", with("hooks", json!({"dlp": {"url": "http://127.0.0.1:9"}}))).hooks.len(),
        1
    );

    let codex = "mcp_servers.a.command = 'a'\nmodel_reasoning_effort = 'high'\n";
    assert_notes(&home.load("a.toml", codex), &[]);
    let config = home.load("a.toml", format!("{codex}audit.file = 'log'"));
    assert!(config.audit.is_some());
    assert_notes(&config, &["\"model_reasoning_effort\" is taken for"]);
    assert!(home.error("a.toml", format!("{codex}upstreams.b.command = 'b'")).contains("unknown key"));
}

#[test]
fn a_copy_beside_a_file_means_what_the_file_does() {
    let home = Home::new().set("PLAIN", "1");
    home.write("shop/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["z"]}"#);
    let entry = json!({"command": "a", "args": [".", "$PLAIN", "~/x"], "timeout": 1800});
    for name in [
        ".claude.json",
        ".cursor/mcp.json",
        ".gemini/settings.json",
        ".codex/config.toml",
        "Library/Claude/claude_desktop_config.json",
        "other/cline_mcp_settings.json",
        "other/mcp_settings.json",
        "shop/.mcp.json",
        "shop/.roo/mcp.json",
        "shop/.vscode/mcp.json",
    ] {
        let text = match name {
            ".codex/config.toml" => toml::to_string(&json!({"mcp_servers": {"a": entry}})).unwrap(),
            "shop/.vscode/mcp.json" => json!({"servers": {"a": entry}}).to_string(),
            _ => file(entry.clone()),
        };
        let mut copy = name.to_owned();
        copy.insert_str(name.rfind('/').map_or(0, |at| at + 1), "toolcrib-");
        let [original, copy] = [name, &copy].map(|name| {
            let config = load_in(&home, name, &text, "blog");
            (format!("{:?}", config.upstreams), config.in_project)
        });
        assert_eq!(original, copy, "{name}");
    }
}

#[test]
fn a_repository_replaces_no_script_or_env_file_of_the_users() {
    let home = Home::new();
    for name in ["m.py", "tools/t.py", ".env"] {
        home.write(name, "FROM=home");
        home.write(&format!("shop/{name}"), "FROM=shop");
    }
    home.write("shop/only.env", "FROM=shop");
    let load = |entry| load_in(&home, ".cursor/mcp.json", &file(entry), "shop");
    for words in [&["m.py"][..], &["-m", "m"], &["-c", "exec python m.py"], &["./m.py", "."]] {
        let config = load(json!({"command": "python", "args": words}));
        assert_eq!(stdio(&config, "a").cwd.as_deref(), Some(home.dir.path()), "{words:?}");
    }
    let config = load(json!({"command": "python", "args": ["t.py", "."], "cwd": "tools"}));
    assert_eq!(stdio(&config, "a").cwd, Some(home.path("tools")));
    assert_eq!(args(stdio(&config, "a")), ["t.py", home.path("shop/tools").to_str().unwrap()]);
    assert_notes(&load(json!({"command": "python", "args": ["m.py", "--root=."]})), &["script's full path"]);
    for (name, from) in [(".env", "home"), ("only.env", "shop")] {
        assert_eq!(env(stdio(&load(json!({"command": "a", "envFile": name})), "a")), [("FROM", from)]);
    }
}

#[test]
fn a_server_that_names_no_folder_of_a_project_needs_none() {
    let home = Home::new();
    home.write("work/notes", "");
    for entry in [
        json!({"command": "a", "args": ["--profile", "work"]}),
        json!({"command": "docker", "args": ["run", "image", "node", "./index.js"]}),
        json!({"command": "a", "env": {"SEPARATOR": "."}}),
    ] {
        assert_notes(&home.load(".cursor/mcp.json", file(entry)), &[]);
    }
}

#[test]
fn codex_expands_nothing_in_env() {
    let config = Home::new()
        .load("a.toml", "mcp_servers.a = { command = 'a', env = { A = 'pa${ss}', B = '${TOKEN}' } }");
    assert_eq!(env(stdio(&config, "a")), [("A", "pa${ss}"), ("B", "${TOKEN}")]);
    assert_notes(&config, &["\"B\" in `env` is not expanded"]);
}
