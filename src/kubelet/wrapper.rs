//! The flags that a kubelet is likely to get behind a script, going by the texts that mcfgd can read: the
//! `ExecStart=`, the unit's variables, and the scripts that mcfgd itself writes.
//!
//! That is too little to predict a configuration from, but enough to see a change of a protected key.

use std::collections::BTreeSet;

use super::{
    Facts, Kubelet, UNIT,
    config::Layers,
    flags::{self, Flag},
    inspect::{self, BASE_FILE, VARIABLE_FILES},
    judge::Managed,
    review::View,
    version::Release,
};
use crate::{
    base::{Content, HostPath, Tree},
    unit,
};

/// Whether the kubelet's binary is a script, as far as that is known without reading a file of the node's.
pub fn is_script(view: View, managed: &Managed, facts: &Facts) -> bool {
    let own = view
        .kubelet
        .binary()
        .and_then(|binary| managed_text(view.tree, managed, binary));
    own.map_or(facts.is_script, |content| content.starts_with(b"#!"))
}

/// For each of the views stock, before and after, the layers that are likely where the real ones are not sure.
pub fn guess(
    managed: &Managed,
    views: [View; 3],
    facts: &Facts,
    release: Release,
) -> [Option<Layers>; 3] {
    let is_wrapped = |view: View| {
        let Kubelet {
            command, wrapper, ..
        } = view.kubelet;
        view.kubelet.exec_start().is_some()
            && (command.is_err() || wrapper.is_some() || is_script(view, managed, facts))
    };
    let [stock, before, after] = views;
    let wrapped = views.map(is_wrapped);
    if wrapped == [false; 3] {
        return [None, None, None];
    }
    let own = own_flags(stock, managed, wrapped[0]);
    let own_layers = layers(stock.tree, &own);
    let own_config = own_layers.merge(release);
    let restates = |flag: &Flag| match flags::overrides(std::slice::from_ref(flag)).first() {
        Some(set) => set.key.get(&own_config.values) == Some(&set.value),
        None => own
            .iter()
            .any(|other| (&other.name, &other.value) == (&flag.name, &flag.value)),
    };
    let changed = |view: View| {
        let mut flags = changed_flags(view, managed, &own, stock.kubelet);
        // A script may give a flag in several branches. The one that changes something must have the last word.
        let is_list = |flag: &Flag| {
            flags::overrides(std::slice::from_ref(flag))
                .iter()
                .any(|set| set.value.is_array())
        };
        flags.sort_by_cached_key(|flag| is_list(flag) || !restates(flag));
        layers(view.tree, &flags)
    };
    [
        wrapped[0].then_some(own_layers),
        wrapped[1].then(|| changed(before)),
        wrapped[2].then(|| changed(after)),
    ]
}

/// What the node gives without mcfgd's files. Where that names no base file, it is taken to be kubeadm's.
fn own_flags(stock: View, managed: &Managed, is_wrapped: bool) -> Vec<Flag> {
    let mut flags = given(stock.kubelet);
    if is_wrapped {
        let is_known = stock.kubelet.command.is_ok();
        flags.extend(in_texts(stock, managed, |file| {
            !is_known || is_managed(stock.tree, managed, file)
        }));
        if !is_known && !flags.iter().any(|flag| flag.name == "config") {
            flags.push(Flag {
                name: "config".into(),
                value: BASE_FILE.into(),
                file: HostPath::root(),
            });
        }
    }
    flags
}

/// What mcfgd's files give, and those of the node's `own` flags that a script is taken to pass on.
fn changed_flags(view: View, managed: &Managed, own: &[Flag], stock: &Kubelet) -> Vec<Flag> {
    let mut flags = given(view.kubelet);
    flags.extend(in_texts(view, managed, |file| {
        is_managed(view.tree, managed, file)
    }));
    if view.kubelet.command.is_ok() {
        return flags;
    }
    let named = BTreeSet::from_iter(flags.iter().map(|flag| flag.name.clone()));
    // A new command that names the base file is taken to spell out the rest too.
    let [own_line, line] =
        [stock, view.kubelet].map(|kubelet| kubelet.exec_start().map(|line| &line.file));
    let replaced = own_line.filter(|_| own_line != line && named.contains("config"));
    let is_lost =
        |flag: &Flag| Some(&flag.file) == replaced || is_managed(view.tree, managed, &flag.file);
    flags.extend(
        own.iter()
            .filter(|flag| !named.contains(&flag.name) && !is_lost(flag))
            .cloned(),
    );
    flags
}

/// The flags in the `ExecStart=`.
fn given(kubelet: &Kubelet) -> Vec<Flag> {
    match &kubelet.command {
        Ok(command) => command.flags.clone(),
        Err(_) => flags::in_texts(kubelet.command_texts()),
    }
}

/// The flags in the variables of the files that `counts`, and in the scripts whose paths mcfgd manages.
fn in_texts(view: View, managed: &Managed, counts: impl Fn(&HostPath) -> bool) -> Vec<Flag> {
    let View { tree, kubelet } = view;
    // A unit that cannot be read is reported as the reason why the command line is not known.
    let mut files = BTreeSet::from_iter(unit::inputs(tree, UNIT).unwrap_or_default());
    files.extend(VARIABLE_FILES.map(HostPath::clean));
    let variables = files.into_iter().filter(counts).filter_map(|file| {
        let text = flags::logical_lines(&tree.read(&file).ok()??);
        Some((
            Vec::from_iter(
                text.lines()
                    .filter(|line| !line.trim_start().starts_with("Exec")),
            )
            .join("\n"),
            file,
        ))
    });
    let mut texts = Vec::from_iter(variables);
    for script in kubelet.programs(tree) {
        texts.extend(
            managed_text(tree, managed, &script)
                .map(|content| (flags::logical_lines(&content), script)),
        );
    }
    texts
        .iter()
        .flat_map(|(text, file)| flags::in_texts([(text.as_str(), file)]))
        .collect()
}

fn is_managed(tree: &dyn Tree, managed: &Managed, path: &HostPath) -> bool {
    [tree.locate(path), tree.resolve(path)]
        .into_iter()
        .flatten()
        .any(|path| managed.contains_key(&path))
}

/// The file that `path` leads to, if mcfgd manages it and it is no binary. The node's own may be huge.
fn managed_text(tree: &dyn Tree, managed: &Managed, path: &HostPath) -> Option<Content> {
    let physical = tree
        .resolve(path)
        .ok()
        .filter(|physical| managed.contains_key(physical))?;
    tree.read(&physical)
        .ok()?
        .filter(|content| !content.starts_with(b"\x7fELF"))
}

fn layers(tree: &dyn Tree, flags: &[Flag]) -> Layers {
    // One use may be seen twice, in a variable and where that is expanded.
    let mut seen = BTreeSet::new();
    let mut flags = Vec::from_iter(
        flags
            .iter()
            .filter(|flag| seen.insert((&flag.name, &flag.value)))
            .cloned(),
    );
    // Other programs in a script have a `--config` too.
    flags.retain(|flag| flag.name != "config" || inspect::may_be_base(tree, &flag.value));
    flags.retain(|flag| flag.name != "config-dir" || flag.value.starts_with('/'));
    Layers::of_flags(tree, &flags)
}
