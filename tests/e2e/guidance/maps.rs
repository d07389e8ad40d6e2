//! Flags on empty and doubtful skills, and the maps that settle them.

use std::fs;

use super::{assert_has_all, desk, skill};
use crate::support::*;

async fn stdout(setup: &Setup, args: &[&str]) -> String {
    let output = setup.run(args).await;
    assert!(output.success, "{}", output.all);
    output.stdout
}

async fn view(setup: &Setup, options: &[&str]) -> Value {
    stdout(setup, &[&["tools", "--json"], options].concat()).await.parse().unwrap()
}

async fn map(setup: &Setup, options: &[&str]) -> String {
    stdout(setup, &[&["tools", "--toml"], options].concat()).await
}

fn paste(setup: &Setup, tables: &str) {
    let config = fs::read_to_string(setup.path("config.toml")).unwrap();
    fs::write(setup.path("config.toml"), format!("{config}\n{tables}")).unwrap();
}

#[tokio::test]
async fn check_tools_and_the_dashboard_flag_the_same_skills() {
    let (_mocks, setup) = desk("");
    let setup = setup.file("skills/stale/SKILL.md", &skill("files__read files__vanished"));
    let flagged = view(&setup, &[]).await["flagged"].take();
    assert_eq!(column(&flagged, "skill"), ["haiku", "stale"]);
    assert_eq!(column(&flagged, "kind"), ["empty", "doubtful"]);
    assert_has(&column(&flagged, "reason")[1], "1 name did not resolve");
    assert_has(&column(&flagged, "next_step")[0], "`toolcrib tools --skills haiku --toml`");
    assert_eq!(view(&setup, &["--skills", "edit,haiku"]).await["flagged"], json!([flagged[0]]));

    for command in [&["check", "--strict"][..], &["tools", "--skills", "edit,haiku,stale"]] {
        let text = stdout(&setup, command).await;
        assert_has_all(&text, &["1 doubtful, 1 empty", "haiku  empty: ", "stale  doubtful: ", "--toml"]);
        assert_has(&text, &column(&flagged, "reason")[0]);
    }
    assert_lacks(&stdout(&setup, &["tools", "--skills", "edit"]).await, "to look at");

    let gateway = setup.serve().await;
    let skills = gateway.admin("/api/catalog").await.json["skills"].take();
    assert_eq!(json!([0, 1, 2].map(|skill| &skills[skill]["flag"])), json!([null, flagged[0], flagged[1]]));
    assert_eq!(gateway.admin("/api/view?skills=stale").await.json["flagged"], json!([flagged[1]]));
}

#[tokio::test]
async fn the_report_of_a_large_library_stays_short_and_puts_doubtful_skills_first() {
    let (_mocks, setup) = desk("");
    let setup =
        (0..1000).fold(setup, |setup, n| setup.file(&format!("skills/poem-{n}/SKILL.md"), &skill("")));
    let setup = setup.file("skills/zebra/SKILL.md", &skill("files__read files__vanished"));
    let text = stdout(&setup, &["check"]).await;
    assert!(text.lines().count() < 130, "{text}");
    assert_has_all(&text, &["1003 are loaded", "(1 doubtful, 1001 empty):\n  zebra", "902 more"]);
    assert_eq!(column(&view(&setup, &[]).await["flagged"], "skill").len(), 1002);
}

#[tokio::test]
async fn the_map_of_an_empty_skill_says_that_it_needs_nothing() {
    let (_mocks, setup) = desk("skills.map.edit.tools = ['files__gone']");
    let table = map(&setup, &["--skills", "haiku"]).await;
    assert_has_all(&table, &["[skills.map.haiku]", "# This skill is empty", "needs no tool"]);
    paste(&setup, &table);
    let haiku = view(&setup, &["--skills", "haiku"]).await;
    assert_eq!((&haiku["tools"], &haiku["flagged"]), (&json!([]), &json!([])));

    // A map that matches nothing by mistake is still flagged.
    assert_eq!(column(&view(&setup, &[]).await["flagged"], "skill"), ["edit"]);
    assert_has_all(&map(&setup, &["--skills", "edit"]).await, &["Replace it", "# \"files__gone\""]);
}

