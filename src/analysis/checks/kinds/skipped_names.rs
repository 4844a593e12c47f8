//! Files that the program which reads their folder skips, because of their names.

use mcfgd_core::base::{Diagnostic, Diagnostics};

use crate::checks::file::File;

/// A folder of drop-ins.
struct Folder {
    path: &'static str,
    reader: &'static str,
    suffix: &'static str,
}

const fn folder(path: &'static str, reader: &'static str, suffix: &'static str) -> Folder {
    Folder {
        path,
        reader,
        suffix,
    }
}

/// The readers of these folders skip subfolders and names that start with a dot, as well as other suffixes.
const FLAT_FOLDERS: [Folder; 17] = [
    folder("/etc/sysctl.d", "systemd-sysctl", ".conf"),
    folder("/etc/modules-load.d", "systemd-modules-load", ".conf"),
    folder("/etc/modprobe.d", "modprobe", ".conf"),
    folder("/etc/tmpfiles.d", "systemd-tmpfiles", ".conf"),
    folder("/etc/sysusers.d", "systemd-sysusers", ".conf"),
    folder("/etc/environment.d", "systemd", ".conf"),
    folder("/etc/udev/rules.d", "udev", ".rules"),
    folder("/etc/audit/rules.d", "augenrules", ".rules"),
    folder("/etc/ssh/sshd_config.d", "sshd", ".conf"),
    folder("/etc/ssh/ssh_config.d", "ssh", ".conf"),
    folder("/etc/chrony/conf.d", "chronyd", ".conf"),
    folder("/etc/chrony/sources.d", "chronyd", ".sources"),
    folder("/etc/security/limits.d", "pam_limits", ".conf"),
    folder("/etc/NetworkManager/conf.d", "NetworkManager", ".conf"),
    folder("/etc/ld.so.conf.d", "ldconfig", ".conf"),
    folder("/etc/containers/registries.conf.d", "CRI-O", ".conf"),
    folder("/etc/containers/containers.conf.d", "podman", ".conf"),
];

pub fn check(file: &File, found: &mut Diagnostics) {
    // Packages put a README in many of these folders.
    if file.path.name().starts_with("README") {
        return;
    }
    if let Some(Skipped { reader, remedy }) = why_skipped(file) {
        let warning =
            Diagnostic::warning(format!("{reader} skips {}, because of its name", file.path));
        found.push(warning.at(&file.whole()).help(remedy));
    }
}

struct Skipped {
    reader: &'static str,
    remedy: String,
}

fn why_skipped(file: &File) -> Option<Skipped> {
    let skipped = |reader, remedy: &str| {
        Some(Skipped {
            reader,
            remedy: remedy.to_owned(),
        })
    };
    let name = file.path.name();
    let is_read_from = |folder: &str, suffix: &str| {
        file.folder() == folder && name.ends_with(suffix) && !name.starts_with('.')
    };
    let flat_remedy = |folder: &str, suffix: &str| {
        format!(
            "put it directly in {folder}, under a name that ends in {suffix} and does not start with a dot"
        )
    };
    if let Some(Folder {
        path,
        reader,
        suffix,
    }) = FLAT_FOLDERS
        .iter()
        .find(|folder| file.path.is_within(folder.path))
    {
        if is_read_from(path, suffix) {
            return None;
        }
        return skipped(reader, &flat_remedy(path, suffix));
    }
    let folder = file.folder();
    if file.path.is_within("/etc/systemd")
        && folder.ends_with(".conf.d")
        && !is_read_from(folder, ".conf")
    {
        return skipped("systemd", &flat_remedy(folder, ".conf"));
    }
    if folder == "/etc/systemd/network"
        && !file.name_ends_with(&[".network", ".netdev", ".link", ".key", ".psk"])
    {
        return skipped(
            "systemd-networkd",
            "end the name in .network, .netdev or .link",
        );
    }
    if folder == "/etc/sudoers.d" && (name.contains('.') || name.ends_with('~')) {
        return skipped(
            "sudo",
            "use a name with no dot in it, and no `~` at its end",
        );
    }
    if file.path.is_within("/usr/local/share/ca-certificates") && !name.ends_with(".crt") {
        return skipped("update-ca-certificates", "end the name in .crt");
    }
    if folder == "/etc/containerd/conf.d"
        && !name.ends_with(".toml")
        && !file.node.containerd_imports.contains(file.path)
    {
        return skipped("containerd", "end the name in .toml");
    }
    if let Some(below) = file.path.below("/etc/containerd/certs.d")
        && (name.ends_with(".toml") || name.starts_with("hosts"))
        && below
            .split_once('/')
            .is_none_or(|(_, rest)| rest != "hosts.toml")
    {
        return skipped(
            "containerd",
            "name it /etc/containerd/certs.d/REGISTRY/hosts.toml",
        );
    }
    None
}
