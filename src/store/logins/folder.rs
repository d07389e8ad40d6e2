//! Login records as files that only the user can read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use tokio::task::spawn_blocking;

pub struct Folder(pub PathBuf);

impl Folder {
    pub async fn read(&self, name: &str) -> io::Result<Option<String>> {
        // At the start every upstream asks at once, and each would get a thread.
        static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = TURN.lock().await;
        match tokio::fs::read(self.0.join(name)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Ok(Some(String::from_utf8_lossy(&text?).into())),
        }
    }

    pub async fn write(&self, name: &str, text: String) -> io::Result<()> {
        let (dir, path) = (self.0.clone(), self.0.join(name));
        let writing = spawn_blocking(move || {
            let mut file = tempfile::NamedTempFile::new_in(&dir)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(dir)?.sync_all()
        });
        writing.await?
    }

    pub async fn lock(&self, name: &str) -> io::Result<File> {
        let (dir, path) = (self.0.clone(), self.0.join(name).with_extension("lock"));
        let locking = spawn_blocking(move || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            file.lock()?;
            Ok(file)
        });
        locking.await?
    }
}
