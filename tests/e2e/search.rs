//! How `find_tools` ranks by words.

use crate::support::*;

const BROWSER: [(&str, &str); 3] = [
    ("take_screenshot", "Take a screenshot of the page."),
    ("navigate", "Go to a URL."),
    ("print_stack", "Print the call stack of the paused script."),
];
const MAIL: [(&str, &str); 2] =
    [("send_message", "Send a message by email."), ("list_folders", "List the folders of the mailbox.")];
const SLACK: [(&str, &str); 2] =
    [("post_message", "Send a message to a channel."), ("add_reaction", "React with an emoji.")];

fn server(name: &str, tools: &[(&str, &str)]) -> Mock {
    let define = |(name, description): &(&str, &str)| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    Mock::scripted(name, ModernJson, |script| script.tools = tools.iter().map(define).collect())
}

async fn search(client: &Client, query: &str) -> (String, Value) {
    let answer = client.call("find_tools", json!({"query": query})).await;
    (answer.text().to_owned(), answer.result()["structuredContent"].clone())
}

#[tokio::test]
async fn typos_are_corrected_and_the_correction_is_shown() {
    let (browser, mail) = (server("browser", &BROWSER), server("mail", &MAIL));
    let gateway = Gateway::start(&[&browser, &mail], "").await;
    let client = gateway.client(Modern).at("?search=true");
    for (typed, meant, best) in [
        ("screnshot", "screenshot", "browser__take_screenshot"),
        ("SCRENSHOT\r\n", "screenshot", "browser__take_screenshot"),
        ("naviagte to a URL", "navigate to a URL", "browser__navigate"),
        ("list follders", "list folders", "mail__list_folders"),
        ("sned a mesage", "send a message", "mail__send_message"),
    ] {
        let (text, found) = search(&client, typed).await;
        assert_has(&text, &format!("Searched for \"{meant}\"."));
        assert_eq!(found["correctedQuery"], meant);
        assert_eq!((&found["tools"][0]["name"], &found["weak"]), (&json!(best), &json!(false)), "{typed}");
    }
    let (text, found) = search(&client, "slack").await;
    assert_has(&text, "No tool matches");
    assert_eq!((&found["tools"], &found["correctedQuery"]), (&json!([]), &Value::Null));
}

#[tokio::test]
async fn a_weak_match_says_so_and_names_the_missing_word() {
    let (browser, mail) = (server("browser", &BROWSER), server("mail", &MAIL));
    let monitor = server("monitor", &[("watch", "Watch a page. Changes are reported by email or Slack.")]);
    let gateway = Gateway::start(&[&browser, &mail, &monitor], "").await;
    for era in Era::BOTH {
        let client = gateway.client(era).at("?search=true").connect().await;
        for word in ["slack", "discord"] {
            let (text, found) = search(&client, &format!("send a {word} message")).await;
            assert_has(&text, &format!("No tool fits well. None has \"{word}\""));
            assert_has(&text, "mail__send_message");
            assert_eq!((&found["weak"], &found["unknownWords"]), (&json!(true), &json!([word])));
        }
        for query in ["send an email", "take a screenshot of the login page", "mail__list_folders"] {
            let (text, found) = search(&client, query).await;
            assert_lacks(&text, "No tool");
            assert_eq!((&found["weak"], &found["unknownWords"]), (&json!(false), &Value::Null), "{query}");
        }
    }
}

#[tokio::test]
async fn corrections_and_notices_do_not_tell_of_hidden_tools() {
    let (browser, mail, slack) =
        (server("browser", &BROWSER), server("mail", &MAIL), server("slack", &SLACK));
    let config =
        two_callers() + &key_table("carol", &["some"]) + "roles.some.allow = ['browser__*', 'mail__*']";
    let hiding = Gateway::start(&[&browser, &mail, &slack], &config).await;
    let lacking = Gateway::start(&[&browser, &mail], "").await;
    let client = |caller| hiding.client(Modern).key(caller).at("?search=true");
    for query in ["send a slack message", "slakc", "send a recation", "print emoj", "slack__add_reaction"] {
        let (_, all) = search(&client("alice"), query).await;
        assert_has(&all["tools"].to_string(), "slack__");
        let absent = search(&lacking.client(Modern).at("?search=true"), query).await;
        assert_eq!(search(&client("carol"), query).await, absent, "{query}");
    }
}

#[tokio::test]
async fn a_written_group_lends_its_words_and_names_to_its_tools() {
    let (browser, mail) = (server("browser", &BROWSER), server("mail", &MAIL));
    let config = "[groups.outreach]\ndescription = 'Newsletters'\ntools = ['mail__send_message']\n\
        rename = { mail__send_message = 'navigate' }";
    let gateway = Gateway::start(&[&browser, &mail], config).await;
    let client = gateway.client(Modern).at("?search=true&groups=outreach");
    for query in ["newsletter", "newsleters", "navigate"] {
        let (_, found) = search(&client, query).await;
        assert_eq!(
            (&found["tools"][0]["name"], &found["weak"]),
            (&json!("navigate"), &json!(false)),
            "{query}"
        );
    }
}
