//! No files of a crate import each other in a circle, unless one of them says why.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path within its crate.
type Module = Vec<String>;

fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = [parent.clone(), vec![name.clone()]].concat();
        if path.is_dir() {
            read_modules(&path, &child, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let is_root = ["mod", "lib", "main"].contains(&name.as_str());
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
            modules.insert(if is_root { parent.clone() } else { child }, code);
        }
    }
}

/// Every path that a `use` tree names.
fn expand(tree: &str) -> Vec<Vec<String>> {
    let words =
        |path: &str| path.split("::").filter_map(|part| part.split_whitespace().next()).map(String::from).collect();
    let Some((prefix, group)) = tree.split_once('{') else { return vec![words(tree)] };
    let mut depth = 0;
    let branches = group.trim_end().strip_suffix('}').unwrap().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    branches
        .filter(|branch| !branch.trim().is_empty())
        .flat_map(expand)
        .map(|rest| [words(prefix), rest].concat())
        .collect()
}

/// The paths of a module's `use` items that stay within the crate, made absolute.
fn imports(module: &Module, modules: &BTreeMap<Module, String>) -> Vec<Module> {
    let items = modules[module].split(';').filter_map(|item| {
        let start = ["\nuse ", "\npub use ", "\npub(crate) use "].iter().find_map(|word| item.rsplit_once(word))?;
        Some(start.1)
    });
    let absolute = |path: Vec<String>| {
        let mut base = module.clone();
        for part in &path {
            match part.as_str() {
                "crate" => base.clear(),
                "super" => drop(base.pop()),
                "self" => {}
                _ => base.push(part.clone()),
            }
        }
        let is_child = modules.contains_key(&[module.clone(), vec![path[0].clone()]].concat());
        (is_child || ["crate", "super", "self"].contains(&path[0].as_str())).then_some(base)
    };
    items.flat_map(expand).filter_map(absolute).collect()
}

/// The module that defines what `path` names, following what a parent passes on from its children.
fn definer(path: &Module, modules: &BTreeMap<Module, String>) -> Module {
    let length = (0..=path.len()).rev().find(|&length| modules.contains_key(&path[..length])).unwrap();
    let (module, Some(name)) = (path[..length].to_vec(), path.get(length)) else { return path.clone() };
    let defines = |module: &Module| {
        let kinds = ["struct", "enum", "trait", "type", "fn", "const", "static"];
        let declared = |kind: &&str| {
            modules[module]
                .split(&format!(" {kind} {name}"))
                .skip(1)
                .any(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        kinds.iter().any(declared)
    };
    for import in imports(&module, modules) {
        match import.last() {
            Some(last) if last == name && import != *path => return definer(&import, modules),
            Some(last) if last == "*" && defines(&definer(&import, modules)) => return definer(&import, modules),
            _ => {}
        }
    }
    module
}

#[test]
fn no_files_import_each_other_in_a_circle_without_a_stated_reason() {
    let mut circles = Vec::new();
    let mut edges = 0;
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("host")).unwrap() {
        let folder = folder.unwrap().path();
        let mut modules = BTreeMap::new();
        read_modules(&folder.join("src"), &Module::new(), &mut modules);
        let gives_reason =
            |module: &Module| modules[module].lines().any(|line| line.starts_with("//!") && line.contains("circle"));
        let uses = |module: &Module| -> BTreeSet<Module> {
            let used = imports(module, &modules).into_iter().map(|path| definer(&path, &modules));
            used.filter(|used| used != module && !gives_reason(module)).collect()
        };
        let mut graph: BTreeMap<_, _> = modules.keys().map(|module| (module.clone(), uses(module))).collect();
        edges += graph.values().map(BTreeSet::len).sum::<usize>();
        // What is left after taking away the modules at either end of a chain, again and again, lies on a circle.
        while let Some(end) = graph
            .keys()
            .find(|&module| graph[module].is_empty() || graph.values().all(|used| !used.contains(module)))
            .cloned()
        {
            graph.remove(&end);
            graph.values_mut().for_each(|used| _ = used.remove(&end));
        }
        let names =
            |used: &BTreeSet<Module>| used.iter().map(|module| module.join("::")).collect::<Vec<_>>().join(", ");
        circles.extend(graph.iter().map(|(module, used)| {
            format!("{}: {} uses {}", folder.file_name().unwrap().display(), module.join("::"), names(used))
        }));
    }
    assert!(edges > 500, "only {edges} imports were found");
    assert!(circles.is_empty(), "\n{}", circles.join("\n"));
}
