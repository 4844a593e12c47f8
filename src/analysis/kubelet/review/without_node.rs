//! Checks snippets where there is no node to ask.

use std::{collections::BTreeSet, slice};

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Place, Tree},
    yaml::Repeats,
};

use super::{
    ineffective,
    key_rules::Rules,
    owners::{Managed, Owners},
};
use crate::kubelet::{
    config::{
        document::Document,
        merge::{Base, Layers},
        node_size::{self, NodeSize},
    },
    discovery::{
        distribution::{self, UNIT, VARIABLE_FILES},
        script_flags,
        version::Version,
    },
    schema::flags::{self, Flag},
    startup::{any_release, run::Checker},
};

/// `files` holds only the rendering's own files. `base` is the name and the contents of a base configuration.
pub fn validate(
    files: &dyn Tree,
    managed: &Managed,
    base: Option<(&str, &[u8])>,
    version: Option<Version>,
    rules: &Rules,
    found: &mut Diagnostics,
) {
    let owners = Owners {
        tree: files,
        managed,
    };
    let checker = Checker { owners, rules };
    let folders = snippet_folders(files);
    for flag in flags_in_drop_ins(files) {
        let setting = flags::with_fields()
            .into_iter()
            .find(|(_, field)| field.flag == flag.name);
        if let Some(key) = setting.and_then(|(key, _)| rules.protects(&key)) {
            let warning = Diagnostic::warning(format!(
                "`{key}` is managed by the platform, so a node refuses --{} unless it has that value already",
                flag.name
            ));
            found.push(
                owners.blame(
                    &flag.file,
                    warning
                        .at(&Place::whole(flag.file.as_str()))
                        .help("remove the flag"),
                ),
            );
        }
    }
    let base = base.map(|(name, bytes)| {
        Document::new(
            name,
            HostPath::clean(name),
            Ok(bytes.to_vec().into()),
            Repeats::Anywhere,
        )
    });
    found.extend(base.iter().flat_map(|base| base.load_errors.clone()));
    // A kubelet reads one folder, so snippets in different folders never meet.
    let mut all = Vec::from_iter(
        folders
            .iter()
            .map(|folder| Layers::of_snippets(files, slice::from_ref(folder))),
    );
    let snippets = all
        .iter()
        .flat_map(Layers::snippets)
        .map(|snippet| &snippet.physical)
        .collect();
    for folder in &folders {
        found.extend(ineffective::misnamed_files(owners, folder, &snippets));
    }
    all.retain(|layers| !layers.snippets().is_empty());
    if all.is_empty() && base.is_some() {
        all.push(Layers::of_snippets(files, &[]));
    }
    for mut layers in all {
        if let Some(base) = &base {
            layers.base = Base::File(Box::new(base.clone()));
        }
        // A link may lead to a file that only the node has.
        if let Some(snippets) = &mut layers.snippets {
            snippets.retain(|snippet| managed.contains_key(&snippet.physical));
        }
        found.extend(check_folder(checker, &layers, version));
    }
}

fn check_folder(checker: Checker, layers: &Layers, version: Option<Version>) -> Vec<Diagnostic> {
    let owners = checker.owners;
    // The rules across keys pass over `auto` and percentages. For the rest, any amount in their place will do.
    let mut sized = layers.snippets().to_vec();
    for snippet in &mut sized {
        node_size::resolve_settings(&mut snippet.settings, NodeSize::EXAMPLE);
    }

    let check = |release| {
        let config = layers.merge(release);
        let mut all = Vec::from_iter(
            sized
                .iter()
                .flat_map(|snippet| checker.snippet(snippet, release)),
        );
        all.extend(ineffective::hidden_keys(owners, layers, &config));
        for problem in node_size::check_shares(&config) {
            all.push(owners.locate(layers, &problem.keys, problem.diagnostic()));
        }
        if layers.base_file().is_some() {
            let problems = checker.merged(layers, &config, None);
            all.extend(
                problems
                    .iter()
                    .map(|problem| owners.locate(layers, &problem.keys, problem.diagnostic())),
            );
        } else {
            all.extend(checker.without_base(layers, &config));
        }
        all
    };
    match version {
        Some(version) => check(version.release),
        None => any_release::on_all(check),
    }
}

/// The folders in which the `files` of a rendering may be snippets.
pub fn snippet_folders(files: &dyn Tree) -> BTreeSet<HostPath> {
    let mut folders = BTreeSet::from_iter(distribution::snippet_folders().map(HostPath::clean));
    for flag in flags_in_drop_ins(files) {
        if flag.name == "config-dir" && flag.value.starts_with('/') {
            folders.insert(HostPath::clean(&flag.value));
        }
    }
    folders
}

/// The flags written out in the kubelet's drop-ins and usual environment files. There is no unit to expand them in,
/// so it may find one that a later line discards.
fn flags_in_drop_ins(tree: &dyn Tree) -> Vec<Flag> {
    let folder = HostPath::clean("/etc/systemd/system").join(&format!("{UNIT}.d"));
    let drop_ins = tree
        .list(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|name| folder.join(&name));
    let mut flags = Vec::new();
    for file in drop_ins.chain(VARIABLE_FILES.map(HostPath::clean)) {
        let Ok(Some(content)) = tree.read(&file) else {
            continue;
        };
        flags.extend(script_flags::flags_in([(
            script_flags::logical_lines(&content).as_str(),
            &file,
        )]));
    }
    flags
}
