//! The objects that make a kubelet read snippets.

use mcfgd_core::{
    base::{Diagnostic, Overlay, Planned},
    model::Action,
};

use super::bundle::{Bundle, Encoding, Item, name_part};
use crate::kubelet::{Distribution, ENABLE_DROP_IN, SNIPPET_FOLDER, Snippets, View};

/// How the drop-in's name starts. The first of these that systemd reads after the node's own `ExecStart=` is used.
const PREFIXES: [&str; 2] = ["90", "zzz"];

/// Repeats the node's own command with its variables unexpanded, so that the result suits every node of its kind.
pub fn enable(node: View, role: &str) -> Result<String, Diagnostic> {
    let unit = node.kubelet.unit();
    // Without what an earlier run printed, so that a new run picks up a new command of the OS.
    let mut own = Overlay::on(node.tree);
    for prefix in PREFIXES {
        let path = drop_in(unit, prefix, String::new()).path();
        let physical = node
            .tree
            .locate(&path)
            .map_err(|error| Diagnostic::error(format!("cannot read {path}: {error}")))?;
        own.set(physical, Planned::Absent);
    }
    let kubelet = node.kubelet.with_files(&own);
    if let Some(error) = kubelet.unknown() {
        return Err(error.help(format!(
            "with no node, name the kind of host with --host; behind a wrapper, add --config-dir={SNIPPET_FOLDER} yourself"
        )));
    }
    let folder = match (kubelet.distribution().snippets, kubelet.config_dir()) {
        // Other nodes of the pool may lack the flag.
        (
            Snippets::OnceEnabled {
                folder,
                on_some_nodes: true,
                ..
            },
            Some(own),
        ) if own.as_str() == folder => folder,
        (_, Some(own)) => return Err(nothing_to_enable(own.as_str())),
        (Snippets::Never { instead }, None) => {
            return Err(no_snippets(kubelet.distribution(), instead));
        }
        (Snippets::Always { folder } | Snippets::OnceEnabled { folder, .. }, None) => folder,
    };
    let line = kubelet
        .exec_start()
        .ok_or_else(|| Diagnostic::error(format!("{unit} has no ExecStart")))?;
    let is_read_later = |prefix: &&str| {
        line.file.name() == unit || *format!("{prefix}{ENABLE_DROP_IN}") > *line.file.name()
    };
    let prefix = PREFIXES.into_iter().find(is_read_later).ok_or_else(|| {
        Diagnostic::error(format!(
            "no drop-in of mcfgd's would be read after {}",
            line.file
        ))
        .help(format!(
            "add --config-dir={folder} to the ExecStart in that file"
        ))
    })?;
    objects(
        drop_in(unit, prefix, with_flag(&line.text, folder)),
        unit,
        role,
    )
}

/// With no node to look at: repeats the command that this kind of host ships with.
pub fn enable_for(distribution: &Distribution, role: &str) -> Result<String, Diagnostic> {
    let unit = distribution.unit_for(role);
    let [prefix, ..] = PREFIXES;
    match distribution.snippets {
        Snippets::OnceEnabled {
            folder, exec_start, ..
        } => objects(
            drop_in(unit, prefix, with_flag(exec_start, folder)),
            unit,
            role,
        ),
        Snippets::Always { folder } => Err(nothing_to_enable(folder)),
        Snippets::Never { instead } => Err(no_snippets(distribution, instead)),
    }
}

fn nothing_to_enable(folder: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "the kubelet's own command already reads snippets from {folder}"
    ))
    .help("there is nothing to enable; go on to `mcfgd kubelet set`")
}

pub fn no_snippets(distribution: &Distribution, instead: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{} gives its kubelet no snippet folder",
        distribution.name
    ))
    .help(instead)
}

fn with_flag(command: &str, folder: &str) -> String {
    format!("[Service]\nExecStart=\nExecStart={command} --config-dir={folder}\n")
}

fn drop_in(unit: &str, prefix: &str, text: String) -> Item {
    Item::DropIn {
        unit: unit.to_owned(),
        name: format!("{prefix}{ENABLE_DROP_IN}"),
        text,
    }
}

fn objects(drop_in: Item, unit: &str, role: &str) -> Result<String, Diagnostic> {
    let actions = vec![Action::DaemonReload, Action::Restart(unit.to_owned())];
    Bundle {
        name: format!("50-{}-kubelet-enable", name_part(role)),
        role,
        encoding: Encoding::DataUrl,
        items: vec![(drop_in, actions)],
    }
    .to_yaml()
}
