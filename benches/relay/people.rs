//! What a login for each person costs, beside one fixed header for the same people.

use std::path::Path;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use toolcrib::store::{self, Login, Logins, Sealer, Zone};

use crate::answer::tool_names;
use crate::entrance::Entrance;
use crate::fleet::{Fleet, Shape};
use crate::gateway::Gateway;
use crate::lane::{Crowd, Lane, check_whole_list};
use crate::load::Load;
use crate::memory::settled;
use crate::report::Figure;
use crate::tokens::{self, Tokens};
use crate::turns::Side;
use crate::workloads::Workload;
use crate::{Bench, compare, report, settings};

const CONNECTIONS: usize = 32;
const STORING_AT_ONCE: usize = 16;
const DAY_MS: u64 = 86_400_000;
/// How many people call at one time, with the names of the figures. The more they are, the less of them the caches hold.
const CROWDS: [(usize, [&str; 3]); 3] = [
    (100, ["CPU for a call while 100 take turns", FIXED, RATIO]),
    (1000, ["CPU for a call while 1,000 take turns", FIXED, RATIO]),
    (10_000, ["CPU for a call while 10,000 take turns", FIXED, RATIO]),
];
const FIXED: &str = "the same with a fixed header";
const RATIO: &str = "the first over the second";

pub fn shape(tokens: Tokens) -> Shape {
    Shape { upstreams: 1, skills: 0, tokens, ..Shape::USUAL }
}

/// Memory is counted from a gateway that knows none of these people, so it includes their keys.
pub async fn run(bench: &Bench, fleet: &Fleet, count: usize) -> Result<Vec<Figure>> {
    let state = tempfile::tempdir()?;
    store_logins(state.path(), fleet, count).await?;
    let name = &fleet.members[0].name;
    let with_logins = async |callers| {
        Gateway::start(bench, fleet, |settings| {
            settings::add_callers(settings, callers);
            settings["server"]["state_dir"] = json!(state.path());
            settings["upstreams"][name]["oauth"] = json!({"shared": false});
        })
        .await
    };
    let empty = settled(&with_logins(0).await?).await?;
    let personal = with_logins(count).await?;
    let connected = settled(&personal).await?;
    personal.process.with_log(visit_once(&personal, fleet, count).await)?;
    let visited = settled(&personal).await?;

    let fixed_fleet = Fleet::start(&bench.corpus, shape(Tokens::Fixed)).await?;
    let fixed = Gateway::start(bench, &fixed_fleet, |settings| {
        settings::add_callers(settings, count);
        settings["upstreams"][name]["headers"]["Authorization"] =
            format!("Bearer {}", tokens::of_caller(0)).into();
    })
    .await?;
    fixed.process.with_log(visit_once(&fixed, &fixed_fleet, count).await)?;
    let visited_fixed = settled(&fixed).await?;

    let mut figures = Vec::new();
    for (calling, [own, usual, ratio]) in CROWDS.into_iter().filter(|(calling, _)| *calling <= count) {
        let crowd = Crowd { count, calling };
        let sides =
            (side(bench, &personal, fleet, crowd).await?, side(bench, &fixed, &fixed_fleet, crowd).await?);
        let compare::Comparison { subject, baseline, .. } = compare::pair(bench, sides.0, sides.1).await?;
        let times = Figure::times(ratio, report::quantile(&subject.cpu_over(&baseline), 0.5));
        figures.extend([
            Figure::microseconds(own, subject.cpu),
            Figure::microseconds(usual, baseline.cpu),
            times,
        ]);
    }
    let each = |resident: f64| vec![(resident - empty) / count as f64];
    figures.extend([
        Figure::bytes("each person who has connected and never called", each(connected)),
        Figure::bytes("each idle person who has listed and called", each(visited)),
        Figure::bytes("the same with a fixed header", each(visited_fixed)),
    ]);
    Ok(figures)
}

/// The usual key gets a login too, since the gateway counts as started once that key sees the upstream's tools.
async fn store_logins(state: &Path, fleet: &Fleet, count: usize) -> Result<()> {
    let (logins, member) = (Logins::in_folder(state, Sealer::load(state)?.into()), &fleet.members[0]);
    let origin = format!("http://{}", member.address);
    let now = store::unix_time().as_millis() as u64;
    let put = async |(number, key): (usize, String)| {
        let access = tokens::of_caller(number);
        let login = Login {
            issuer: origin.clone(),
            url: format!("{origin}/mcp"),
            resource: format!("{origin}/mcp"),
            token_url: format!("{origin}/token"),
            revocation_url: None,
            was_refused: false,
            zone: Zone::Local,
            client_id: "bench".into(),
            client_secret: None,
            secret_in_body: false,
            scopes: Vec::new(),
            tokens: store::Tokens {
                refresh: Some(format!("refresh-{access}")),
                access,
                issued: now,
                expires: Some(now + DAY_MS),
            },
        };
        logins.of(&format!("key:{key}")).lock(&member.name).await?.put(login).await
    };
    let keys = (0..count).map(settings::caller).chain(["bench".to_owned()]).enumerate();
    Ok(stream::iter(keys).map(put).buffer_unordered(STORING_AT_ONCE).try_collect().await?)
}

/// Each person lists the tools and makes one call.
async fn visit_once(gateway: &Gateway, fleet: &Fleet, count: usize) -> Result<()> {
    let mut lane = Lane::connect(&gateway.relay().1, fleet, &Workload::small_call(1), 0).await?;
    lane.crowd = Some(Crowd { count, calling: count });
    for nonce in 1..=count as u64 {
        lane.client.act_as(Entrance::Caller(tokens::caller_of(nonce, count)))?;
        check_whole_list(fleet, &tool_names(&lane.client.list().await?.result()?)?)?;
        lane.once().await?;
    }
    Ok(())
}

/// Connections whose calls go round the crowd, after a turn that is not counted.
async fn side<'a>(bench: &Bench, gateway: &'a Gateway, fleet: &Fleet, crowd: Crowd) -> Result<Side<'a>> {
    let (process, target) = gateway.relay();
    let mut load = Load::connect(&target, fleet, &Workload::small_call(CONNECTIONS)).await?;
    load.lanes.iter_mut().for_each(|lane| lane.crowd = Some(crowd));
    process.with_log(load.run(bench.options.turn()).await)?;
    Ok(Side { processes: vec![process], load })
}
