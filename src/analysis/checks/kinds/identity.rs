//! Files that belong to one node or to the platform, and that one copy for a whole role would break.

use mcfgd_core::base::{Diagnostic, Diagnostics};

use crate::checks::file::{Extent, File};

/// Each path, and what it holds.
const OF_ONE_NODE: [(&str, &str); 5] = [
    ("/etc/hostname", "hostname"),
    ("/etc/machine-id", "machine ID"),
    ("/var/lib/dbus/machine-id", "machine ID"),
    ("/etc/iscsi/initiatorname.iscsi", "iSCSI initiator name"),
    ("/etc/nvme/hostnqn", "NVMe host name"),
];

const OF_THE_CLUSTER: [&str; 9] = [
    "/etc/kubernetes/pki/ca.crt",
    "/etc/kubernetes/pki/ca.key",
    "/etc/kubernetes/pki/front-proxy-ca.crt",
    "/etc/kubernetes/pki/front-proxy-ca.key",
    "/etc/kubernetes/pki/etcd/ca.crt",
    "/etc/kubernetes/pki/etcd/ca.key",
    "/etc/kubernetes/pki/sa.key",
    "/etc/kubernetes/pki/sa.pub",
    "/etc/kubernetes/kubelet-ca.crt",
];

pub fn check(file: &File, found: &mut Diagnostics) {
    if file.extent != Extent::Whole {
        return;
    }
    if OF_THE_CLUSTER.contains(&file.path.as_str()) {
        found.push(
            Diagnostic::warning("this replaces one of the cluster's own CAs or keys, and a wrong one cuts the node off")
                .at(&file.whole())
                .help("leave it to the platform; a private CA belongs in the system's trust folder"),
        );
    } else if let Some(what) = identity(file) {
        found.push(
            Diagnostic::warning(format!(
                "every node that takes this object gets the same {what}"
            ))
            .at(&file.whole())
            .help("set it when the node is provisioned"),
        );
    }
}

fn identity(file: &File) -> Option<&'static str> {
    let name = file.path.name();
    if file.folder() == "/etc/ssh" && name.starts_with("ssh_host_") && name.ends_with("_key") {
        return Some("SSH host key");
    }
    let (_, what) = OF_ONE_NODE.iter().find(|(path, _)| file.is(path))?;
    // With these contents, each node makes up its own value.
    let is_placeholder = matches!(
        file.bytes.trim_ascii(),
        b"" | b"uninitialized" | b"GenerateName=yes"
    );
    (!is_placeholder).then_some(what)
}
