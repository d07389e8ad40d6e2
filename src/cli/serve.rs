//! `toolcrib serve`.

use std::process::ExitCode;

use super::options::ConfigFile;
use super::{Outcome, reload, runtime};
use crate::config::{Config, Watched};
use crate::front::Listeners;
use crate::gateway::Startup;
use crate::threads::Workers;

pub fn run(file: ConfigFile) -> Outcome {
    let (config, files) = file.watch("info")?;
    runtime::block_on(async {
        let listeners = Listeners::bind(&config)?;
        serve(config, Some(files), listeners).await
    })
}

pub async fn serve(config: Config, files: Option<Watched>, listeners: Listeners) -> Outcome {
    let (url, admin) =
        (listeners.url(&config), listeners.admin_address.map(|address| format!("http://{address}")));
    let workers = Workers::start(config.server.threads)?;
    runtime::with_gateway(config, Startup::Serve, async |gateway, stop| {
        tokio::spawn(runtime::return_memory(gateway, workers.clone()));
        let _reloading = files.map(|files| reload::follow(gateway, files)).transpose()?;
        gateway.semantic_search().start();
        gateway.meet_redis().await?;
        gateway.follow_revocations().await;
        gateway.join_cluster(workers.clone()).await?;
        tracing::info!(url, admin, address = %listeners.address, "listening");
        gateway.record_service(listeners.serve(gateway, workers, stop)).await;
        tracing::info!("stopping");
        Ok(ExitCode::SUCCESS)
    })
    .await
}
