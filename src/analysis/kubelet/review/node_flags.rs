//! Flags that describe the Node, and that the kubelet may take without acting on them.

use std::{collections::BTreeMap, net::IpAddr, slice};

use mcfgd_core::base::{Diagnostic, HostPath, Place, text};

use super::{owners::Owners, view::Views};
use crate::kubelet::{
    discovery::{facts::Facts, setup::Kubelet},
    schema::flags::Flag,
};

/// The labels that the kubelet sets at every start. It sets all others only when it creates the Node.
const SET_AT_EACH_START: [&str; 12] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

pub fn warnings(owners: Owners, views: &Views, facts: &Facts) -> Vec<Diagnostic> {
    let mut warnings = unset_labels(owners, views, facts);
    warnings.extend(foreign_ip(owners, views, facts));
    warnings
}

impl Kubelet {
    /// The files that give it `--node-labels`.
    pub(crate) fn label_files(&self) -> impl Iterator<Item = &HostPath> {
        uses(self, "node-labels").map(|flag| &flag.file)
    }
}

fn uses<'a>(kubelet: &'a Kubelet, name: &'a str) -> impl Iterator<Item = &'a Flag> {
    let flags = kubelet.command.iter().flat_map(|command| &command.flags);
    flags.filter(move |flag| flag.name == name)
}

/// By name, each label's value and the file that gives it. The uses of the flag add up.
fn labels(kubelet: &Kubelet) -> BTreeMap<&str, (&str, &HostPath)> {
    let mut labels = BTreeMap::new();
    for flag in uses(kubelet, "node-labels") {
        for pair in flag.value.split(',').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            labels.insert(name.trim(), (value.trim(), &flag.file));
        }
    }
    labels
}

fn unset_labels(owners: Owners, views: &Views, facts: &Facts) -> Vec<Diagnostic> {
    let after = views.after.kubelet;
    let (stock, before) = (labels(views.stock.kubelet), labels(views.before.kubelet));
    let has_joined = || {
        let kubeconfig = after.kubeconfig();
        kubeconfig.is_some_and(|path| matches!(views.before.tree.target_kind(path), Ok(Some(_))))
    };
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for (name, (value, file)) in labels(after) {
        let is_in = |labels: &BTreeMap<_, (&str, _)>| {
            labels.get(name).is_some_and(|(old, _)| *old == value)
        };
        let is_unset = match &facts.node {
            Some(node) => node.label(name) != Some(value),
            // A label that the kubelet has already may have been there when it registered.
            None => !is_in(&before) && has_joined(),
        };
        if is_unset && !is_in(&stock) && !SET_AT_EACH_START.contains(&name) {
            by_file.entry(file).or_default().push(text::brief(name));
        }
    }
    let warning = |(file, names): (&HostPath, Vec<_>)| {
        let message = format!(
            "--node-labels has no effect for {}: the Node is registered already",
            text::list(names)
        );
        no_effect(
            owners,
            file,
            message,
            "use `kubectl label node`; the flag serves only nodes that join later",
        )
    };
    by_file.into_iter().filter_map(warning).collect()
}

fn foreign_ip(owners: Owners, views: &Views, facts: &Facts) -> Option<Diagnostic> {
    let after = views.after.kubelet;
    let is_unusable = |ip: &IpAddr| ip.is_loopback() || facts.foreign_ips.contains(ip);
    let ip = after.node_ips().into_iter().find(is_unusable)?;
    if views.stock.kubelet.node_ips().contains(&ip) {
        return None;
    }
    let message = format!("--node-ip has no effect: {ip} is not an address of this node's network");
    let remedy =
        "all nodes of a role get the same file, so leave each node's address to the platform";
    no_effect(
        owners,
        &uses(after, "node-ip").last()?.file,
        message,
        remedy,
    )
}

/// `None` unless `file` is managed.
fn no_effect(owners: Owners, file: &HostPath, message: String, remedy: &str) -> Option<Diagnostic> {
    let physical = owners.tree.resolve(file).ok()?;
    let warning = Diagnostic::warning(message)
        .at(&Place::whole(file.as_str()))
        .help(remedy)
        .without_effect(slice::from_ref(&physical));
    Some(owners.of_file(file)?.blame(warning))
}
