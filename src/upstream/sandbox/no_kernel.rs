//! Stands in for `kernel.rs` on systems without Landlock, where nothing is protected and so no rules are made.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use tokio::process::{Child, Command};

use super::limits::Level;

pub enum Rules {}

pub fn open(_: &Path) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}

impl Rules {
    pub fn new() -> io::Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn allow(&mut self, _: &File, _: bool, _: Level) -> io::Result<()> {
        match *self {}
    }

    pub fn spawn(self, _: &mut Command) -> io::Result<Child> {
        match self {}
    }
}
