//! The policy that people usually want for a path, as the options of `mcfgd new` that give it.

use mcfgd_core::base::HostPath;

/// The first row that a path is, or lies below, counts. `None` is for files that their program reads at each use.
const USUAL: [(&str, Option<&str>); 27] = [
    ("/etc/containerd/certs.d", None),
    ("/etc/containerd", Some("--restart containerd")),
    ("/etc/crio", Some("--restart crio")),
    ("/etc/containers/registries.conf", Some("--reload crio")),
    ("/etc/containers/registries.conf.d", Some("--reload crio")),
    ("/var/lib/kubelet/config.json", Some("--restart kubelet")),
    ("/etc/default/kubelet", Some("--restart kubelet")),
    ("/etc/sysconfig/kubelet", Some("--restart kubelet")),
    ("/etc/sysctl.d", Some("--restart systemd-sysctl")),
    ("/etc/sysctl.conf", Some("--restart systemd-sysctl")),
    (
        "/etc/modules-load.d",
        Some("--restart systemd-modules-load"),
    ),
    ("/etc/modprobe.d", Some("--reboot")),
    ("/etc/fstab", Some("--reboot")),
    ("/etc/chrony", Some("--restart chrony")),
    ("/etc/chrony.conf", Some("--restart chronyd")),
    ("/etc/chrony.d", Some("--restart chronyd")),
    ("/etc/ssh/sshd_config", Some("--reload sshd")),
    ("/etc/ssh/sshd_config.d", Some("--reload sshd")),
    (
        "/etc/systemd/journald.conf",
        Some("--restart systemd-journald"),
    ),
    ("/etc/systemd/logind.conf", Some("--restart systemd-logind")),
    (
        "/etc/systemd/resolved.conf",
        Some("--restart systemd-resolved"),
    ),
    (
        "/etc/systemd/timesyncd.conf",
        Some("--restart systemd-timesyncd"),
    ),
    ("/etc/systemd/system.conf", Some("--daemon-reload")),
    ("/etc/systemd/network", Some("--reboot")),
    (
        "/etc/NetworkManager/conf.d",
        Some("--reload NetworkManager"),
    ),
    ("/etc/udev/rules.d", Some("--reboot")),
    ("/etc/ssl/certs", Some("--restart containerd")),
];

pub fn usual_options(path: &HostPath) -> Option<String> {
    let folder = path.parent();
    let drop_in_of = folder.as_str().strip_suffix(".d").map(HostPath::clean);
    if let Some(unit) = &drop_in_of
        && unit.parent().as_str() == "/etc/systemd/system"
    {
        let service = unit
            .name()
            .strip_suffix(".service")
            .filter(|name| !name.ends_with(['@', '-']));
        return Some(match service {
            Some(_) => format!("--restart {}", unit.name()),
            None => "--daemon-reload".to_owned(),
        });
    }
    // A file in journald.conf.d takes the policy of journald.conf.
    let matches = |known: &str| {
        path.is_within(known)
            || drop_in_of
                .as_ref()
                .is_some_and(|main| main.as_str() == known)
    };
    let (_, options) = USUAL.iter().find(|(known, _)| matches(known))?;
    options.map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_paths_have_a_usual_policy() {
        for (path, options) in [
            ("/etc/containerd/config.toml", Some("--restart containerd")),
            ("/etc/containerd/certs.d/quay.io/hosts.toml", None),
            ("/etc/sysctl.d/a.conf", Some("--restart systemd-sysctl")),
            (
                "/etc/systemd/journald.conf.d/a.conf",
                Some("--restart systemd-journald"),
            ),
            (
                "/etc/systemd/system/a.service.d/b.conf",
                Some("--restart a.service"),
            ),
            (
                "/etc/systemd/system/a@.service.d/b.conf",
                Some("--daemon-reload"),
            ),
            ("/etc/motd", None),
        ] {
            assert_eq!(
                usual_options(&HostPath::clean(path)).as_deref(),
                options,
                "{path}"
            );
        }
    }
}
