//! The flags that a kubelet is likely to get behind a script, going by the texts that mcfgd can read: the
//! `ExecStart=`, the unit's variables, and the scripts that mcfgd itself writes.
//!
//! That is too little to predict a configuration from, but enough to see a change of a protected key.

use std::{collections::BTreeSet, slice};

use mcfgd_core::{
    base::{Content, HostPath, Tree},
    unit,
};

use super::{
    distribution::{BASE_FILE, VARIABLE_FILES},
    facts::Facts,
    script_flags,
    setup::Kubelet,
};
use crate::kubelet::{
    config::{files, merge::Layers},
    review::{
        owners::{Managed, Owners},
        view::{Comparison, View, Views},
    },
    schema::flags::{self, Flag},
};

/// Whether the kubelet's binary is a script, as far as that is known without reading a file of the node's.
pub fn is_script(view: View, managed: &Managed, facts: &Facts) -> bool {
    let own = view
        .kubelet
        .binary()
        .and_then(|binary| managed_text(view.tree, managed, binary));
    own.map_or(facts.is_script, |content| content.starts_with(b"#!"))
}

/// Whether another program stands between systemd and the kubelet, and so may add flags.
fn is_wrapped(view: View, managed: &Managed, facts: &Facts) -> bool {
    let kubelet = view.kubelet;
    kubelet.exec_start().is_some()
        && (kubelet.command.is_err()
            || kubelet.wrapper.is_some()
            || is_script(view, managed, facts))
}

/// The layers that the kubelet probably has, for each view in which it is wrapped.
pub fn guess(views: &Views, managed: &Managed, facts: &Facts) -> Comparison<Option<Layers>> {
    let wrapped = views.map(|view| is_wrapped(*view, managed, facts));
    if !(wrapped.stock || wrapped.before || wrapped.after) {
        return views.map(|_| None);
    }
    let own = if wrapped.stock {
        own_flags(views.stock, managed)
    } else {
        given(views.stock.kubelet)
    };
    let own_layers = layers(views.stock.tree, &own);
    let own_config = own_layers.merge(facts.release());
    let is_redundant = |flag: &Flag| match flags::overrides(slice::from_ref(flag)).first() {
        Some(set) => !set.value.is_array() && set.key.get(&own_config.values) == Some(&set.value),
        None => own
            .iter()
            .any(|other| other.name == flag.name && other.value == flag.value),
    };
    let changed = |view: View| {
        let flags = changed_flags(view, managed, &own, views.stock.kubelet);
        // A script may give a flag in several branches. Put the uses that change something last, where they win.
        let (redundant, effective): (Vec<_>, Vec<_>) = flags.into_iter().partition(is_redundant);
        layers(view.tree, &[redundant, effective].concat())
    };
    Comparison {
        stock: wrapped.stock.then_some(own_layers),
        before: wrapped.before.then(|| changed(views.before)),
        after: wrapped.after.then(|| changed(views.after)),
    }
}

/// The flags of a wrapped kubelet without mcfgd's files. If they name no base file, kubeadm's is assumed.
fn own_flags(stock: View, managed: &Managed) -> Vec<Flag> {
    let is_known = stock.kubelet.command.is_ok();
    let mut flags = given(stock.kubelet);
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
    let own_file = stock.exec_start().map(|line| &line.file);
    let file = view.kubelet.exec_start().map(|line| &line.file);
    let is_replaced = own_file != file && named.contains("config");
    let is_lost = |flag: &Flag| {
        (is_replaced && Some(&flag.file) == own_file) || is_managed(view.tree, managed, &flag.file)
    };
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
        Err(_) => script_flags::flags_in(kubelet.command_texts()),
    }
}

/// The flags in the scripts that mcfgd manages, and in the variables of the files for which `counts` is true.
fn in_texts(view: View, managed: &Managed, counts: impl Fn(&HostPath) -> bool) -> Vec<Flag> {
    let View { tree, kubelet } = view;
    // A unit that cannot be read is reported as the reason why the command line is not known.
    let mut files = BTreeSet::from_iter(unit::inputs(tree, &kubelet.unit).unwrap_or_default());
    files.extend(VARIABLE_FILES.map(HostPath::clean));
    let variables = files.into_iter().filter(counts).filter_map(|file| {
        let text = script_flags::logical_lines(&tree.read(&file).ok()??);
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
                .map(|content| (script_flags::logical_lines(&content), script)),
        );
    }
    texts
        .iter()
        .flat_map(|(text, file)| script_flags::flags_in([(text.as_str(), file)]))
        .collect()
}

fn is_managed(tree: &dyn Tree, managed: &Managed, path: &HostPath) -> bool {
    Owners { tree, managed }.is_managed(path)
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
    flags.retain(|flag| flag.name != "config" || files::may_be_base(tree, &flag.value));
    flags.retain(|flag| flag.name != "config-dir" || flag.value.starts_with('/'));
    Layers::of_flags(tree, &flags)
}
