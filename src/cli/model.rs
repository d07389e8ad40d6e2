//! `toolcrib model`.

use std::process::ExitCode;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::say;
use super::{Outcome, runtime};
use crate::embeddings::hub::{self, Origin, Settings};

const BAR: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download the embedding model from Hugging Face (23 MB). From then on, find_tools searches by meaning too
    ///
    /// The model goes in $TOOLCRIB_MODEL_DIR, or else in toolcrib/model in your data folder. Running this again
    /// repairs a damaged file. It honours HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE,
    /// HF_HUB_DOWNLOAD_TIMEOUT and HTTPS_PROXY.
    Pull,
}

pub fn run(Command::Pull: Command) -> Outcome {
    let (settings, folder) = (Settings::from_env()?, hub::folder());
    let style = ProgressStyle::with_template(BAR).map_err(|error| error.to_string())?;
    runtime::block_on(async {
        for file in &hub::FILES {
            let size = file.size as u64;
            let bar = if settings.shows_progress { ProgressBar::new(size) } else { ProgressBar::hidden() };
            let bar = bar.with_style(style.clone()).with_message(file.path);
            let origin = file.pull(&folder, &settings, |bytes| bar.set_position(bytes as u64)).await;
            bar.finish_and_clear();
            let how = match origin? {
                Origin::AlreadyThere => "already there",
                Origin::HubCache => "copied from Hugging Face's cache",
                Origin::Download => "downloaded",
            };
            say!("{} ({}): {how}", file.path, ByteSize(size).display().si());
        }
        say!("{} is in {}.", hub::REPOSITORY, folder.display());
        say!("find_tools now searches by meaning too, unless [search] in the config says otherwise.");
        Ok(ExitCode::SUCCESS)
    })
}
