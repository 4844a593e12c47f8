//! Refuses the objects that have slips, unless nodes have them already.

use crate::{
    base::{Diagnostic, Severity},
    manifest::{CLUSTER, Object},
    model::{DrainPolicy, NodeValues, Origin, Policy, Rendering},
};

/// The slips of `object`, which is one of those that `rendering` is made from.
pub fn judge(object: &Object, rendering: &Rendering, in_use: &[Rendering]) -> Vec<Diagnostic> {
    if object.slips.is_empty() {
        return Vec::new();
    }
    let name = object.name.as_str();
    let has_it_as_it_is = |earlier: &Rendering| {
        let has_it = || {
            earlier
                .sources()
                .contains(&format!("{}/{name}", object.kind))
        };
        earlier.name == rendering.name
            || (has_it() && share(earlier, name) == share(rendering, name))
    };
    let is_in_use = in_use.iter().any(has_it_as_it_is);
    let verdict = |slip: Diagnostic| {
        if is_in_use {
            slip.note("this is only a warning until the object changes")
        } else {
            Diagnostic {
                severity: Severity::Error,
                ..slip
            }
        }
    };
    object.slips.iter().cloned().map(verdict).collect()
}

/// The part of `rendering` that the objects called `name` have a say in.
fn share(rendering: &Rendering, name: &str) -> Rendering {
    let is_own = |origin: &Origin| origin.object == name;
    let is_foreign = |policy: &mut Policy| !is_own(&policy.origin);
    let mut share = rendering.clone();
    share.name.clear();
    share.objects.clear();
    share.values = NodeValues::default();
    share.values_are_provisional = false;
    share.unchecked_paths.clear();
    share.entries.retain(|_, entry| {
        is_own(&entry.origin) || entry.overrides.iter().any(|other| other == name)
    });
    share.units.retain(|_, unit| is_own(&unit.origin));
    share.ssh_keys.retain(|_, keys| is_own(&keys.origin));
    share.file_patches.retain(|patch| is_own(&patch.origin));
    share
        .static_pod_patches
        .retain(|patch| is_own(&patch.origin));
    let policies = &mut share.policies;
    policies.files.retain(|_, policy| is_own(&policy.origin));
    policies.units.retain(|_, policy| is_own(&policy.origin));
    policies
        .health_checks
        .retain(|_, check| is_own(&check.origin));
    policies
        .settings
        .retain(|_, setting| is_own(&setting.origin));
    policies.sshkey.take_if(is_foreign);
    policies.default_files.take_if(is_foreign);
    policies.default_units.take_if(is_foreign);
    if name != CLUSTER {
        policies.drain = DrainPolicy::default();
    }
    share
}
