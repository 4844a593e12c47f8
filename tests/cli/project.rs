//! The manual, the examples and the code's layout say what is so.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{BINARY, Host};

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_below(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let pages = files_below(&source("docs"))
        .into_iter()
        .chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(source));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_readmes_first_command_works() {
    let readme = fs::read_to_string(source("README.md")).unwrap();
    let command = blocks(&readme, "sh")
        .next()
        .unwrap()
        .replace("cargo run -q --", BINARY);
    let scratch = tempfile::tempdir().unwrap();
    let output = Command::new("sh")
        .args(["-c", &command])
        .env("TMPDIR", scratch.path())
        .current_dir(source(""))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success()
            && report.contains("create /etc/motd")
            && report.contains("Applied"),
        "{output:?}"
    );
}

/// The one example that needs a Secret leaves it to its reader to make it.
const PULL_SECRET: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: pull-secret}
stringData: {.dockerconfigjson: '{"auths": {"example.org": {"auth": "YTpi"}}}'}
"#;

#[test]
fn every_example_and_every_manifest_in_the_manual_applies() {
    let mut manifests: Vec<_> = files_below(&source("examples"))
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    for (_, text) in pages() {
        manifests.extend(
            blocks(&text, "yaml")
                .filter(|block| block.starts_with("apiVersion: machine"))
                .map(str::to_owned),
        );
    }
    assert!(manifests.len() >= 8);
    for manifest in manifests {
        let host = Host::new();
        host.write("/etc/passwd", "core:x:1000:1000::/home/core:/bin/sh\n");
        host.write("/etc/mcfgd/manifests/secret.yaml", PULL_SECRET);
        host.pipe("validate -", &manifest).exits(0);
        host.apply(&manifest).exits(0);
    }
}

#[test]
fn every_command_and_flag_in_the_manual_exists() {
    let help = |words: &[&str]| {
        Command::new(BINARY)
            .args(words)
            .arg("--help")
            .output()
            .unwrap()
    };
    let mut seen = 0;
    for (page, text) in pages() {
        let inline = text
            .split("```")
            .step_by(2)
            .flat_map(|prose| prose.split('`').skip(1).step_by(2));
        let shown = blocks(&text, "sh")
            .chain(blocks(&text, "console"))
            .flat_map(str::lines)
            .flat_map(|line| line.split('|'));
        for command in inline.chain(shown).filter_map(|command| {
            command
                .trim_start_matches(['$', ' '])
                .strip_prefix("mcfgd ")
        }) {
            let words: Vec<_> = command.split_whitespace().collect();
            let depth = if matches!(words[0], "kubelet" | "cluster") {
                2.min(words.len())
            } else {
                1
            };
            let output = help(&words[..depth]);
            let known = |flag: &&str| {
                String::from_utf8_lossy(&output.stdout).contains(flag.split('=').next().unwrap())
            };
            let mut flags = words.iter().copied().filter(|word| word.starts_with("--"));
            assert!(
                output.status.success() && flags.all(|flag| known(&flag)),
                "{}: mcfgd {command}",
                page.display()
            );
            seen += 1;
        }
    }
    assert!(seen > 30);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_anchor = |text: String| {
                text.to_lowercase()
                    .replace(' ', "-")
                    .contains(&format!("#-{anchor}\n"))
            };
            assert!(
                target.exists()
                    && (anchor.is_empty() || has_anchor(fs::read_to_string(&target).unwrap())),
                "{page:?}: {link}"
            );
        }
    }
}

/// The siblings that a file uses, also through the names that its folder's mod.rs exports again.
fn sibling_imports(file: &Path, code: &str) -> BTreeSet<String> {
    let words = |text: &str| {
        Vec::from_iter(
            text.split(|c: char| !c.is_alphanumeric() && c != '_')
                .map(str::to_owned),
        )
    };
    let folder = file.parent().unwrap();
    let is_sibling =
        |name: &str| folder.join(format!("{name}.rs")).exists() || folder.join(name).is_dir();
    let index = ["mod.rs", "lib.rs"]
        .map(|name| fs::read_to_string(folder.join(name)).unwrap_or_default())
        .concat();
    let mut homes = BTreeMap::new();
    for statement in index
        .split("use ")
        .skip(1)
        .map(|rest| rest.split(';').next().unwrap())
    {
        let mut home = None;
        for word in words(statement) {
            match &home {
                _ if is_sibling(&word) && statement.contains(&format!("{word}::")) => {
                    home = Some(word)
                }
                Some(home) => drop(homes.insert(word, home.clone())),
                None => {}
            }
        }
    }
    let mut imports = BTreeSet::new();
    for statement in code
        .split("\nuse super::")
        .skip(1)
        .map(|rest| rest.split(';').next().unwrap())
    {
        // Only the outermost names: the others are items of those.
        let mut depth = 0;
        for item in statement.split_inclusive([',', '{', '}']) {
            if let Some(name) = words(item.trim())
                .first()
                .filter(|name| depth <= 1 && !name.is_empty())
            {
                imports.extend(if is_sibling(name) {
                    Some(name.clone())
                } else {
                    homes.get(name).cloned()
                });
            }
            let opens = if item.trim() == "{" { 1 } else { 2 };
            depth += if item.ends_with('{') {
                opens
            } else {
                -2 * i32::from(item.ends_with('}'))
            };
        }
    }
    imports
}

#[test]
fn no_files_of_one_module_import_each_other_in_a_circle() {
    for module in [
        "cli",
        "cli/print",
        "analysis/kubelet/config",
        "analysis/kubelet/discovery",
        "core/manifest",
        "core/unit",
        "engine",
        "node/live",
        "engine/store",
    ] {
        let mut imports = BTreeMap::new();
        for file in fs::read_dir(source("src").join(module))
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
            if file.is_file() && !["mod", "lib", "Cargo"].contains(&name.as_str()) {
                imports.insert(
                    name,
                    sibling_imports(&file, &fs::read_to_string(&file).unwrap()),
                );
            }
        }
        assert!(imports.values().any(|used| !used.is_empty()), "{module}");
        // What is left once the files that need no other are taken away, again and again, is part of a circle.
        loop {
            let left = BTreeSet::from_iter(imports.keys().cloned());
            imports.retain(|_, used| !used.is_disjoint(&left));
            if imports.len() == left.len() {
                break;
            }
        }
        assert!(imports.is_empty(), "{module}: {imports:?}");
    }
}
