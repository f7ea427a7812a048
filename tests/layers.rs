//! Imports run one way: no crate has a cycle among its modules, and no module imports from a layer
//! above its own.
//!
//! An import is a `use` item or any other path, also in a macro's arguments. It counts for the module
//! that defines the name, whatever re-exports lie between. Method calls name no module and are not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, Macro, UseTree, Visibility};

/// What a crate must obey, beside having no cycle. A name stands for a module and its descendants.
#[derive(Default)]
struct Rules {
    /// Lowest first. A module imports from none that is listed after it.
    layers: &'static [&'static str],
    /// The modules of the first list import nothing from the second, which may name `fastsgx_` crates' items.
    forbidden: &'static [(&'static [&'static str], &'static [&'static str])],
}

#[test]
fn the_trusted_crate_keeps_its_layers() {
    let rules = Rules {
        layers: &[
            "instance",
            "abi",
            "sgx",
            "report",
            "seal",
            "channel::protocol",
            "channel::transport",
            "channel::link",
            "channel::calls",
        ],
        forbidden: &[(&["channel::protocol"], &["fastsgx_common::Worker"])],
    };
    assert_none(Crate::read("fastsgx-trusted/src/lib.rs").violations(&rules));
}

#[test]
fn the_common_crate_keeps_its_layers() {
    let rules = Rules {
        layers: &[
            "tuning",
            "types",
            "sync",
            "raw",
            "memory",
            "layout",
            "allocator",
            "queue",
            "platform",
            "region",
            "wake",
            "domain",
            "worker",
            "call",
            "frame",
            "identity",
            "service",
            "sleeper",
            "host",
            "assembly",
        ],
        forbidden: &[
            (&["frame", "identity"], &["call"]),
            (&["service"], &["frame"]),
            (&["host"], &["service"]),
        ],
    };
    assert_none(Crate::read("fastsgx-common/src/lib.rs").violations(&rules));
}

#[test]
fn attestation_and_tls_have_no_cycle_and_keep_the_host_on_top() {
    let rules = Rules { layers: &["quote", "verifier", "host"], forbidden: &[] };
    assert_none(Crate::read("fastsgx-attest/src/lib.rs").violations(&rules));
    let rules =
        Rules { layers: &["batch", "certificate", "server", "calls", "host"], forbidden: &[] };
    assert_none(Crate::read("fastsgx-tls/src/lib.rs").violations(&rules));
}

#[test]
fn no_service_has_a_cycle_or_uses_a_hidden_module() {
    const HIDDEN: &[&str] = &[
        "fastsgx_common",
        "fastsgx_trusted::internal",
        "fastsgx_trusted::service::__private",
        "fastsgx_untrusted::internal",
        "fastsgx_untrusted::service::__private",
    ];
    let rules = Rules { layers: &[], forbidden: &[(&[""], HIDDEN)] };
    let mut roots = crate_roots(&Path::new(env!("CARGO_MANIFEST_DIR")).join("services"));
    roots.retain(|root| !root.ends_with("testing/src/lib.rs"));
    assert!(roots.len() >= 13, "some services were not found: {roots:#?}");
    let found = roots.iter().flat_map(|root| {
        let found = Crate::read(root).violations(&rules);
        found.into_iter().map(move |violation| format!("{}: {violation}", root.display()))
    });
    assert_none(found.collect());
}

#[test]
fn every_way_to_import_is_seen() {
    let check = |low: &str, rules: Rules| {
        let source = format!(
            "pub use high::inner::Top as Renamed; pub use fastsgx_x::Foreign;
             mod high {{ pub mod inner {{ pub struct Top(crate::low::Bottom); }} }}
             mod low {{ pub struct Bottom; {low} }}"
        );
        Crate::parse(&source, Path::new("")).violations(&rules)
    };
    let layers = || Rules { layers: &["low", "high"], forbidden: &[] };
    assert_none(check("#[cfg(test)] mod tests { use crate::Renamed; }", layers()));
    for low in [
        "use crate::high::inner::Top;",
        "use super::{high::{inner::*}};",
        "use crate::Renamed;",
        "fn f(_: super::Renamed) {}",
        "fn f() { use crate::high::inner::{self}; }",
        "fn f() { assert!(crate::high::inner::g()); }",
    ] {
        let expected = ["cycle: high -> low -> high", "low must not import high::inner"];
        assert_eq!(check(low, layers()), expected, "{low}");
    }
    let nested = "mod a { use super::Bottom; } fn f() { a::g() }";
    assert_eq!(check(nested, layers()), ["cycle: low::a -> low::self -> low::a"]);
    let rules = Rules { layers: &[], forbidden: &[(&["low"], &["fastsgx_x::Foreign"])] };
    assert_eq!(check("use crate::Foreign;", rules), ["low must not import fastsgx_x::Foreign"]);
    let rules = Rules { layers: &["low", "missing"], forbidden: &[] };
    assert_eq!(check("", rules), ["no module is named missing"]);
}

#[track_caller]
fn assert_none(violations: Vec<String>) {
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

/// Finds each `lib.rs` and `main.rs` that lies in a `src` folder below `folder`.
fn crate_roots(folder: &Path) -> Vec<PathBuf> {
    let mut roots = vec![folder.join("src/lib.rs"), folder.join("src/main.rs")];
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("target") {
            roots.extend(folder.ends_with("src/bin").then(|| path.join("main.rs")));
            roots.extend(crate_roots(&path));
        }
    }
    roots.retain(|root| root.exists());
    roots
}

type Segments = Vec<String>;

#[derive(Default)]
struct Crate {
    /// Each module, with the names that its `use` items bind.
    modules: BTreeMap<Segments, BTreeMap<String, Segments>>,
    /// Each path as it is written, after the module that has it.
    paths: BTreeSet<(Segments, Segments)>,
    /// The module that is being read, and the folder of the crate's root.
    current: Segments,
    folder: PathBuf,
}

impl Crate {
    fn read(root: impl AsRef<Path>) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
        Crate::parse(&fs::read_to_string(&root).unwrap(), root.parent().unwrap())
    }

    fn parse(source: &str, folder: &Path) -> Self {
        let mut parsed = Crate { folder: folder.into(), ..Crate::default() };
        parsed.modules.entry(Vec::new()).or_default();
        parsed.visit_file(&syn::parse_file(source).unwrap());
        parsed
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                let add = |tree| self.add_use(path.clone(), tree, is_reexport);
                return group.items.iter().for_each(add);
            }
            UseTree::Glob(_) => return self.add_path([path, vec!["*".into()]].concat()),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        let alias = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.modules.get_mut(&self.current).unwrap().insert(alias, path.clone());
        if !is_reexport {
            self.add_path(path);
        }
    }

    fn add_path(&mut self, path: Segments) {
        self.paths.insert((self.current.clone(), path));
    }

    /// Returns the module that defines what `path` names in `module`, or else the path in another crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Result<Segments, Segments> {
        let mut at = module.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match (name.as_str(), self.modules[&at].get(name)) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                // A lone name may be a variable's.
                _ if path.len() > 1 && self.modules.contains_key(&child) => at = child,
                (_, Some(bound)) if bound[0] != *name => {
                    return self.resolve(&at, &[bound, &path[index + 1..]].concat());
                }
                _ if index == 0 => return Err(path.into()),
                _ => break,
            }
        }
        Ok(at)
    }

    fn violations(&self, rules: &Rules) -> Vec<String> {
        let within = |path: &str, names: &[&str]| {
            let path = format!("{path}::");
            names.iter().any(|name| name.is_empty() || path.starts_with(&format!("{name}::")))
        };
        let mut forbidden = rules.forbidden.to_vec();
        forbidden.extend((1..rules.layers.len()).map(|index| rules.layers.split_at(index)));
        let named = forbidden.iter().flat_map(|&(low, high)| [low, high].concat());
        let mut found: BTreeSet<_> = named
            .filter(|name| !name.starts_with("fastsgx_"))
            .filter(|name| !self.modules.keys().any(|module| module.join("::") == *name))
            .map(|name| format!("no module is named {name}"))
            .collect();

        let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, path) in &self.paths {
            let target = self.resolve(from, path);
            let (Ok(to) | Err(to)) = &target;
            if target.is_err() && !to[0].starts_with("fastsgx_") {
                continue;
            }
            let (importer, imported) = (from.join("::"), to.join("::"));
            if forbidden.iter().any(|(low, high)| within(&importer, low) && within(&imported, high))
            {
                found.insert(format!("{importer} must not import {imported}"));
            }
            if target.is_ok() && from != to {
                // The edge joins the two children of the modules' nearest common ancestor, so a cycle
                // among folders is found too. The ancestor's own items are its child `self`.
                let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
                let [from, to] = [from, to]
                    .map(|path| [path, &["self".into()][..]].concat()[..=shared].join("::"));
                graph.entry(from).or_default().insert(to);
            }
        }
        let mut seen = BTreeSet::new();
        graph.keys().for_each(|node| find_cycles(&graph, &[node], &mut seen, &mut found));
        found.into_iter().collect()
    }
}

