//! Compares the runtime and the kubelet before and after a change.
//!
//! Running containers survive another snapshotter, and a new address for the same runtime, so neither is here.

use mcfgd_core::base::{HostPath, Kind};

use super::setup::{Runtime, physical};
use crate::kubelet::View;

/// What happens to all running containers when `unit` next starts.
pub struct Hazard {
    pub unit: String,
    pub harm: Harm,
    pub cause: String,
    /// The paths at or below which the cause lies.
    pub inputs: Vec<HostPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// At this restart and at every later one.
    Kills,
    /// Once. They run on, but nothing looks after them or their volumes, and only a reboot ends them for sure.
    Strands,
}

/// `restarts` says whether the change restarts a unit. If so, it also sets off what an earlier one has laid.
pub fn hazards(before: View, after: View, restarts: &dyn Fn(&str) -> bool) -> Vec<Hazard> {
    let mut found = Vec::new();
    if let (Some(old), Some(new)) = (Runtime::of(before), Runtime::of(after)) {
        // A runtime that has never come up has no folders either, and its restart may be the cure.
        let is_up = exists(before, &before.kubelet.runtime_socket());
        let is_restarted = is_up && !new.is_supervised && restarts(&new.unit);
        let mut add = |harm, cause| {
            found.push(Hazard {
                unit: new.unit.clone(),
                harm,
                cause,
                inputs: [&old.inputs[..], &new.inputs].concat(),
            });
        };
        let unit = &new.unit;
        if new.takes_containers_along() && (is_restarted || !old.takes_containers_along()) {
            add(
                Harm::Kills,
                format!("{unit} has KillMode={}", new.kill_mode),
            );
        }
        if let Some(folder) = new.emptied_folder()
            && (is_restarted || old.emptied_folder().is_none())
        {
            let cause = format!("the RuntimeDirectory= of {unit} has systemd delete {folder}");
            add(Harm::Kills, cause);
        }
        for ((name, from), (_, to)) in old.folders.iter().zip(&new.folders) {
            // A folder that is not there was never in use, so taking a move back in time is harmless.
            if from != to && exists(before, from) {
                let cause = format!("containerd's {name} folder moves from {from} to {to}");
                add(Harm::Strands, cause);
            } else if is_restarted && !exists(after, to) {
                add(
                    Harm::Strands,
                    format!("containerd's {name} folder moves to {to}"),
                );
            }
        }
    }
    found.extend(kubelet_moves(before, after).map(|cause| {
        Hazard {
            unit: after.kubelet.unit().to_owned(),
            harm: Harm::Strands,
            cause,
            inputs: Vec::from_iter(
                before
                    .kubelet
                    .inputs()
                    .union(after.kubelet.inputs())
                    .cloned(),
            ),
        }
    }));
    found
}

fn kubelet_moves(before: View, after: View) -> Option<String> {
    if before.kubelet.unknown().is_some() || after.kubelet.unknown().is_some() {
        return None;
    }
    let root = |view: View| physical(view.tree, &view.kubelet.root_dir());
    let (from, to) = (root(before), root(after));
    if from != to && exists(before, &from.join("pods")) {
        return Some(format!(
            "the kubelet's root directory moves from {from} to {to}"
        ));
    }
    // Where both answer now, they are two runtimes. Where nothing listens, the kubelet exits and the pods run on.
    let socket = |view: View| physical(view.tree, &view.kubelet.runtime_socket());
    let (from, to) = (socket(before), socket(after));
    let is_socket = |path| matches!(before.tree.target_kind(path), Ok(Some(Kind::Special)));
    (from != to && is_socket(&from) && is_socket(&to))
        .then(|| format!("the kubelet moves from the runtime at {from} to the one at {to}"))
}

fn exists(view: View, path: &HostPath) -> bool {
    !matches!(view.tree.target_kind(path), Ok(None))
}
