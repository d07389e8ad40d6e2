//! Starting, and work at 10,000 tools and 1,000 skills.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::answer::tool_names;
use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::lane::check_whole_list;
use crate::protocol::Era;
use crate::report::Figure;
use crate::skills::{LONGEST_LIST, Skill};
use crate::{Bench, corpus, memory};

pub async fn starts(bench: &Bench, fleet: &Fleet) -> Result<Vec<Figure>> {
    let (mut ready, mut whole, mut idle) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.options.slow_rounds() {
        let measure = async |gateway: &Gateway| {
            ready.push(gateway.start_to_ready.as_secs_f64());
            whole.push(gateway.start_to_whole.as_secs_f64());
            check_whole_list(
                fleet,
                &tool_names(&gateway.client(Era::Modern, "/mcp").await?.list().await?.result()?)?,
            )?;
            idle.push(memory::settled(gateway).await?);
            Ok(())
        };
        Gateway::with(bench, fleet, measure).await?;
    }
    Ok(vec![
        Figure::seconds("start to ready", ready),
        Figure::seconds("start to showing every upstream", whole),
        Figure::bytes("idle memory, after one list", idle),
    ])
}

pub async fn search(gateway: &Gateway, fleet: &Fleet, samples: usize) -> Result<Vec<Figure>> {
    let mut client = gateway.client(Era::Modern, "/mcp?search=true").await?;
    let mut rng = fastrand::Rng::with_seed(0);
    let mut times = Vec::new();
    for _ in 0..samples {
        let arguments = json!({"query": corpus::wish(fleet.any_tool(&mut rng).1)}).to_string();
        let answer = timed(&mut times, client.call("find_tools", &[arguments.as_bytes()])).await?;
        ensure!(!tool_names(&answer.result()?["structuredContent"])?.is_empty(), "{arguments} found nothing");
    }
    Ok(vec![Figure::seconds("`find_tools`", times)])
}

/// No skill is declared twice, so no view can come from a cache.
pub async fn views(gateway: &Gateway, fleet: &Fleet, samples: usize) -> Result<Vec<Figure>> {
    let (mut by_url, mut inline) =
        (gateway.client(Era::Modern, "/mcp").await?, gateway.client(Era::Modern, "/mcp").await?);
    let (mut on_disk, mut named, mut guessed) = (Vec::new(), Vec::new(), Vec::new());
    let mut guesses = 0;
    for number in 0..samples.min(fleet.shape.skills) {
        let skill = Skill::new(fleet, number);
        by_url.endpoint.path = format!("/mcp?skills={}", skill.name);
        skill.check(&tool_names(&timed(&mut on_disk, by_url.list()).await?.result()?)?)?;

        let skill = Skill::new(fleet, fleet.shape.skills + number);
        inline.meta = format!(r#","toolcrib/skills":[{}]"#, skill.frontmatter());
        skill.check(&tool_names(&timed(&mut named, inline.list()).await?.result()?)?)?;

        let described = json!({"name": format!("described-{number}"), "description": skill.description});
        inline.meta = format!(r#","toolcrib/skills":[{described}]"#);
        let count = tool_names(&timed(&mut guessed, inline.list()).await?.result()?)?.len();
        ensure!(count <= LONGEST_LIST, "{described} was given {count} tools");
        guesses += count;
    }
    ensure!(guesses > 0, "no skill was given a tool for its description");
    Ok(vec![
        Figure::seconds("first view of a skill on disk", on_disk),
        Figure::seconds("first view of an inline skill that names tools", named),
        Figure::seconds("first view of an inline skill with only a description", guessed),
    ])
}

async fn timed<T>(times: &mut Vec<f64>, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let outcome = work.await;
    times.push(start.elapsed().as_secs_f64());
    outcome
}
