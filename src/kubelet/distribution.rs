//! Where a kubelet's unit and files usually are.

pub const UNIT: &str = "kubelet.service";
/// Where snippets go unless the kubelet's `--config-dir` names another folder.
pub const SNIPPET_FOLDER: &str = "/etc/kubernetes/kubelet.conf.d";
/// The base file that kubeadm writes.
pub const BASE_FILE: &str = "/var/lib/kubelet/config.yaml";
/// Where packages keep the kubelet's variables. A script may read them by itself.
pub const VARIABLE_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
/// The default of `--root-dir`.
pub const ROOT_DIR: &str = "/var/lib/kubelet";
