//! Which files a unit reads when it starts. A change to one proves nothing until then.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{HostPath, Tree},
    unit,
};

use crate::{
    checks::containerd,
    kernel::{MODULES_LOAD, SYSCTL},
    kubelet::Kubelet,
};

/// What k3s, RKE2, k0s and CRI-O read, and no rule on names would find.
const OF_SUPERVISORS: [&str; 2] = ["/etc/rancher", "/etc/k0s"];
const OF_CRIO: [&str; 3] = [
    "/etc/containers/storage.conf",
    "/etc/containers/registries.conf",
    "/etc/containers/registries.conf.d",
];

pub struct StartFiles<'a> {
    unit: &'a str,
    /// A change at or below one of these counts.
    inputs: BTreeSet<HostPath>,
    /// Those that the command line names. A folder among them may well be read all the time.
    arguments: BTreeSet<HostPath>,
    /// What the unit and its program are called.
    names: Vec<String>,
    is_supervisor: bool,
}

impl<'a> StartFiles<'a> {
    /// A unit whose files cannot be read is known by its name alone.
    pub fn of(tree: &dyn Tree, unit: &'a str, kubelet: &Kubelet) -> Self {
        let loaded = unit::load(tree, unit).ok().flatten();
        let command = loaded
            .as_ref()
            .and_then(|loaded| loaded.command_line(tree).ok());
        let stem = unit.split(['@', '.']).next().unwrap_or(unit);
        let program = command
            .as_ref()
            .and_then(|command| command.program.rsplit('/').next());
        let names = Vec::from_iter(
            [stem]
                .into_iter()
                .chain(program)
                .map(|name| name.trim_start_matches("systemd-").to_owned()),
        );
        let words = command.iter().flat_map(|command| &command.argv);
        let arguments = words
            .filter_map(|word| HostPath::new(word.rsplit('=').next()?).ok())
            .collect();

        let mut inputs = BTreeSet::from_iter(loaded.iter().flat_map(|loaded| loaded.inputs()));
        let is_supervisor = unit == kubelet.unit() && kubelet.is_supervised();
        if is_supervisor {
            inputs.extend(OF_SUPERVISORS.map(HostPath::clean));
        }
        match stem {
            "containerd" => inputs.extend(containerd::imports(tree)),
            "crio" => inputs.extend(OF_CRIO.map(HostPath::clean)),
            _ => {}
        }
        Self {
            unit,
            inputs,
            arguments,
            names,
            is_supervisor,
        }
    }

    pub fn has(&self, path: &HostPath) -> bool {
        self.inputs.contains(path)
            || path.ancestors().any(|folder| self.inputs.contains(folder))
            || self.arguments.contains(path)
            || self.names.iter().any(|name| is_named_after(path, name))
            || [SYSCTL, MODULES_LOAD]
                .iter()
                .any(|kind| kind.is_applied_by(self.unit) && kind.has(path))
            || (self.is_supervisor && path.name().ends_with(".toml.tmpl"))
    }
}

/// Whether `path` is where programs usually keep their configuration, for one that is called `name`.
fn is_named_after(path: &HostPath, name: &str) -> bool {
    let Some(in_etc) = path.below("/etc") else {
        return false;
    };
    let is_own_file = |part: &str| {
        part.strip_prefix(name)
            .is_some_and(|rest| matches!(rest, ".conf" | ".conf.d" | "_config" | "_config.d"))
    };
    let in_own_folder = in_etc
        .strip_prefix(name)
        .and_then(|rest| rest.strip_prefix('/'));
    in_etc.split('/').any(is_own_file)
        || in_own_folder
            .is_some_and(|rest| rest.starts_with("config.") || rest.starts_with("conf.d/"))
}

#[cfg(test)]
mod tests {
    use mcfgd_core::base::Overlay;

    use super::*;
    use crate::kubelet::inspect;

    #[test]
    fn a_unit_reads_its_drop_ins_what_its_command_names_and_the_usual_places() {
        let tree = Overlay::of(&[
            (
                "/usr/lib/systemd/system/ssh.service",
                "[Service]\nEnvironmentFile=-/etc/default/ssh\nExecStart=/usr/sbin/sshd -D\n",
            ),
            (
                "/usr/lib/systemd/system/containerd.service",
                "[Service]\nExecStart=/usr/bin/containerd\n",
            ),
            (
                "/usr/lib/systemd/system/app.service",
                "[Service]\nExecStart=/bin/app --rules=/srv/rules /srv/site\n",
            ),
            (
                "/etc/containerd/config.toml",
                "imports = [\"/opt/more.toml\"]\n",
            ),
            ("/opt/more.toml", ""),
        ]);
        for (unit, path, is_read) in [
            (
                "ssh.service",
                "/etc/systemd/system/ssh.service.d/a.conf",
                true,
            ),
            ("ssh.service", "/etc/default/ssh", true),
            ("ssh.service", "/etc/ssh/sshd_config.d/a.conf", true),
            ("ssh.service", "/etc/ssh/ssh_known_hosts", false),
            ("ssh.service", "/etc/motd", false),
            ("containerd.service", "/etc/containerd/config.toml", true),
            ("containerd.service", "/opt/more.toml", true),
            (
                "containerd.service",
                "/etc/containerd/certs.d/a/hosts.toml",
                false,
            ),
            ("app.service", "/srv/rules", true),
            ("app.service", "/srv/site/index.html", false),
            (
                "systemd-journald.service",
                "/etc/systemd/journald.conf.d/a.conf",
                true,
            ),
            ("systemd-sysctl.service", "/etc/sysctl.d/a.conf", true),
        ] {
            let files = StartFiles::of(&tree, unit, &inspect(&tree));
            assert_eq!(files.has(&HostPath::clean(path)), is_read, "{unit} {path}");
        }
    }
}
