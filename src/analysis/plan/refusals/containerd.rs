//! Judges containerd by its effective configuration: files that it will not read, and its cgroup driver.

use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath, Tree};

use crate::{
    checks::containerd::{CONFIG, USUAL_IMPORTS},
    kubelet::{Facts, View},
    plan::{Draft, PathChange},
    runtime::{Effective, Release, Runtime, physical},
};

impl Draft<'_> {
    pub(crate) fn check_containerd(&self, facts: &Facts, found: &mut Diagnostics) {
        if !self.concerns_containerd() {
            return;
        }
        let stock_kubelet = self.kubelet.with_files(&self.survey.stock);
        let views = self.views(&stock_kubelet);
        let all = |view: View| Effective::all(view, facts.containerd);
        let (stock, before, after) = (all(views.stock), all(views.before), all(views.after));
        let Some(likely) = after.first() else { return };
        for (path, wanted) in &self.layout.wanted {
            let warning = wanted.item.bytes().and_then(|bytes| {
                unread(likely, views.after.tree, path, bytes).or_else(|| discards(likely, path))
            });
            found.extend(warning.map(|warning| wanted.origin.blame(warning)));
        }

        let Some(change) = self.containerd_change() else {
            return;
        };
        let faults = Vec::from_iter(after.iter().map(|after| {
            let of_release = |config: &&Effective| config.release == after.release;
            let before = before.iter().find(of_release).or(before.first())?;
            let fault = self.cgroup_fault(facts, before, after)?;
            // Nothing may keep a node from getting its own files back.
            let is_stock = |stock: &Effective| {
                stock.cgroup_drivers() == after.cgroup_drivers()
                    && stock.default_handler() == after.default_handler()
            };
            Some(if stock.iter().find(of_release).is_some_and(is_stock) {
                fault.into_warning()
            } else {
                fault
            })
        }));
        // Where the release is not known, only what harms every release is certain.
        let is_certain = faults.iter().all(Option::is_some);
        if let Some(fault) = faults.into_iter().flatten().next() {
            let fault = if is_certain {
                fault
            } else {
                fault.into_warning()
            };
            found.push(self.blame_change(change, fault));
        }
    }

    /// Whether mcfgd has, or is about to give up, a file that may be containerd's. Then [`Facts::containerd`] is needed.
    pub fn concerns_containerd(&self) -> bool {
        self.layout.wanted.keys().any(is_containerds) || self.containerd_change().is_some()
    }

    /// A change to its unit, to its configuration or to a file that either names.
    fn containerd_change(&self) -> Option<&PathChange> {
        self.asked_change(|_| true)?;
        let views = self.views(&self.kubelet);
        let runtimes = [views.before, views.after]
            .into_iter()
            .filter_map(Runtime::of);
        let inputs = Vec::from_iter(runtimes.flat_map(|runtime| runtime.inputs));
        self.asked_change(|path| inputs.iter().any(|input| path.is_within(input.as_str())))
            .or_else(|| self.asked_change(is_containerds))
    }

    fn cgroup_fault(
        &self,
        facts: &Facts,
        before: &Effective,
        after: &Effective,
    ) -> Option<Diagnostic> {
        let kubelet = self.context.kubelet;
        let (old, new) = (before.cgroup_drivers(), after.cgroup_drivers());
        let old_default = old.get(&before.default_handler()).copied();
        let follows_runtime =
            after.release >= Release(2, 0) && kubelet.asks_runtime_for_cgroup_driver(facts);
        let own = kubelet.cgroup_driver()?;
        let in_use = old_default.filter(|_| follows_runtime).unwrap_or(own);
        let is_default = |name: &str| name == after.default_handler();
        let (name, driver) = new.iter().find(|(name, driver)| {
            let earlier = if is_default(name) {
                old_default
            } else {
                old.get(*name).copied()
            };
            **driver != in_use && earlier != Some(**driver)
        })?;
        let cause = if follows_runtime && is_default(name) {
            format!(
                "the kubelet's cgroup driver would change from {in_use} to {driver}, as it follows containerd's handler {name}"
            )
        } else {
            format!(
                "containerd's handler {name} would have the cgroup driver {driver}, but the kubelet has {in_use}"
            )
        };
        let remedy = format!(
            "set `SystemdCgroup = {}` in that handler's `options`",
            in_use == "systemd"
        );
        Some(Diagnostic::error(cause).help(remedy))
    }
}

fn is_containerds(path: &HostPath) -> bool {
    path.as_str().contains("containerd") || path.name() == "hosts.toml"
}

/// Why the file at the physical `path` has no effect, if so.
fn unread(
    config: &Effective,
    tree: &dyn Tree,
    path: &HostPath,
    bytes: &[u8],
) -> Option<Diagnostic> {
    let is = |path: &HostPath, usual: &str| physical(tree, &HostPath::clean(usual)) == *path;
    let is_hosts_file = path.name() == "hosts.toml"
        && ["/certs.d/", "/containerd/"]
            .iter()
            .any(|part| path.as_str().contains(part));
    let is_configuration = is(path, CONFIG)
        || USUAL_IMPORTS
            .iter()
            .any(|folder| is(&path.parent(), folder));
    let (cause, remedy) = if is_hosts_file {
        let top = path.parent().parent();
        if !config
            .registry_folders()
            .iter()
            .any(|folder| is(&top, folder.as_str()))
        {
            (
                format!("containerd's `config_path` is not {top}"),
                "set it to that one folder with a patch, as examples/registry-mirror.yaml does",
            )
        } else if config.release < Release(1, 7) && lacks_hosts(bytes) {
            (
                "containerd 1.6 discards a hosts.toml that has no `host` table".to_owned(),
                "add the line `[host]` at its end",
            )
        } else {
            return None;
        }
    } else if is_configuration && !config.reads(tree, path) {
        (
            format!(
                "containerd reads {}, which does not import it",
                config.files.paths().next()?
            ),
            "patch that file with `spec.filePatches` instead",
        )
    } else {
        return None;
    };
    let warning = Diagnostic::warning(format!("{path} has no effect: {cause}"));
    Some(
        warning
            .help(remedy)
            .without_effect(std::slice::from_ref(path)),
    )
}

fn lacks_hosts(bytes: &[u8]) -> bool {
    let document = String::from_utf8_lossy(bytes).parse::<toml_edit::DocumentMut>();
    document.is_ok_and(|document| !document.contains_key("host"))
}

fn discards(config: &Effective, path: &HostPath) -> Option<Diagnostic> {
    let earlier = config.discarded_by(path)?;
    let warning = Diagnostic::warning(format!(
        "on containerd 1, {path} replaces all the CRI settings of {earlier}"
    ));
    Some(warning.help("patch that file with `spec.filePatches` instead"))
}