#[tokio::test]
async fn a_pasted_map_gives_every_caller_the_list_that_it_had() {
    let roles = key_table("alice", &["no_mail"]) + "roles.no_mail = { allow = ['*'], deny = ['mail__*'] }";
    let options: [&[&str]; 4] = [&[], &["--as", "alice"], &["--roles", "no_mail"], &["--readonly"]];
    for printed_with in options {
        let (_mocks, setup) = desk(&roles);
        let setup = setup.file("skills/reply/SKILL.md", &skill("files__* mail__send files__vanished"));
        let lists = async || {
            let mut lists = Vec::new();
            for options in options {
                lists.push(column(
                    &view(&setup, &[&["--skills", "reply"], options].concat()).await["tools"],
                    "name",
                ));
            }
            lists
        };
        let before = lists().await;
        assert_eq!(before.iter().map(Vec::len).collect::<Vec<_>>(), [3, 2, 2, 1]);

        let tables = map(&setup, &[&["--skills", "reply,edit,reply"], printed_with].concat()).await;
        assert_has_all(&tables, &["[skills.map.edit]", "\"files__read\", # ", "files__vanished"]);
        assert_eq!(
            tables.contains("\"mail__send\", # not shown with these options"),
            !printed_with.is_empty()
        );
        paste(&setup, &tables);
        assert_eq!(lists().await, before);
        assert_eq!(view(&setup, &["--skills", "reply"]).await["flagged"], json!([]));
    }
}

#[tokio::test]
async fn a_map_is_valid_and_exact_whatever_the_names() {
    let long = "long".repeat(30);
    let mock = Mock::offering("up", ModernJson, &["Read", "read", "a*b", "${HOME}", "q\"\n]", &long]);
    mock.script().tools[1]["description"] = "Compose a haiku\n[roles.x]\r\u{7f}\u{1b}[0m \u{85}".into();
    let names =
        ["v1.2", "two  words", "it's \"so\"", "a\\b", "${HOME}", "größe", "]\n[x", "del\u{7f}\u{9b}e", "-x"];
    let mut setup = Setup::new(&[&mock], "skills.dirs = ['skills']")
        .file("skills/haiku/SKILL.md", &skill(""))
        .file("skills/one/SKILL.md", &skill("up__Read"));
    for name in names {
        setup = setup.file(&format!("skills/{name}/SKILL.md"), &skill("up__* up__gone_\u{1b}${X}"));
    }
    let all = format!("--skills=haiku,one,{}", names.join(","));
    let lists = async || [view(&setup, &[&all]).await, view(&setup, &["--skills", "one"]).await];
    let before = lists().await.map(|view| column(&view["tools"], "name"));
    assert_eq!(before[0].len(), 6);
    let steps = column(&view(&setup, &[]).await["flagged"], "next_step").join("\n");
    assert_has_all(
        &steps,
        &["--skills '${HOME}' --toml", "--skills 'two  words' --toml", "--skills=-x --toml"],
    );

    let tables = map(&setup, &[&all]).await;
    let parsed: toml::Table = tables.parse().unwrap();
    assert_eq!((parsed.len(), parsed["skills"]["map"].as_table().unwrap().len()), (1, names.len() + 2));
    for name in names {
        assert_eq!(parsed["skills"]["map"][name]["tools"].as_array().unwrap().len(), 6, "{name}");
    }
    paste(&setup, &tables);
    assert_eq!(lists().await.map(|view| column(&view["tools"], "name")), before);
    assert_eq!(view(&setup, &[]).await["flagged"], json!([]));
}

#[tokio::test]
async fn a_map_needs_skills_and_takes_no_other_format() {
    let (_mocks, setup) = desk("");
    for (options, hint) in [
        (&[][..], "--skills"),
        (&["--skills", ""], "--toml needs the name of a skill"),
        (&["--skills", "edti"], "Did you mean edit"),
        (&["--skills", "edit", "--json"], "cannot be used with '--json'"),
        (&["--skills", "edit", "--groups", "mail"], "cannot be used with '--groups"),
    ] {
        let output = setup.run(&[&["tools", "--toml"], options].concat()).await;
        assert!(!output.success && output.stdout.is_empty(), "{}", output.all);
        assert_has(&output.all, hint);
    }
}
