//! Vectors on disk, by model and by the texts that they were made from. These functions block.
//!
//! Each batch is a file that never changes, so processes share the folder without locks. A file is named
//! `v1-MODEL-CONTENT.vectors`, for the format and two digests. It holds records of a 16-byte key, the number of
//! dimensions in two bytes (little-endian), and one signed byte for each dimension.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::digest::{Context, SHA256};

use super::{Texts, Vector};
use crate::store::{files, short_digest};

/// Raise it also when the same model and texts would give other vectors.
const FORMAT: &str = "v1";
const SUFFIX: &str = ".vectors";
/// For all models together.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 8192;
/// Larger than any batch.
const MAX_FILE_BYTES: u64 = 1 << 20;
const SAVES_BETWEEN_PRUNES: usize = 64;

pub(super) type Key = [u8; 16];

pub(super) struct Cache {
    folder: PathBuf,
    /// What the names of this model's files start with.
    prefix: String,
    seen: HashSet<String>,
    saves: usize,
}

pub(super) fn key(texts: &Texts) -> Key {
    let mut digest = Context::new(&SHA256);
    for (text, weight) in texts {
        digest.update(&weight.to_le_bytes());
        digest.update(&(text.len() as u64).to_le_bytes());
        digest.update(text.as_bytes());
    }
    let digest = digest.finish();
    std::array::from_fn(|at| digest.as_ref()[at])
}

impl Cache {
    pub fn new(folder: &Path, model: &str) -> Self {
        let prefix = format!("{FORMAT}-{}-", short_digest(model));
        Self { folder: folder.to_owned(), prefix, seen: HashSet::new(), saves: 0 }
    }

    /// Offers `take` each vector in the files that are new to this value, from the file that was used last.
    /// It answers whether it had a use for the vector.
    pub fn read_new(&mut self, mut take: impl FnMut(Key, Vector) -> bool) {
        for (name, size) in self.list(|name| name.starts_with(&self.prefix) && !self.seen.contains(name)) {
            let path = self.folder.join(&name);
            let content = if size > MAX_FILE_BYTES { Ok(Vec::new()) } else { fs::read(&path) };
            match content {
                Ok(content) if self.name_of(&content) == name => {
                    if records(&content).fold(false, |is_used, (key, vector)| take(key, vector) || is_used) {
                        // Pruning goes by this time.
                        drop(File::open(path).and_then(|file| file.set_modified(SystemTime::now())));
                    }
                }
                Ok(_) => drop(fs::remove_file(path)),
                Err(_) => {}
            }
            self.seen.insert(name);
        }
    }

    pub fn save<'a>(&mut self, vectors: impl Iterator<Item = (&'a Key, &'a Vector)>) -> io::Result<()> {
        let mut content = Vec::new();
        for (key, vector) in vectors {
            content.extend(key);
            content.extend((vector.dimensions() as u16).to_le_bytes());
            content.extend(vector.values().iter().map(|value| value.cast_unsigned()));
        }
        if self.saves.is_multiple_of(SAVES_BETWEEN_PRUNES) {
            self.prune(MAX_FILES, MAX_BYTES);
        }
        self.saves += 1;
        let name = self.name_of(&content);
        files::replace(&self.folder.join(&name), &content)?;
        self.seen.insert(name);
        Ok(())
    }

    /// Deletes the least recently used files, of any model or format, and counts those that a crash left behind.
    fn prune(&self, max_files: usize, max_bytes: u64) {
        let mut bytes = 0;
        let all = self.list(|name| name.ends_with(SUFFIX) || name.starts_with(".tmp"));
        for (place, (name, size)) in all.into_iter().enumerate() {
            bytes += size;
            if place >= max_files || bytes > max_bytes {
                drop(fs::remove_file(self.folder.join(name)));
            }
        }
    }

    /// The names and sizes of the `wanted` files, the most recently used first.
    fn list(&self, wanted: impl Fn(&str) -> bool) -> Vec<(String, u64)> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| wanted(name))?;
            let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((Reverse(file.modified().ok()?), name, file.len()))
        };
        let mut found: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        found.sort_unstable();
        found.into_iter().map(|(_, name, size)| (name, size)).collect()
    }

    fn name_of(&self, content: &[u8]) -> String {
        format!("{}{}{SUFFIX}", self.prefix, short_digest(content))
    }
}

fn records(mut content: &[u8]) -> impl Iterator<Item = (Key, Vector)> {
    std::iter::from_fn(move || {
        let (key, rest) = content.split_first_chunk()?;
        let (dimensions, rest) = rest.split_first_chunk()?;
        let (values, rest) = rest.split_at_checked(u16::from_le_bytes(*dimensions).into())?;
        content = rest;
        Some((*key, Vector::new(values.iter().map(|value| value.cast_signed()).collect())?))
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn read(folder: &Path, model: &str) -> Vec<(Key, Vector)> {
        let mut found = Vec::new();
        Cache::new(folder, model).read_new(|key, vector| {
            found.push((key, vector));
            false
        });
        found
    }

    fn record(seed: u8) -> (Key, Vector) {
        ([seed; 16], Vector::new([127, -1, seed.cast_signed()].into()).unwrap())
    }

    /// Saves `record(seed)` as a file that was last used `seed` seconds into 1970.
    fn save(folder: &Path, seed: u8) -> PathBuf {
        let (mut cache, (key, vector)) = (Cache::new(folder, "model"), record(seed));
        cache.save([(&key, &vector)].into_iter()).unwrap();
        let path = folder.join(cache.seen.iter().next().unwrap());
        File::open(&path)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seed.into()))
            .unwrap();
        path
    }

    #[test]
    fn format_1_stays_readable_for_its_own_model() {
        let folder = tempfile::tempdir().unwrap();
        let content = [[7; 16].as_slice(), &[3, 0, 127, 255, 7]].concat();
        let name = format!("v1-{}-{}.vectors", short_digest("model"), short_digest(&content));
        fs::write(folder.path().join(name), content).unwrap();
        assert_eq!(read(folder.path(), "model"), [record(7)]);
        assert_eq!(read(folder.path(), "other"), []);
    }

    #[test]
    fn any_damage_costs_only_the_damaged_file() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (_, path) = (save(folder.path(), 1), save(folder.path(), 2));
        let whole = fs::read(&path).unwrap();
        for _ in 0..200 {
            let (mut content, at) = (whole.clone(), random.usize(..whole.len()));
            if random.bool() {
                content.truncate(at)
            } else {
                content[at] ^= random.u8(1..)
            }
            assert!(records(&content).count() <= 1);
            fs::write(&path, content).unwrap();
            assert_eq!(read(folder.path(), "model"), [record(1)]);
            assert!(!path.exists());
        }
    }

    #[test]
    fn pruning_keeps_what_was_used_last_and_spares_other_files() {
        let folder = tempfile::tempdir().unwrap();
        (1..=4).for_each(|seed| drop(save(folder.path(), seed)));
        fs::write(folder.path().join("notes.txt"), "mine").unwrap();
        let mut cache = Cache::new(folder.path(), "model");
        cache.read_new(|key, _| key == record(1).0);
        cache.prune(3, MAX_BYTES);
        assert_eq!(read(folder.path(), "model"), [1, 4, 3].map(record));
        cache.prune(3, 30);
        assert_eq!(read(folder.path(), "model"), [record(1)]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
