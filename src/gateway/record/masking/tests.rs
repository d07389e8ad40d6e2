use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;

fn recorded(given: &str) -> String {
    let json = Json::parse(given.to_owned().into()).unwrap();
    let out = arguments(json.root()).unwrap_or_else(|| panic!("no JSON for {given}")).get().to_owned();
    assert!(out.len() <= 3 * ROOM && !out.contains('\n'), "{} bytes", out.len());
    out
}

/// Each case has « and » around what must go. All else must stay.
fn assert_cases(cases: &str, mask: impl Fn(&str) -> String) {
    let wrong = cases.lines().map(str::trim).filter(|case| !case.is_empty()).filter_map(|case| {
        let case = case.replace('⏎', "\n").replace('⇥', "\t").replace('⍽', "\u{a0}");
        let parts = case.split(['«', '»']).enumerate();
        let expected: String = parts.map(|(at, part)| if at % 2 == 0 { part } else { MASK }).collect();
        let got = mask(&case.replace(['«', '»'], ""));
        (got != expected).then(|| format!("{case}\n  gave {got}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn text_loses_its_secrets_and_nothing_else() {
    let cases = r#"
        token=«x» rm -rf /srv/data
        token=«x»;rm -rf /srv/data
        TOKEN= rm -rf /srv/data
        TOKEN=$(cat /etc/token) run
        API_KEY=«abc» ./deploy.sh --env production --force
        PGPASSWORD=«abc» psql -c DROP_DATABASE_prod
        export STRIPE_KEY=«p@ss&word» && run --token «abc» --force
        grep "password=" a; rm "b"
        SELECT * FROM t WHERE key = 5 AND owner = 7
        DELETE FROM users WHERE id = '123e4567-e89b-12d3-a456-426614174000'
        DELETE FROM files WHERE id = '1BxiMVs0XRA5nFMdKvBdBZjgmUUq'
        git reset --hard 9fceb02d0ae598e95dc970b74767f19372d61af8
        kubectl delete pod web-7d4b9c8f6d-x2k9p
        terminate i-0abcd1234efgh5678 of cus_NffrFeUfNV2Hib on sk-improve-login-page-speed
        rm /srv/PROJ-123/API/V2/AbstractSingletonProxyFactoryBean.java
        docker run -u 1000:1000 -p80:80 a@sha256:9fceb02d0ae598e95dc970b74767f19372d61af89fceb02d0ae598e95dc970b7
        Basic support for the token bucket; a basic fix
        auth: fix the login page for everyone
        Key: ship on Friday
        usage: login <password> [host]
        We look for "-----BEGIN " and PRIVATE KEY. rm -rf /
        a⏎«-----BEGIN RSA PRIVATE KEY-----⏎abc⏎-----END RSA PRIVATE KEY-----»⏎rm -rf /
        «-----BEGIN PRIVATE KEY-----⏎abc⏎»rm -rf /
        cvv=«123»&pin=«9876»&a=1
        {"cvv":"«123»","pin":«9876»,"a":1}
        {"password":"«ab;cd&ef\"12»","passwords":«["a","b"]»,"a":1}
        {\"password\":\"«hunter 2x»\",\"a\":1}
        db:⏎  password:⇥«correct horse»⏎  host: a
        - name: DB_PASSWORD⏎  value: «hunter2x»⏎- name: HOST⏎  value: a
        <a:password>«hunter 2x»</a:password><user>a</user>
        curl -u admin:«hunter2x» https://a.example/?key=«a1b2c3d4e5f6»&b=1
        curl -H 'Authorization: Bearer «abc»' -H 'Cookie: «a=1; sid=2»' http://auth:8080/a@b
        Basic «YWRtaW46aHVudGVy» or Bearer «opensesame»
        CREATE USER a WITH PASSWORD '«hunter''2x»' SUPERUSER
        ALTER USER a IDENTIFIED BY '«hunter2x»'
        mysql -u root -p«hunter2x» db; mkdir -pv a; sshpass -p «hunter2x» ssh -p 22 a
        postgres://u:«hun/ter2x»@db/x https://«opensesame»@a.example me:«pw»@tcp(db)/x
        use «wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY» with «ASIAIOSFODNN7EXAMPLE» in ASIA_PACIFIC_REGION
        «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» and «9fceb02d0ae598e95dc970b74767f193».
        «30569309025904», «4222222222222», «6205500000000000004», «3782 822463 10005»
        «4111.1111.1111.1111», «4111  1111  1111  1111», «4111⍽1111⍽1111⍽1111», «4111 - 1111 - 1111 - 1111» 12/29
        20270104150245 1700000000123456 0.4111111111111111 4111.111111111111 4111111111111111.5
    "#;
    assert_cases(cases, text);
}

#[test]
fn arguments_lose_their_secrets_and_nothing_else() {
    let cases = r##"
        {"key":"user:42:cart","Key":"reports/2027.csv","keys":["Enter"],"flag_key":"new-ui","key_column":"a"}
        {"key":"«a1b2c3d4e5f6a7b8»","apiKey":"«a»","secret_key":"«a»","OPENAI_KEY":"«a»"}
        {"fileKey":"1BxiMVs0XRA5nFMdKvBdBZ","token_budget":5,"secret_name":"a","ratio":0.4111111111111111}
        {"env":[{"Name":"DB_PASSWORD","Value":"«hunter2x»"},{"Name":"HOST","Value":"a"}]}
        {"Value":"«hunter2x»","Key":"password"}
        {"ParameterKey":"DbPassword","ParameterValue":"«hunter2x»"}
        {"element":"Password field","text":"«hunter2x»"}
        {"selector":"#password","value":"«hunter2x»"}
        {"headers":[["Authorization","«hunter2x»"],["Accept","a"]],"columns":["password","email"]}
        {"args":["--token","«x»","y","-u","admin:«x»"]}
        {"passcode":"«a»","cvv2":"«1»","security_code":"«1»","pin_code":"«1»","otp_code":"«1»","totp":"«1»"}
        {"status_code":200,"use_token":true,"card_number":"«1»"}
    "##;
    assert_cases(cases, recorded);
    assert_eq!(recorded("{\n \"passwords\": [\"a\"]\r\n}"), r#"{"passwords":"[hidden]"}"#);
}

#[test]
fn large_values_share_the_room_and_small_ones_stay_whole() {
    let file = json!({"content": "a line\n".repeat(10_000), "path": "/etc/cron.d/x"});
    let given = json!({"files": vec![&file; 20], "ids": vec![7; 50_000], "to": "main"});
    let out: Value = serde_json::from_str(&recorded(&given.to_string())).unwrap();
    assert_eq!((&out["files"][19]["path"], &out["to"]), (&file["path"], &given["to"]));
    assert!(out["files"][19]["content"].as_str().unwrap().starts_with("a line\n"));
    assert_eq!(out["ids"].as_array().unwrap().last().unwrap(), "[more left out]");
}

/// Each with the part that must never show.
const PLANTED: [(&str, &str); 8] = [
    ("password=hunter2x", "hun"),
    (r#""secret": "one hunter two""#, "hun"),
    ("<password>hunter two</password>", "hun"),
    ("postgres://ann:hunter2x@db", "hun"),
    ("Bearer hunter2x", "hun"),
    ("-----BEGIN PRIVATE KEY-----\nhunter\n-----END PRIVATE KEY-----", "hun"),
    ("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "wJa"),
    ("5555 5555 5555 4444", "5555 "),
];

#[test]
fn no_cut_shows_half_a_secret() {
    for (planted, part) in PLANTED {
        let json = Json::parse(quote(&format!("é😀 a\n{planted} and so on")).into()).unwrap();
        for room in 0..100 {
            let mut writer = Writer::default();
            writer.string(json.root(), Kind::Plain, room);
            assert!(!writer.out.contains(part), "{}", writer.out);
        }
    }
}

fn noise(random: &mut fastrand::Rng, pieces: &str) -> String {
    let pieces: Vec<_> = pieces.split('~').collect();
    let longest = 1 << random.usize(..12);
    (0..random.usize(..longest)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn tree(random: &mut fastrand::Rng, depth: usize) -> Value {
    let filler = noise(random, "a~k~4~ ~é~😀~=~:~@~/~\"~\\~-~;~\n~\u{1}");
    match random.usize(..if depth < 3 { 5 } else { 3 }) {
        0 => json!(format!("{filler}\n{}\n{filler}", PLANTED[random.usize(..PLANTED.len())].0)),
        1 => json!({"Value": "hunter2x", "a": filler, "name": "DB_PASSWORD"}),
        2 => json!({filler: [["Cookie", "hunter2x"]], "pin": 1}),
        3 => (0..random.usize(..12)).map(|_| tree(random, depth + 1)).collect(),
        _ => (0..random.usize(..12)).map(|at| (format!("m{at}"), tree(random, depth + 1))).collect(),
    }
}

#[test]
fn any_arguments_give_bounded_json_without_the_planted_secrets() {
    let mut random = fastrand::Rng::with_seed(1);
    let syntax = "pw~key~password~cookie~bearer~basic~-u~-p~mysql~tcp(~://~=~:~ ~\n~\"~'~\\~<~>~</~[~]~{~&~@~é~⍽~4111~.~\
                  -----BEGIN ~PRIVATE KEY-----~-----END ~<![CDATA[";
    for _ in 0..300 {
        let out = recorded(&tree(&mut random, 0).to_string());
        assert!(serde_json::from_str::<Value>(&out).is_ok(), "{out}");
        PLANTED.iter().for_each(|(_, part)| assert!(!out.contains(part), "{part} in {out}"));
        assert!(serde_json::from_str::<String>(&recorded(&quote(&noise(&mut random, syntax)))).is_ok());
    }
}

#[test]
fn the_work_is_small_whatever_the_size() {
    let units = [
        "key=",
        "api_key=a ",
        "pw=1 ",
        "1 ",
        "4111 ",
        "a://:",
        "-u ",
        "<pw>",
        "pw=\\\"",
        "token ",
        "-----BEGIN ",
    ];
    let texts = units.map(|unit| json!({"a": unit.repeat(1_000_000 / unit.len())}));
    for given in texts.into_iter().chain([json!(vec![json!({"pw": 1}); 100_000]), json!(vec!["a"; 100_000])])
    {
        let json = Json::parse(given.to_string().into()).unwrap();
        let once = |_| {
            let start = Instant::now();
            assert!(arguments(json.root()).unwrap().get().len() <= 3 * ROOM);
            start.elapsed()
        };
        // The best of three, and far above the usual time, since the machine may be busy.
        let took = (0..3).map(once).min().unwrap();
        println!("{took:?} for {:.20}", given.to_string());
        assert!(took < Duration::from_millis(500));
    }
}
