//! With `protectKernelDefaults`, the kubelet exits unless some sysctls have its values. A running node has them only
//! because an earlier kubelet set them, so a restart proves nothing about the next boot.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    stored::SysctlKey,
};

use super::contents::{Waiver, apply_waiver};
use crate::{
    kernel::{SYSCTL, Sysctls, integers},
    kubelet::View,
    plan::Draft,
};

/// Each key, the kubelet's value, and whether that is the kernel's default too.
const NEEDED: [(&str, i128, bool); 6] = [
    ("vm.overcommit_memory", 1, false),
    ("vm.panic_on_oom", 0, true),
    ("kernel.panic", 10, false),
    ("kernel.panic_on_oops", 1, false),
    ("kernel.keys.root_maxkeys", 1_000_000, true),
    ("kernel.keys.root_maxbytes", 25_000_000, true),
];

impl Draft<'_> {
    pub(crate) fn check_kernel_defaults(&self, found: &mut Diagnostics) {
        let change = self.asked_change(|path| self.concerns_kubelet(path));
        let Some(change) = change.or_else(|| self.asked_change(|path| SYSCTL.has(path))) else {
            return;
        };
        let lacking = missing(self.views(&self.kubelet).after);
        if lacking.is_empty() {
            return;
        }
        let stock_kubelet = self.kubelet.with_files(&self.survey.stock);
        let views = self.views(&stock_kubelet);
        let is_known_in = |view| {
            let earlier = missing(view);
            lacking.iter().all(|line| earlier.contains(line))
        };
        // The platform may have other ways to set them, and answers for its own files.
        if is_known_in(views.stock) {
            return;
        }
        let fault = Diagnostic::error(format!(
            "with `protectKernelDefaults`, the kubelet would not start after the next boot: no file sets {}",
            text::list(&lacking)
        ))
        .help("put those lines in a file in /etc/sysctl.d, in the same change or an earlier one");
        let waiver = if is_known_in(views.before) {
            Some(Waiver::InUse)
        } else {
            // A sysctl file that is deleted has no object left to list it.
            let setter = self.kubelet.file_that_sets("protectKernelDefaults");
            let mut files = setter.into_iter().chain([&change.claim.declared]);
            let is_unchecked = files.any(|file| self.desired.is_unchecked(file));
            is_unchecked.then_some(Waiver::Unchecked)
        };
        found.push(self.blame_change(change, apply_waiver(fault, waiver)));
    }
}

/// The lines that the node's files lack.
fn missing(view: View) -> Vec<String> {
    if view.kubelet.setting("protectKernelDefaults") != Some(&true.into()) {
        return Vec::new();
    }
    let sysctls = Sysctls::read(view.tree);
    let is_met = |(key, value, is_default): &(&str, i128, bool)| {
        let line = sysctls.assignment(&SysctlKey::new(key));
        line.map_or(*is_default, |line| {
            integers(&line.assignment.value) == Some(vec![*value])
        })
    };
    let unmet = NEEDED.iter().filter(|needed| !is_met(needed));
    unmet
        .map(|(key, value, _)| format!("`{key} = {value}`"))
        .collect()
}
