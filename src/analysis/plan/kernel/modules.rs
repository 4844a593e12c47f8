//! The kernel modules that a plan loads, and the names that it refuses. mcfgd never unloads one.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    stored::ModuleLoad,
};

use super::files::{Application, KernelFiles};
use crate::{
    kernel::{Kernel, Lookup, MODULES_LOAD, ModuleIndex, normalized},
    plan::Draft,
};

/// The modules that the health gate must find loaded.
pub fn plan(
    draft: &Draft,
    files: &KernelFiles,
    kernel: &dyn Kernel,
    found: &mut Diagnostics,
) -> Vec<ModuleLoad> {
    if files.is_idle() {
        return Vec::new();
    }
    found.extend(files.check_policy(&MODULES_LOAD));
    let index = ModuleIndex::new(draft.layout.tree(), &kernel.release());
    let lines = MODULES_LOAD.drop_ins.lines(draft.layout.tree());
    let mut loads = Vec::new();
    for line in lines.iter().filter(|line| files.is_concerned(line)) {
        // Debian's /etc/modules allows options after the name.
        let name = line
            .text
            .split_ascii_whitespace()
            .next()
            .unwrap_or_default();
        let modules = match index.look_up(name) {
            Lookup::Loadable(modules) => modules,
            Lookup::Unknown if files.is_binding(line) => vec![normalized(name)],
            Lookup::Missing if files.is_new(line) && !kernel.is_loaded(&normalized(name)) => {
                let message = format!(
                    "the kernel {} has no module {}",
                    kernel.release(),
                    files.quote(line, name)
                );
                let fault = Diagnostic::error(message)
                    .help("correct the name, or add the module to the OS image");
                found.push(files.place(line, fault));
                continue;
            }
            _ => continue,
        };
        let was_loaded = modules.iter().any(|module| kernel.is_loaded(module));
        loads.push(ModuleLoad {
            modules,
            was_loaded,
        });
    }

    let listed = BTreeSet::from_iter(lines.iter().map(|line| normalized(&line.text)));
    let was_listed = MODULES_LOAD
        .drop_ins
        .lines(draft.before())
        .into_iter()
        .map(|line| normalized(&line.text));
    let dropped = BTreeSet::from_iter(
        was_listed.filter(|name| !listed.contains(name) && kernel.is_loaded(name)),
    );
    if !dropped.is_empty() && files.application != Application::Reboot {
        found.push(
            Diagnostic::warning(format!(
                "mcfgd unloads no module, so these stay loaded until the next boot: {}",
                text::list(dropped)
            ))
            .help("use `modprobe -r` if one must go sooner"),
        );
    }
    match files.application {
        Application::Restart | Application::Reboot => loads,
        Application::OtherUnit | Application::None => Vec::new(),
    }
}

impl Draft<'_> {
    /// Whether a modules-load.d file will list `module`.
    pub(crate) fn loads_module(&self, module: &str) -> bool {
        let lines = MODULES_LOAD.drop_ins.lines(self.layout.tree());
        lines.iter().any(|line| normalized(&line.text) == module)
    }

    pub(crate) fn changes_modules(&self) -> bool {
        self.changes
            .iter()
            .any(|change| MODULES_LOAD.has(&change.claim.declared))
    }
}
