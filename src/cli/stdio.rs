//! `toolcrib stdio`.

use std::process::ExitCode;

use super::options::{ProjectConfig, ViewOptions};
use super::{Outcome, reload, runtime};
use crate::front;
use crate::gateway::Startup;
use crate::threads::Workers;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: ProjectConfig,
    #[command(flatten)]
    view: ViewOptions,
}

pub fn run(args: Args) -> Outcome {
    let (config, files) = args.file.watch_in_project("info")?;
    // One thread starts requests in the order that they came, so a cancellation finds its call.
    runtime::block_on(runtime::with_gateway(config, Startup::OnDemand, async |gateway, stop| {
        gateway.meet_redis().await?;
        gateway.follow_revocations().await;
        let _reloading = reload::follow(gateway, files)?;
        tokio::spawn(runtime::return_memory(gateway, Workers::none()));
        let incoming = args.view.incoming(gateway)?;
        if incoming.declared.search {
            gateway.semantic_search().start();
        }
        front::stdio::serve(gateway, incoming, stop).await;
        Ok(ExitCode::SUCCESS)
    }))
}
