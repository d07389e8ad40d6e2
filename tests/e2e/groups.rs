//! Automatic groups, and freezing them.

use crate::support::*;

/// An upstream that splits into `code-branch`, `code-issue` and `code-release`.
fn code(arrange: fn(&mut [String])) -> Mock {
    let mut names = ["issue", "branch", "release"]
        .map(|subject| ["get", "list", "create", "update"].map(|verb| format!("{verb}_{subject}")))
        .concat();
    arrange(&mut names);
    Mock::scripted("code", ModernJson, |script| script.tools = names.iter().map(|name| tool(name)).collect())
}

#[tokio::test]
async fn the_order_of_a_list_changes_no_group() {
    let listed = async |arrange| Setup::new(&[&code(arrange)], "").run(&["groups", "--json"]).await.stdout;
    let by_subject = listed(|_| ()).await;
    assert_eq!(
        column(&by_subject.parse().unwrap(), "name"),
        ["code", "code-branch", "code-issue", "code-release"]
    );
    assert_eq!(listed(|names| names.sort()).await, by_subject);
    assert_eq!(listed(|names| names.reverse()).await, by_subject);
}

#[tokio::test]
async fn a_vanished_group_gives_no_tools_until_it_is_written() {
    let mock = code(|_| ());
    let setup = |extra: &str| {
        let skill = |name, more| {
            format!("---\nname: {name}\ndescription: Create an issue\n{more}---\nUse `get_issue`.")
        };
        Setup::new(
            &[&mock],
            &format!("skills.dirs = ['s']\nskills.map.mapped.groups = ['code-issue-old']\n{extra}"),
        )
        .file("s/mapped/SKILL.md", &skill("mapped", ""))
        .file("s/declared/SKILL.md", &skill("declared", "metadata: {mcp-groups: code-issue-old}\n"))
    };
    let urls = ["/code-issue-old", "?groups=code-issue-old"];
    let skills = ["?skills=mapped", "?skills=declared"];

    let vanished = setup("");
    assert_has(&vanished.run(&["tools", "--skills", "mapped"]).await.all, "code-issue-old");
    let gateway = vanished.serve().await;
    for url in urls {
        let answer = gateway.client(Modern).at(url).request("tools/list", json!({})).await;
        assert_has(&answer.raw, "Did you mean code-issue");
    }
    for url in skills {
        assert_eq!(gateway.client(Modern).at(url).tools().await, [""; 0], "{url}");
    }

    let gateway = setup("groups.code-issue-old.tools = ['code__list_issue']").serve().await;
    for url in urls.into_iter().chain(skills) {
        assert_eq!(gateway.client(Modern).at(url).tools().await, ["code__list_issue"], "{url}");
    }
}

#[tokio::test]
async fn roles_and_limits_cannot_name_an_automatic_group() {
    let mock = code(|_| ());
    for config in
        ["roles.r.deny = ['group:code-issue']", "limits.l = { rate = '1/m', tools = ['group:code-issue'] }"]
    {
        let report = Setup::new(&[&mock], config).run(&["check"]).await;
        assert!(!report.success);
        assert_has(&report.all, "written group");
    }
}

#[tokio::test]
async fn pasted_groups_give_the_same_views() {
    let mocks = [code(|_| ()), Mock::offering("docs", LegacySse, &[])];
    let automatic = Setup::new(&mocks.each_ref(), "");
    let frozen = Setup::new(&mocks.each_ref(), &automatic.run(&["groups", "--toml"]).await.stdout);
    let listed = automatic.run(&["groups", "--json"]).await.stdout;
    assert_eq!(frozen.run(&["groups", "--json"]).await.stdout, listed);
    assert_has(&frozen.run(&["check"]).await.stdout, "0 faults, 0 warnings");

    let groups = column(&listed.parse().unwrap(), "name");
    assert_eq!(groups.len(), 5, "{groups:?}");
    let (before, after) = (automatic.serve().await, frozen.serve().await);
    for group in groups {
        let [before, after] =
            [&before, &after].map(|gateway| gateway.client(Modern).at(&format!("/{group}")));
        for kind in ["tools", "prompts", "resources"] {
            assert_eq!(before.list(kind).await, after.list(kind).await, "the {kind} of {group}");
        }
    }
}

#[tokio::test]
async fn check_warns_of_groups_that_do_not_do_what_they_say() {
    let config = r#"
        groups.empty.tools = ["nothing"]
        groups.large.tools = ["up__*"]
        groups.odd = { tools = ["up__echo"], rename.up__echo = "up__big", describe.up__log = "Logs" }
    "#;
    let mock = Mock::start("up", ModernJson);
    let report = Setup::new(&[&mock], config).run(&["check"]).await.stdout;
    for warning in
        ["empty is empty", "large is oversized", "up__big is taken", "up__log is not a tool of the group"]
    {
        assert_has(&report, warning);
    }
}
