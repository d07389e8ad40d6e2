//! toolcrib's own TOML, and the variables over it.

use std::path::Path;
use std::time::Duration;

use toolcrib::config::{self, Isolation, LogFormat, Per};
use toolcrib::wire::Revision;

use crate::{Home, args, env, http, stdio};

const EXAMPLE: &str = include_str!("../../config.toml.example");
const UPSTREAM: &str = "\n[upstreams.files]\ncommand = 'files'\n";

#[test]
fn the_example_loads() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("config.toml.example");
    let config = config::load_with(&path, &config::Variables::new()).unwrap();
    assert_eq!(config.upstreams["files"].prefix, "fs");
    assert_eq!(env(stdio(&config, "memory")), [("MEMORY_FILE_PATH", "${caller_dir}/memory.jsonl")]);
    assert_eq!(config.skills.map["research"].groups, ["reading"]);
    let limit = &config.limits["each-caller"];
    assert_eq!(
        (limit.rate.map(|rate| (rate.count, rate.period.as_secs())), limit.burst),
        (Some((600, 60)), Some(60))
    );
}

#[test]
fn the_example_loads_with_its_commented_settings() {
    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let lines = EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let home =
        Home::new().set("GITHUB_TOKEN", "t").set("SSO_SECRET", "s").set("CI_KEY_SHA256", &"aB".repeat(32));
    let home =
        home.set("ADMIN_KEY_SHA256", &"cd".repeat(32)).set("TOOLCRIB_CLUSTER_SECRET", &"ef".repeat(32));
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    home.write(".vscode/mcp.json", r#"{"servers": {}}"#);
    home.write("redis-ca.pem", rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    let config = home.load("config.toml", lines.collect::<Vec<_>>().join("\n"));
    assert_eq!(config.upstreams.keys().collect::<Vec<_>>(), ["a", "analyst", "files", "github", "memory"]);
    assert_eq!(config.auth.unwrap().keys["ci"].sha256, [0xab; 32]);
    assert_eq!(config.skills.dirs, [home.path("skills")]);
}

#[test]
fn values_are_expanded_parsed_and_anchored() {
    let home = Home::new().set("PORT", "9000");
    home.write("etc/token", "\u{feff}from-file\r\n");
    let config = home.load(
        "etc/config.toml",
        r#"
        log.format = "JSON"
        limits.all.rate = "5/10s"
        [server]
        listen = "localhost:${PORT}"
        threads = "${THREADS:-2}"
        max_message_size = "1 MiB"
        trusted_proxies = ["10.0.0.0/8", "::1"]
        state_dir = "~/state"
        [upstreams.remote]
        url = "https://me:p%40ss@mcp.example.net/mcp"
        headers = { X-Key = "${file:token}", X-Other = "${env:TOKEN}" }
        ca_file = "ca.pem"
        protocol = "2025-06-18"
        isolation = "shared"
        [upstreams.local]
        command = "./bin/server"
        args = ["--port", 80, "$${HOME}"]
        env = { KEY = "${TOKEN}" }
        timeout = "1m 30s"
        "#,
    );
    let server = &config.server;
    assert_eq!((server.listen.port(), server.threads, server.max_message_size), (9000, Some(2), 1 << 20));
    assert_eq!(server.trusted_proxies[1].to_string(), "::1/128");
    assert_eq!(server.state_dir, Some(home.path("state")));
    assert_eq!(config.log.format, LogFormat::Json);
    assert_eq!((&config.limits["all"].per, config.limits["all"].burst), (&vec![Per::Caller], None));

    let remote = http(&config, "remote");
    assert_eq!(remote.url.as_str(), "https://mcp.example.net/mcp");
    assert_eq!(remote.headers["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(remote.headers["x-key"], "from-file");
    assert_eq!(remote.ca_file, Some(home.path("etc/ca.pem")));
    assert_eq!(config.upstreams["remote"].protocol, Some(Revision::V2025_06_18));
    assert_eq!(config.upstreams["remote"].isolation, Isolation::Shared);

    let local = stdio(&config, "local");
    assert_eq!(Path::new(&local.command), home.path("etc/bin/server"));
    assert_eq!(local.cwd, Some(home.path("etc")));
    assert_eq!(args(local), ["--port", "80", "${HOME}"]);
    assert_eq!(config.upstreams["local"].timeout, Duration::from_secs(90));
    assert!(!format!("{config:?}").contains("s3cret"));
}

#[test]
fn variables_override_the_file() {
    let home = Home::new()
        .set("TOOLCRIB_PORT", "tcp://10.0.0.1:8750")
        .set("TOOLCRIB__SERVER__LISTEN", "[::]:1")
        .set("TOOLCRIB__AUTH__ANONYMOUS", "true")
        .set("TOOLCRIB__SKILLS__DIRS", r#"["/a", "/b"]"#)
        .set("TOOLCRIB__UPSTREAMS__GIT_HUB__HEADERS__AUTHORIZATION", "007")
        .set("TOOLCRIB__UPSTREAMS__GIT_HUB__HEADERS__X_API_KEY", "[1]")
        .set("TOOLCRIB__UPSTREAMS__NEW__COMMAND", "123")
        .set("TOOLCRIB__UPSTREAMS__NEW__MAX_SESSIONS", "4")
        .set("TOOLCRIB__UPSTREAMS__NEW__ENV__App__KEY", "1.10");
    let text = "[upstreams.Git-Hub]\nurl = 'http://a.example'\nheaders.Authorization = '${UNSET}'";
    let config = home.load("config.toml", text);
    assert_eq!(config.server.listen.to_string(), "[::]:1");
    assert_eq!(config.skills.dirs, [Path::new("/a"), Path::new("/b")]);
    assert_eq!(http(&config, "Git-Hub").headers["authorization"], "007");
    assert_eq!(http(&config, "Git-Hub").headers["x-api-key"], "[1]");
    assert_eq!(env(stdio(&config, "new")), [("App__KEY", "1.10")]);
    assert_eq!(config.upstreams["new"].max_sessions, 4);
}

#[test]
fn a_bad_variable_is_blamed_instead_of_the_file() {
    let error = Home::new().set("TOOLCRIB__SERVER__LISEN", "x").error("config.toml", UPSTREAM);
    assert_eq!(error, "TOOLCRIB__SERVER__LISEN: server.lisen: unknown key; did you mean `listen`?");
}

#[test]
fn errors_name_the_file_the_key_and_the_fix_and_no_secret() {
    let digest = "0".repeat(64);
    let twins = format!("auth.keys.a.sha256 = '{digest}'\nauth.keys.b.sha256 = '{digest}'");
    let no_role = format!("roles.triage = {{}}\nauth.keys.a = {{ sha256 = '{digest}', roles = ['traige'] }}");
    let cases = [
        ("upstream.a.url = 'x'", "upstream: unknown key; did you mean `upstreams`?"),
        ("upstreams.a.ulr = 'x'", "upstreams.a.ulr: unknown key; did you mean `url`?"),
        ("admin.zzz = 1", "admin.zzz: unknown key; use one of listen"),
        ("upstreams.a = 's3cret'", "upstreams.a: expected a table, but found text"),
        ("upstreams.a = {}", "upstreams.a: has neither `url` nor `command`"),
        ("upstreams.a = { url = 'http://a', command = 'a' }", "upstreams.a: has both"),
        ("upstreams.a = { a2a = 'http://a', url = 'http://a' }", "upstreams.a.url: applies only"),
        ("upstreams.a = { url = 'http://a', wait = '1s' }", "upstreams.a.wait: applies only"),
        ("upstreams.a = { url = 'http://a', args = [] }", "upstreams.a.args: applies only to"),
        ("upstreams.a.url = 'ftp://${TOKEN}'", "upstreams.a.url: expected a URL"),
        ("upstreams.a.url = '${NOPE}'", "upstreams.a.url: the variable NOPE is not set"),
        ("upstreams.a.url = '${file:nope}'", "upstreams.a.url: cannot read nope"),
        ("upstreams.a.url = 'http://a/${caller_dir}'", "upstreams.a.url: ${caller_dir} works only in"),
        ("upstreams.a = { command = 'a', args = 's3cret' }", "upstreams.a.args: expected a list"),
        ("upstreams.a = { command = 'a', timeout = 30 }", "upstreams.a.timeout: expected a duration"),
        ("upstreams.a = { command = 'a', protocol = 2025-11-25 }", "upstreams.a.protocol: expected a rev"),
        ("upstreams.a = { command = 'a', prefix = 'a.b' }", "upstreams.a.prefix: a name takes"),
        ("upstreams.'a b'.command = 'a'", "upstreams.\"a b\": a name takes"),
        (
            "upstreams.a = { url = 'http://a', headers.K = \"s3cret\\nx\" }",
            "upstreams.a.headers.k: the value",
        ),
        ("token = \"s3cret", "invalid TOML at line 1, column 16"),
        ("server.listen = '0.0.0.0:1'", "server.listen: other machines could use every tool"),
        ("server.threads = '${TOKEN}'", "server.threads: expected a whole number"),
        ("server.max_name_length = 4", "server.max_name_length: must be from 16 to 128"),
        ("admin.listen = '127.0.0.1:8750'", "admin.listen: is the same as server.listen"),
        ("log.level = 'verbose'", "log.level: expected error, warn"),
        ("auth.keys.a.sha256 = 's3cret'", "auth.keys.a.sha256: expected the key's SHA-256 digest"),
        (&twins, "auth.keys.b.sha256: the key `a` has the same digest"),
        (&no_role, "auth.keys.a.roles: there is no role `traige`; did you mean `triage`?"),
        ("roles.a.allow = ['group:files']", "roles.a.allow: there is no written group `files`"),
        (
            "roles.a.deny = ['upstream:file']",
            "roles.a.deny: there is no upstream `file`; did you mean `files`?",
        ),
        ("roles.a.deny = ['prompts:*']", "roles.a.deny: there is no kind of pattern `prompts`; did you"),
        ("groups.a = ['files__*']", "groups.a: selects nothing"),
        ("groups.'a/b'.tools = ['*']", "groups.\"a/b\": a name takes"),
        (
            "groups.a = { tools = ['*'], rename = { x = 'z', y = 'z' } }",
            "groups.a.rename.y: `x` gets the same",
        ),
        ("limits.a.burst = 1", "limits.a: `rate` is missing"),
        ("limits.a = { rate = '1/s', burst = 0 }", "limits.a.burst: must be from 1"),
        ("limits.a = { rate = '1/s', per = ['user'] }", "limits.a.per.0: expected \"caller\""),
        ("include = 'a.json'", "include: expected a list"),
    ];
    for (text, expected) in cases {
        let error = Home::new().error("config.toml", format!("{text}{UPSTREAM}"));
        assert!(error.starts_with(&format!("config.toml: {expected}")), "{text}\n{error}");
    }
}

#[test]
fn a_missing_or_empty_file_is_an_error() {
    let home = Home::new();
    let error = config::load_with(&home.path("absent.toml"), &home.variables).unwrap_err().to_string();
    assert!(error.contains("absent.toml: cannot read the file"), "{error}");
    let error = config::from_toml("", home.dir.path()).unwrap_err().to_string();
    assert!(error.starts_with("config.toml: there is no upstream"), "{error}");
}

#[test]
fn files_saved_on_windows_load_alike() {
    let home = Home::new();
    let clean = format!("{:?}", home.load("config.toml", EXAMPLE));
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [windows.as_bytes(), &utf16] {
        assert_eq!(format!("{:?}", home.load("config.toml", content)), clean);
    }
}

#[test]
fn endless_nesting_is_an_error() {
    let deep = "[".repeat(100_000);
    assert!(Home::new().error("a.toml", format!("a = {deep}")).starts_with("a.toml: invalid TOML"));
    assert!(Home::new().error("a.json", format!("{{\"a\": {deep}")).starts_with("a.json: invalid JSON"));
}
