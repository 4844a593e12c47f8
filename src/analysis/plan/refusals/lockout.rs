//! Changes that shut someone out of the node: its owner from SSH, or the API server from the kubelet.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    manifest::ssh_keys_in,
    model::AUTHORIZED_KEYS,
    stored::Item,
};
use serde_json::Value;

use super::contents::{Waiver, apply_waiver};
use crate::{
    kubelet::{Facts, Kubelet},
    plan::{Cause, Draft, PathChange},
};

/// The API server can reach the kubelet only if one of these is set.
const WAYS_IN: [&str; 3] = [
    "authentication.anonymous.enabled",
    "authentication.webhook.enabled",
    "authentication.x509.clientCAFile",
];

const HANDLERS: &str = "enableDebuggingHandlers";

/// Settings with which the kubelet runs, and `kubectl logs` and `exec` fail.
struct Closure {
    is_in: fn(&Kubelet) -> bool,
    keys: &'static [&'static str],
    cause: &'static str,
    remedy: &'static str,
}

const CLOSURES: [Closure; 2] = [
    Closure {
        is_in: has_no_way_in,
        keys: &WAYS_IN,
        cause: "the kubelet would refuse every request, so `kubectl logs` and `exec` would fail: \
                anonymous access is off, and it has no client CA and no webhook",
        remedy: "set `authentication.x509.clientCAFile` to the cluster's CA in the same change",
    },
    // The health gate cannot see this one, since the kubelet tells only those who may read logs.
    Closure {
        is_in: |kubelet| kubelet.setting(HANDLERS) == Some(&Value::Bool(false)),
        keys: &[HANDLERS],
        cause: "with `enableDebuggingHandlers: false`, `kubectl logs`, `exec` and `port-forward` would fail",
        remedy: "remove the setting, or if you mean it, list the file in the object's `spec.uncheckedPaths`",
    },
];

impl Draft<'_> {
    pub(crate) fn check_lockout(&self, facts: &Facts, found: &mut Diagnostics) {
        let changes = self.changes.iter();
        let asked = changes.filter(|change| change.cause == Cause::Desired);
        found.extend(asked.filter_map(|change| self.lost_ssh_keys(change)));
        found.extend(
            CLOSURES
                .iter()
                .filter_map(|closure| self.closed_kubelet(closure, facts)),
        );
    }

    /// The node's own keys that work now, and that the change would drop although no manifest has ever listed them.
    fn lost_ssh_keys(&self, change: &PathChange) -> Option<Diagnostic> {
        let path = &change.step.path;
        if !path.as_str().ends_with(AUTHORIZED_KEYS) {
            return None;
        }
        let wanted = self.layout.wanted.get(path)?;
        let keys = |item: Option<&Item>| keys_in(item.and_then(Item::bytes).unwrap_or_default());
        let (working, kept) = (keys(change.step.before.as_ref()), keys(Some(&wanted.item)));
        let listed = self.listed_keys(change);
        let mut lost = keys(wanted.original.as_ref());
        lost.retain(|key, _| {
            working.contains_key(key) && !kept.contains_key(key) && !listed.contains_key(key)
        });
        if lost.is_empty() {
            return None;
        }
        let names = lost.iter().map(|(key, comment)| match comment.as_str() {
            "" => key.clone(),
            _ => format!("{key} ({})", text::brief(comment)),
        });
        let fault = Diagnostic::error(format!(
            "the node's own keys in {path} would stop working: {}",
            text::list(names)
        ))
        .help(format!(
            "add them to the object, or to drop them, list {path} in its `spec.uncheckedPaths`"
        ));
        // A folder in that list may be there for other reasons, so the file itself must be in it.
        let unchecked = &self.desired.unchecked_paths;
        let is_meant = unchecked.contains(path) || unchecked.contains(&change.claim.declared);
        let waiver = is_meant
            .then_some(Waiver::Unchecked)
            .or(self.context.was_accepted.then_some(Waiver::InUse));
        let fault = match waiver {
            Some(_) => apply_waiver(
                Diagnostic {
                    help: None,
                    ..fault
                },
                waiver,
            ),
            None => fault,
        };
        Some(self.blame_change(change, fault))
    }

    /// The keys that the applied manifests give for the file. Whoever takes one of them out means it.
    fn listed_keys(&self, change: &PathChange) -> BTreeMap<String, String> {
        let ledger = self.context.ledger;
        let text =
            ledger
                .owned
                .get(&change.step.path)
                .and_then(|owned| match &owned.claim.ssh_user {
                    Some(user) => Some(
                        ledger
                            .rendering
                            .ssh_keys
                            .get(user)?
                            .keys
                            .join("\n")
                            .as_str()
                            .into(),
                    ),
                    None => ledger
                        .rendering
                        .entries
                        .get(&owned.claim.declared)?
                        .body
                        .declared_contents(),
                });
        keys_in(&text.unwrap_or_default())
    }

    fn closed_kubelet(&self, closure: &Closure, facts: &Facts) -> Option<Diagnostic> {
        let is_closed = closure.is_in;
        let change = self.asked_change(|path| self.concerns_kubelet(path))?;
        // A script may add a client CA that the files do not show.
        if facts.is_script || !is_closed(&self.kubelet) || is_closed(self.context.kubelet) {
            return None;
        }
        // Nothing may keep a node from getting its own files back.
        if is_closed(&self.kubelet.with_files(&self.survey.stock)) {
            return None;
        }
        let fault = Diagnostic::error(closure.cause).help(closure.remedy);
        let mut files = (closure.keys.iter()).filter_map(|key| self.kubelet.file_that_sets(key));
        let culprit = files.find_map(|file| {
            let file = self.layout.tree().resolve(file).ok()?;
            self.asked_change(|path| *path == file)
        });
        let change = culprit.unwrap_or(change);
        let fault = apply_waiver(fault, self.waiver(&change.step.path));
        Some(self.blame_change(change, fault))
    }
}

/// Each key's comment, by its fingerprint.
fn keys_in(bytes: &[u8]) -> BTreeMap<String, String> {
    ssh_keys_in(&String::from_utf8_lossy(bytes)).collect()
}

/// k3s, RKE2 and k0s set up authentication by themselves, in ways that their files need not show.
fn has_no_way_in(kubelet: &Kubelet) -> bool {
    let is_known = !kubelet.is_supervised() && kubelet.layers.base_file().is_some();
    let config = &kubelet.config;
    is_known
        && kubelet.kubeconfig().is_some()
        && config.is("enableServer")
        && !WAYS_IN.iter().any(|key| config.is_set(key))
}
