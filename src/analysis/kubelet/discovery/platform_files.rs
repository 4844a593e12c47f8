//! The files that belong to the platform or to the kubelet itself, which no manifest may write.

use std::collections::BTreeMap;

use mcfgd_core::base::HostPath;

use super::{
    distribution::{DISTRIBUTIONS, Distribution, KUBEADM, ROOT_DIR},
    setup::Kubelet,
};

const BASE: &str = "the kubelet's base configuration";
const KUBECONFIG: &str = "the kubelet's kubeconfig";
const BOOTSTRAP: &str = "the kubelet's bootstrap kubeconfig";
const GENERATED: &str = "a file that the platform writes for the kubelet";
const CHECKPOINTS: [&str; 7] = [
    "cpu_manager_state",
    "memory_manager_state",
    "dra_manager_state",
    "allocated_pods_state",
    "actuated_pods_state",
    "pod_status_manager_state",
    "device-plugins/kubelet_internal_checkpoint",
];

impl Kubelet {
    /// Each path with what it is. kubeadm's are always among them. So are those of k3s, RKE2 and k0s, which lie in
    /// folders that no other host uses.
    pub(crate) fn protected_paths(&self) -> Vec<(HostPath, &'static str)> {
        let mut paths = BTreeMap::new();
        let supervised = DISTRIBUTIONS
            .into_iter()
            .filter(|known| known.supervisor.is_some());
        for distribution in supervised.chain([&KUBEADM, self.distribution]) {
            paths.extend(files_of(distribution).map(|(path, what)| (self.usual_path(path), what)));
        }
        if let Ok(command) = &self.command {
            for (flag, what) in [
                ("config", BASE),
                ("kubeconfig", KUBECONFIG),
                ("bootstrap-kubeconfig", BOOTSTRAP),
            ] {
                paths.extend(
                    command
                        .value(flag)
                        .map(|path| (HostPath::clean(path), what)),
                );
            }
        }
        for root in [self.root_dir(), HostPath::clean(ROOT_DIR)] {
            paths.insert(
                root.join("kubeadm-flags.env"),
                "the file of flags that kubeadm writes",
            );
            paths.insert(
                root.join("instance-config.yaml"),
                "kubeadm's part of the kubelet's base configuration",
            );
            paths.extend(CHECKPOINTS.map(|name| (root.join(name), "a checkpoint of the kubelet")));
        }
        paths.into_iter().collect()
    }
}

fn files_of(distribution: &Distribution) -> impl Iterator<Item = (&'static str, &'static str)> {
    let mut files = vec![(distribution.kubeconfig, KUBECONFIG)];
    files.extend(distribution.base_file.map(|path| (path, BASE)));
    files.extend(
        distribution
            .bootstrap_kubeconfig
            .map(|path| (path, BOOTSTRAP)),
    );
    files.extend(
        distribution
            .generated_files
            .iter()
            .map(|path| (*path, GENERATED)),
    );
    files.into_iter()
}
