//! Tells from a node's files which kind of host it is, and which unit runs its kubelet.

use mcfgd_core::{
    base::{HostPath, Tree},
    unit::{self, CommandLine, InstallState},
};

use super::{
    distribution::{DISTRIBUTIONS, Distribution, UNIT},
    script_flags,
};
use crate::kubelet::schema::flags;

/// The unit that runs the kubelet. RKE2 ships the units for both roles, and a host may have leftovers of an earlier
/// installation, so an enabled unit goes before others.
pub fn kubelet_unit(tree: &dyn Tree) -> &'static str {
    let mut names = Vec::from_iter(
        DISTRIBUTIONS
            .iter()
            .flat_map(|known| [known.worker_unit, known.control_plane_unit]),
    );
    names.dedup();
    let mut present = unit::existing_services(tree, &names);
    if present.len() > 1 {
        let state = |name: &&str| unit::install_state(tree, name).ok();
        if let Some(enabled) = present
            .iter()
            .find(|name| state(name) == Some(InstallState::Enabled))
        {
            return enabled;
        }
        present.retain(|name| {
            state(name) != Some(InstallState::Masked) && !is_workers_unit_on_a_server(tree, name)
        });
    }
    present.first().copied().unwrap_or(UNIT)
}

/// k3s and RKE2 make a folder `server` only on the control plane.
fn is_workers_unit_on_a_server(tree: &dyn Tree, unit: &str) -> bool {
    let owner = DISTRIBUTIONS.iter().find(|known| known.worker_unit == unit);
    let supervisor = owner.and_then(|known| known.supervisor.as_ref());
    supervisor.is_some_and(|supervisor| exists(tree, &format!("{}/server", supervisor.data_dir)))
}

/// The kind of host whose kubelet `unit` runs with this command `line`. `None` if nothing tells it from kubeadm's.
pub fn distribution(
    tree: &dyn Tree,
    unit: &str,
    line: Option<&CommandLine>,
) -> Option<&'static Distribution> {
    let program = line.and_then(|line| line.program.rsplit('/').next());
    let supervised = DISTRIBUTIONS.into_iter().find(|known| {
        let is_its_unit = [known.worker_unit, known.control_plane_unit].contains(&unit);
        known
            .supervisor
            .as_ref()
            .is_some_and(|supervisor| is_its_unit || program == Some(supervisor.program))
    });
    let words = line
        .into_iter()
        .flat_map(|line| line.argv.iter().map(String::as_str).zip(&line.sources));
    let given = script_flags::flags_in(words);
    supervised.or_else(|| {
        DISTRIBUTIONS.into_iter().find(|known| {
            known.marker.is_some_and(|marker| {
                exists(tree, marker) || flags::last(&given, "config") == known.base_file
            })
        })
    })
}

fn exists(tree: &dyn Tree, path: &str) -> bool {
    matches!(tree.target_kind(&HostPath::clean(path)), Ok(Some(_)))
}
