//! The model that `toolcrib model pull` downloads: its files, their digests, and where they are kept.

mod download;
mod settings;

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};

pub use settings::Settings;

pub const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";

/// The weights come last: once they are there, the model counts as pulled.
pub const FILES: [Pinned; 2] = [
    Pinned {
        path: "tokenizer.json",
        size: 711_661,
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    Pinned {
        path: "onnx/model_quantized.onnx",
        size: 22_972_370,
        sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
];

pub struct Pinned {
    /// Within the repository, and within the model's folder.
    pub path: &'static str,
    pub size: usize,
    sha256: &'static str,
}

/// How a file came to be in place.
pub enum Origin {
    AlreadyThere,
    HubCache,
    Download,
}

/// Where the pulled model is, or would be.
///
/// It is not in Hugging Face's cache, so that a copy which another program downloaded turns nothing on.
pub fn folder() -> PathBuf {
    let usual = || dirs::data_local_dir().unwrap_or_default().join("toolcrib/model");
    std::env::var_os("TOOLCRIB_MODEL_DIR").filter(|dir| !dir.is_empty()).map_or_else(usual, PathBuf::from)
}

pub(super) fn is_present(folder: &Path) -> bool {
    FILES.last().is_some_and(|weights| folder.join(weights.path).exists())
}

/// Blocks.
pub(super) fn is_intact(folder: &Path) -> bool {
    FILES.iter().all(|file| file.is_in(folder))
}

impl Pinned {
    /// Puts the file in `folder`, unless it is there and intact. `progress` is told how many bytes have arrived.
    pub async fn pull(
        &self,
        folder: &Path,
        hub: &Settings,
        progress: impl Fn(usize),
    ) -> Result<Origin, String> {
        if self.is_in(folder) {
            return Ok(Origin::AlreadyThere);
        }
        let cached = hub.cached_snapshots().find(|snapshot| self.is_in(snapshot));
        let (content, origin) = match cached.and_then(|snapshot| fs::read(snapshot.join(self.path)).ok()) {
            Some(content) => (content, Origin::HubCache),
            None => {
                let content = download::fetch(hub, self, &progress).await;
                (content.map_err(|why| format!("cannot download {}: {why}", self.path))?, Origin::Download)
            }
        };
        let digest = digest(content.as_slice()).unwrap_or_default();
        if digest != self.sha256 {
            return Err(format!(
                "{} has the SHA-256 digest {digest} and not the pinned {}, so it was not saved",
                self.path, self.sha256
            ));
        }
        let path = folder.join(self.path);
        save(&path, &content).map_err(|error| {
            format!("cannot write {}: {error}; TOOLCRIB_MODEL_DIR names another folder", path.display())
        })?;
        Ok(origin)
    }

    fn is_in(&self, folder: &Path) -> bool {
        let path = folder.join(self.path);
        path.metadata().is_ok_and(|file| file.len() == self.size as u64)
            && file_digest(&path).is_ok_and(|digest| digest == self.sha256)
    }
}

/// In one step, and readable by all, since a gateway often runs as another user than the one who pulled.
fn save(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

pub(super) fn file_digest(path: &Path) -> io::Result<String> {
    digest(File::open(path)?)
}

fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; 64 << 10]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finish())),
            count => digest.update(&buffer[..count]),
        }
    }
}
