//! Reads the public data, whose folder `TOOLCRIB_DATA` names.

#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolcrib::view::cluster::{self, MAX_TOOLS};
use toolcrib::view::facts::{ServerFacts, ToolFacts};
use toolcrib::wire::json::Json;

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.into_iter().collect();
    assert!(!values.is_empty());
    values.iter().sum::<f64>() / values.len() as f64
}

#[derive(Default)]
pub struct Catalog {
    pub servers: Vec<ServerFacts>,
    /// In order of server.
    pub tools: Vec<ToolFacts>,
}

impl Catalog {
    pub fn read(folder: &str) -> Self {
        let mut catalog = Self::default();
        for (server, (name, list)) in files(folder).into_iter().enumerate() {
            for tool in list["tools"].as_array().unwrap() {
                let shown = format!("{name}__{}", tool["name"].as_str().unwrap());
                let definition = Json::parse(tool.to_string().into()).unwrap();
                catalog.tools.push(ToolFacts::new(server, &shown, definition.root()));
            }
            catalog.servers.push(ServerFacts { name, aliases: Vec::new() });
        }
        catalog
    }

    pub fn by_server(&self) -> impl Iterator<Item = (&ServerFacts, Vec<&ToolFacts>)> {
        let lists = self.tools.chunk_by(|a, b| a.server == b.server);
        lists.map(|tools| (&self.servers[tools[0].server], tools.iter().collect()))
    }

    /// The names and descriptions of each tool's automatic groups.
    pub fn context(&self) -> Vec<String> {
        let of_server = |(server, tools): (&ServerFacts, Vec<&ToolFacts>)| {
            let mut context =
                vec![format!("{} {}", server.name, cluster::describe(server, &tools)); tools.len()];
            if tools.len() > MAX_TOOLS {
                for group in cluster::split(server, &tools) {
                    for &tool in &group.tools {
                        context[tool] += &format!(" {}-{} {}", server.name, group.name, group.description);
                    }
                }
            }
            context
        };
        self.by_server().flat_map(of_server).collect()
    }
}

/// The JSON files of a folder, by name.
pub fn files(folder: &str) -> BTreeMap<String, Value> {
    let read = |path: &Path| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (name, serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
    };
    std::fs::read_dir(data(folder)).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

pub fn data(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("TOOLCRIB_DATA").expect("set TOOLCRIB_DATA to the data folder")).join(path)
}