/// Searches depth first from the last node of `trail`.
fn find_cycles<'a>(
    graph: &'a BTreeMap<String, BTreeSet<String>>,
    trail: &[&'a str],
    seen: &mut BTreeSet<&'a str>,
    found: &mut BTreeSet<String>,
) {
    let (&node, before) = trail.split_last().unwrap();
    if let Some(start) = before.iter().position(|&earlier| earlier == node) {
        found.insert(format!("cycle: {}", trail[start..].join(" -> ")));
    } else if seen.insert(node) {
        for next in graph.get(node).into_iter().flatten() {
            find_cycles(graph, &[trail, &[next]].concat(), seen, found);
        }
    }
}

impl Visit<'_> for Crate {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        let mut lists =
            item.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
        if lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test") {
            return;
        }
        self.current.push(item.ident.to_string());
        self.modules.entry(self.current.clone()).or_default();
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else {
            let path = self.folder.join(self.current.join("/"));
            let source = fs::read_to_string(path.with_extension("rs"))
                .or_else(|_| fs::read_to_string(path.join("mod.rs")))
                .unwrap_or_else(|error| panic!("cannot read the module {path:?}: {error}"));
            self.visit_file(&syn::parse_file(&source).unwrap());
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
        for word in words.filter(|word| word.contains("::")) {
            self.add_path(word.split("::").map(String::from).collect());
        }
        visit::visit_macro(self, call);
    }

    /// `pub(super)` holds a path, but imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
