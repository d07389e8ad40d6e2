//! Search with an embedding model: its time, and the memory that the model and the vectors add.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::sleep;

use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::report::Figure;
use crate::{Bench, memory, scale, settings};

const LONGEST_FILL: Duration = Duration::from_secs(1800);
/// What the gateway logs when a search goes without the model.
const FALLBACK: &str = "by words alone";

pub async fn run(bench: &Bench, fleet: &Fleet, samples: usize) -> Result<Vec<Figure>> {
    let model = std::path::absolute(bench.options.model.as_ref().context("this needs --model")?)?;
    let gateway = Gateway::start(bench, fleet, |_| {}).await?;
    let measure = async {
        scale::search(&gateway, fleet, samples).await?;
        let before = memory::settled(&gateway).await?;

        let (mut settings, start) = (settings::usual(fleet), Instant::now());
        settings["search"] = json!({"model": model});
        gateway.reload(&settings)?;
        loop {
            sleep(Duration::from_secs(1)).await;
            let log = gateway.process.log();
            ensure!(
                !log.contains(FALLBACK) && start.elapsed() < LONGEST_FILL,
                "the vectors were not computed"
            );
            if log.contains("config reloaded")
                && gateway.metrics(["toolcrib_embeddings_pending"]).await? == [0.0]
            {
                break;
            }
        }
        let filling = start.elapsed().as_secs_f64();

        let mut figures = scale::search(&gateway, fleet, samples).await?;
        ensure!(!gateway.process.log().contains(FALLBACK), "some searches went without the model");
        figures.extend([
            Figure::bytes("memory that the model adds", vec![memory::settled(&gateway).await? - before]),
            Figure::seconds("computing every vector, with no cache", vec![filling]),
        ]);
        Ok(figures)
    };
    gateway.process.with_log(measure.await)
}
