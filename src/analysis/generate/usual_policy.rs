//! The policy that people usually want for a path.

use mcfgd_core::{
    base::HostPath,
    model::{Action, WORKER},
};

use self::Usual::{DaemonReload, Kubelet, Nothing, Reboot, Reload, Restart, Runtime};
use crate::kubelet::{Distribution, KUBEADM};

/// An action, with a service's name that lacks its suffix.
enum Usual {
    Nothing,
    Restart(&'static str),
    Reload(&'static str),
    /// A restart of the unit that runs the kubelet on this kind of host.
    Kubelet,
    /// Likewise for the container runtime.
    Runtime,
    DaemonReload,
    Reboot,
}

/// The first row that a path is, or lies below, counts. `Nothing` is for files that their program reads at each use.
const USUAL: [(&str, Usual); 27] = [
    ("/etc/containerd/certs.d", Nothing),
    ("/etc/containerd", Restart("containerd")),
    ("/etc/crio", Restart("crio")),
    ("/etc/containers/registries.conf", Reload("crio")),
    ("/etc/containers/registries.conf.d", Reload("crio")),
    ("/var/lib/kubelet/config.json", Kubelet),
    ("/etc/default/kubelet", Kubelet),
    ("/etc/sysconfig/kubelet", Kubelet),
    ("/etc/sysctl.d", Restart("systemd-sysctl")),
    ("/etc/sysctl.conf", Restart("systemd-sysctl")),
    ("/etc/modules-load.d", Restart("systemd-modules-load")),
    ("/etc/modprobe.d", Reboot),
    ("/etc/fstab", Reboot),
    ("/etc/chrony", Restart("chrony")),
    ("/etc/chrony.conf", Restart("chronyd")),
    ("/etc/chrony.d", Restart("chronyd")),
    ("/etc/ssh/sshd_config", Reload("sshd")),
    ("/etc/ssh/sshd_config.d", Reload("sshd")),
    ("/etc/systemd/journald.conf", Restart("systemd-journald")),
    ("/etc/systemd/logind.conf", Restart("systemd-logind")),
    ("/etc/systemd/resolved.conf", Restart("systemd-resolved")),
    ("/etc/systemd/timesyncd.conf", Restart("systemd-timesyncd")),
    ("/etc/systemd/system.conf", DaemonReload),
    ("/etc/systemd/network", Reboot),
    ("/etc/NetworkManager/conf.d", Reload("NetworkManager")),
    ("/etc/udev/rules.d", Reboot),
    ("/etc/ssl/certs", Runtime),
];

/// `None` if mcfgd does not know what reads the path.
pub fn usual_action(path: &HostPath, host: &Distribution, role: &str) -> Option<Action> {
    let restart_kubelet = Action::Restart(host.unit_for(role).to_owned());
    if host
        .snippet_folder()
        .is_some_and(|folder| path.is_within(folder))
    {
        return Some(restart_kubelet);
    }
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
            Some(name) if belongs_to_the_boot(name) => Action::Reboot,
            Some(_) => Action::Restart(unit.name().to_owned()),
            None => Action::DaemonReload,
        });
    }
    // A file in journald.conf.d takes the policy of journald.conf.
    let matches = |known: &str| {
        path.is_within(known)
            || drop_in_of
                .as_ref()
                .is_some_and(|main| main.as_str() == known)
    };
    let (_, usual) = USUAL.iter().find(|(known, _)| matches(known))?;
    Some(match usual {
        Nothing => Action::None,
        Restart(name) => Action::Restart(format!("{name}.service")),
        Reload(name) => Action::Reload(format!("{name}.service")),
        Kubelet => restart_kubelet,
        Runtime => Action::Restart(host.runtime_unit_for(role).to_owned()),
        DaemonReload => Action::DaemonReload,
        Reboot => Action::Reboot,
    })
}

/// D-Bus, and those of systemd's own services that are not known to bear a restart.
fn belongs_to_the_boot(service: &str) -> bool {
    let restarts_it = |(_, usual): &(_, Usual)| matches!(usual, Restart(name) if *name == service);
    let is_of_the_system = service.starts_with("dbus") || service.starts_with("systemd-");
    is_of_the_system && !USUAL.iter().any(restarts_it)
}

/// The option of `mcfgd new` that gives the usual action.
pub fn usual_options(path: &HostPath) -> Option<String> {
    let short = |unit: &str| {
        let stem = unit
            .strip_suffix(".service")
            .filter(|stem| !stem.contains('.'));
        stem.unwrap_or(unit).to_owned()
    };
    match usual_action(path, &KUBEADM, WORKER)? {
        Action::Restart(unit) => Some(format!("--restart {}", short(&unit))),
        Action::Reload(unit) => Some(format!("--reload {}", short(&unit))),
        Action::DaemonReload => Some("--daemon-reload".to_owned()),
        Action::Reboot => Some("--reboot".to_owned()),
        _ => None,
    }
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
                Some("--restart a"),
            ),
            (
                "/etc/systemd/system/a@.service.d/b.conf",
                Some("--daemon-reload"),
            ),
            (
                "/etc/systemd/system/dbus.service.d/a.conf",
                Some("--reboot"),
            ),
            (
                "/etc/systemd/system/systemd-fsck-root.service.d/a.conf",
                Some("--reboot"),
            ),
            (
                "/etc/systemd/system/systemd-journald.service.d/a.conf",
                Some("--restart systemd-journald"),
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
