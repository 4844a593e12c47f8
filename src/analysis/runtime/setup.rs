//! Which unit runs the kubelet's containerd, and where that keeps its records.

use mcfgd_core::{
    base::{HostPath, Tree},
    unit,
};

use super::files::{ConfigFiles, flag};
use crate::kubelet::View;

pub const UNIT: &str = "containerd.service";
const ROOT: &str = "/var/lib/containerd";
const STATE: &str = "/run/containerd";
const SOCKET: &str = "/run/containerd/containerd.sock";

pub struct Runtime {
    pub unit: String,
    /// k3s, RKE2 or k0s runs it. Their own files for it are generated, and are not read here.
    pub is_supervised: bool,
    pub kill_mode: String,
    /// Its folders by name, with their links resolved.
    pub folders: Vec<(&'static str, HostPath)>,
    /// The folders that systemd empties at each restart of the unit.
    pub emptied: Vec<HostPath>,
    /// The paths at or below which a change could alter any of this.
    pub inputs: Vec<HostPath>,
}

impl Runtime {
    /// `None` if the kubelet uses another runtime, or the files do not tell.
    pub fn of(view: View) -> Option<Self> {
        let View { tree, kubelet } = view;
        let socket = physical(tree, &kubelet.runtime_socket());
        let own_socket = physical(tree, &HostPath::clean(kubelet.distribution.runtime_socket));
        let is_supervised = kubelet.is_supervised() && socket == own_socket;
        let name = if is_supervised { kubelet.unit() } else { UNIT };
        let unit = unit::load(tree, name).ok()??;
        let mut inputs = unit.inputs();
        let folders = if is_supervised {
            inputs.extend(kubelet.inputs().iter().cloned());
            vec![("root", physical(tree, &kubelet.image_store()?))]
        } else {
            let line = unit.command_line(tree).ok()?;
            let options = ConfigFiles::of_command(tree, &line)?;
            let path = |flags: &[&str], key: &[&str], default| {
                let given = flag(&line, flags).or_else(|| options.text(key));
                physical(tree, &HostPath::clean(given.as_deref().unwrap_or(default)))
            };
            // A kubelet that has the usual socket still means this containerd, if a change moves its socket away.
            let served = path(&["address", "a"], &["grpc", "address"], SOCKET);
            if socket != served && socket != physical(tree, &HostPath::clean(SOCKET)) {
                return None;
            }
            inputs.extend(options.paths().map(|file| physical(tree, file)));
            vec![
                ("root", path(&["root"], &["root"], ROOT)),
                ("state", path(&["state"], &["state"], STATE)),
            ]
        };
        Some(Self {
            unit: name.to_owned(),
            is_supervised,
            kill_mode: unit.kill_mode().to_owned(),
            folders,
            emptied: unit.folders_lost_in_restart(),
            inputs,
        })
    }

    /// Whether systemd ends the shims, and so the containers, together with the runtime.
    pub fn takes_containers_along(&self) -> bool {
        matches!(self.kill_mode.as_str(), "control-group" | "mixed")
    }

    /// One of its folders that a restart would empty.
    pub fn emptied_folder(&self) -> Option<&HostPath> {
        let mut folders = self.folders.iter().map(|(_, folder)| folder);
        folders.find(|folder| {
            self.emptied
                .iter()
                .any(|top| folder.is_within(top.as_str()))
        })
    }
}

/// A path that cannot be resolved has no other spelling.
pub fn physical(tree: &dyn Tree, path: &HostPath) -> HostPath {
    tree.resolve(path).unwrap_or_else(|_| path.clone())
}
