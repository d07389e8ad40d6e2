//! The shape of the source: imports run one way, and only a few folders know that MCP has two eras.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

type ModulePath = Vec<String>;

/// What one file of `src` names, outside its unit tests.
#[derive(Default)]
struct Module {
    /// What each imported name stands for, as it is written.
    imports: BTreeMap<String, ModulePath>,
    paths: Vec<ModulePath>,
    identifiers: BTreeSet<String>,
}

struct Crate(BTreeMap<ModulePath, Module>);

#[test]
fn siblings_in_the_gateway_and_the_upstreams_import_one_way() {
    let source = Crate::read();
    let folders =
        source.0.keys().filter(|path| path.first().is_some_and(|top| top == "gateway" || top == "upstream"));
    let circles: Vec<String> = folders.filter_map(|folder| source.circle_in(folder)).collect();
    assert!(circles.is_empty(), "these import each other in a circle:\n{}", circles.join("\n"));
}

#[test]
fn the_top_folders_import_one_way() {
    assert_eq!(Crate::read().circle_in(&[]), None);
}

#[test]
fn only_the_adapters_the_bridge_and_the_mcp_backend_know_of_eras() {
    // `wire` has the words of the protocol, `config` lets an operator name a revision, and `cli` is a client and a demo server.
    let knowing = ["gateway::clients", "gateway::bridge", "upstream::mcp", "wire", "config", "cli"];
    let is_about_eras = |name: &&String| {
        ["modern", "legacy", "revision"].iter().any(|word| name.to_lowercase().contains(word))
    };
    let source = Crate::read();
    let others = source.0.iter().map(|(path, module)| (path.join("::"), module));
    let found: Vec<String> = others
        .filter(|(path, _)| !knowing.iter().any(|folder| path.starts_with(folder)))
        .filter_map(|(path, module)| {
            Some(format!("{path}: {}", module.identifiers.iter().find(is_about_eras)?))
        })
        .collect();
    assert!(found.is_empty(), "these know of eras:\n{}", found.join("\n"));
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let source = Crate::parse([
        ("top", "mod a; mod b; pub use a::A;"),
        ("top::a", "use super::b::B; pub struct A;"),
        ("top::b", "pub struct B(crate::top::A);"),
    ]);
    assert_eq!(source.circle_in(&["top".to_owned()]).as_deref(), Some("in top: a -> b -> a"));
}

impl Crate {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let files = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        Self::parse(files.filter(|file| file.extension().is_some_and(|end| end == "rs")).filter_map(|file| {
            let path = file.strip_prefix(&root).unwrap().with_extension("");
            let names: Vec<&str> = path.iter().map(|name| name.to_str().unwrap()).collect();
            let names: Vec<&str> = names.into_iter().filter(|name| !matches!(*name, "mod" | "lib")).collect();
            (!names.contains(&"tests")).then(|| (names.join("::"), std::fs::read_to_string(&file).unwrap()))
        }))
    }

    fn parse(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let modules = files.into_iter().map(|(path, text)| {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(text.as_ref()).unwrap());
            (path.as_ref().split_terminator("::").map(str::to_owned).collect(), module)
        });
        Self(modules.collect())
    }

    /// The file that defines what `path` means in the file `from`. It follows re-exports.
    fn resolve(&self, from: &[String], path: &[String]) -> ModulePath {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let child = [from, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.0.get(from).and_then(|module| module.imports.get(first))) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(from, rest),
            ("super", _) => self.resolve(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(import)) if import[0] != *first => self.resolve(from, &[import, rest].concat()),
            _ => from.to_vec(),
        }
    }

    /// A circle among the files and folders directly in `folder`. Its own `mod.rs` is one of them.
    fn circle_in(&self, folder: &[String]) -> Option<String> {
        let sibling = |path: &[String]| {
            Some(path.strip_prefix(folder)?.first().map_or("mod.rs", String::as_str).to_owned())
        };
        let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
        for (path, module) in &self.0 {
            let Some(from) = sibling(path) else { continue };
            let targets = module.paths.iter().filter_map(|named| sibling(&self.resolve(path, named)));
            edges.entry(from.clone()).or_default().extend(targets.filter(|to| *to != from));
        }
        // What imports nothing that is left is in no circle. All that remains leads into one.
        while let Some(leaf) = edges.iter().find(|(_, to)| to.iter().all(|to| !edges.contains_key(to))) {
            edges.remove(&leaf.0.clone());
        }
        let mut walk = vec![edges.keys().next()?.as_str()];
        loop {
            let next = edges[*walk.last()?].iter().find(|to| edges.contains_key(*to))?;
            if let Some(start) = walk.iter().position(|name| name == next) {
                return Some(format!("in {}: {} -> {next}", folder.join("::"), walk[start..].join(" -> ")));
            }
            walk.push(next);
        }
    }
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (path, alias) = match tree {
            syn::UseTree::Path(path) => return self.import(&with(&path.ident), &path.tree),
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree));
            }
            syn::UseTree::Glob(_) => return self.paths.push(prefix.to_vec()),
            syn::UseTree::Name(name) if name.ident == "self" => {
                (prefix.to_vec(), prefix[prefix.len() - 1].clone())
            }
            syn::UseTree::Name(name) => (with(&name.ident), name.ident.to_string()),
            syn::UseTree::Rename(rename) => (with(&rename.ident), rename.rename.to_string()),
        };
        self.imports.insert(alias, path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    /// `pub(super)` is no import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_ident(&mut self, name: &syn::Ident) {
        self.identifiers.insert(name.to_string());
    }
}
