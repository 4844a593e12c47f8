//! Checks snippets where there is no node to ask.

use std::collections::BTreeSet;

use super::{
    checker::Checker,
    distribution::{SNIPPET_FOLDER, UNIT, VARIABLE_FILES},
    document::Document,
    flags::{self, Flag},
    ineffective,
    layers::{Base, Layers},
    owners::{Managed, Owners},
    relative::{self, NodeSize},
    releases,
    rules::Rules,
    script,
    version::Version,
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Place, Tree},
    yaml::Repeats,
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
    let mut layers = Layers::of_snippets(files, &Vec::from_iter(folders.iter().cloned()));
    let snippets = layers
        .snippets()
        .iter()
        .map(|snippet| &snippet.physical)
        .collect();
    for folder in &folders {
        found.extend(ineffective::misnamed_files(owners, folder, &snippets));
    }
    if let Some((name, bytes)) = base {
        let base = Document::new(
            name,
            HostPath::clean(name),
            Ok(bytes.to_vec().into()),
            Repeats::Anywhere,
        );
        found.extend(base.load_errors.clone());
        layers.base = Base::File(Box::new(base));
    } else if layers.snippets().is_empty() {
        return;
    }
    // A link may lead to a file that only the node has.
    if let Some(snippets) = &mut layers.snippets {
        snippets.retain(|snippet| managed.contains_key(&snippet.physical));
    }

    // The rules across keys pass over `auto` and percentages. For the rest, any amount in their place will do.
    let mut sized = layers.snippets().to_vec();
    for snippet in &mut sized {
        relative::resolve_settings(&mut snippet.settings, NodeSize::EXAMPLE);
    }

    let check = |release| {
        let config = layers.merge(release);
        let mut all = Vec::from_iter(
            sized
                .iter()
                .flat_map(|snippet| checker.snippet(snippet, release)),
        );
        all.extend(ineffective::hidden_keys(owners, &layers, &config));
        for problem in relative::check_shares(&config) {
            all.push(owners.locate(&layers, &problem.keys, problem.diagnostic()));
        }
        if base.is_some() {
            let problems = checker.merged(&layers, &config, None);
            all.extend(
                problems
                    .iter()
                    .map(|problem| owners.locate(&layers, &problem.keys, problem.diagnostic())),
            );
        } else {
            all.extend(checker.without_base(&layers, &config));
        }
        all
    };
    found.extend(match version {
        Some(version) => check(version.release),
        None => releases::on_all(check),
    });
}

/// The folders in which the `files` of a rendering may be snippets.
pub fn snippet_folders(files: &dyn Tree) -> BTreeSet<HostPath> {
    let mut folders = BTreeSet::from([HostPath::clean(SNIPPET_FOLDER)]);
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
        flags.extend(script::flags_in([(
            script::logical_lines(&content).as_str(),
            &file,
        )]));
    }
    flags
}
