//! What a plan does to the kernel's live sysctls, and the keys that it refuses.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    stored::{OriginalSysctls, Purpose, SysctlChange, SysctlKey},
};

use super::files::{Application, KernelFiles};
use crate::{
    kernel::{
        Absence, Effective, Kernel, Line, Reading, SYSCTL, Sysctls, is_met, is_same_value,
        misspelt_name, why_missing,
    },
    plan::Draft,
};

struct Planner<'a> {
    draft: &'a Draft<'a>,
    files: &'a KernelFiles<'a>,
    kernel: &'a dyn Kernel,
    /// What the files set before the plan and after it, with each glob expanded.
    before: BTreeMap<SysctlKey, Effective>,
    after: BTreeMap<SysctlKey, Effective>,
}

/// Also brings `originals` up to date.
pub fn plan(
    draft: &Draft,
    files: &KernelFiles,
    kernel: &dyn Kernel,
    originals: &mut OriginalSysctls,
    found: &mut Diagnostics,
) -> Vec<SysctlChange> {
    if files.is_idle() {
        return Vec::new();
    }
    let planner = Planner {
        draft,
        files,
        kernel,
        before: Sysctls::read(draft.before()).expand(kernel),
        after: Sysctls::read(draft.layout.tree()).expand(kernel),
    };
    found.extend(files.check_policy(&SYSCTL));
    let mut changes = Vec::new();
    for (key, setting) in &planner.after {
        let live = kernel.sysctl(key);
        found.extend(planner.check_key(key, setting, &live));
        if let Reading::Value(value) = &live
            && files.is_concerned(&setting.line)
            && !planner.was_managed(key)
        {
            originals
                .entry(key.clone())
                .or_insert_with(|| value.clone());
        }
        changes.extend(planner.change(key, setting, live));
    }
    changes.extend(planner.restorations(originals, found));
    originals.retain(|key, _| {
        planner
            .after
            .get(key)
            .is_some_and(|setting| files.is_managed(&setting.line))
    });
    changes
}

impl Planner<'_> {
    fn was_managed(&self, key: &SysctlKey) -> bool {
        let physical = self
            .before
            .get(key)
            .and_then(|old| self.draft.before().resolve(&old.line.file).ok());
        physical.is_some_and(|physical| self.draft.context.ledger.owned.contains_key(&physical))
    }

    fn check_key(
        &self,
        key: &SysctlKey,
        setting: &Effective,
        live: &Reading,
    ) -> Option<Diagnostic> {
        let line = &setting.line;
        if !matches!(live, Reading::Missing | Reading::Group)
            || setting.assignment.may_fail
            || !self.files.is_new(line)
        {
            return None;
        }
        let name = self.files.quote(line, &key.to_string());
        let finding = match why_missing(self.kernel, key) {
            Absence::Interface(_) => Diagnostic::warning(format!(
                "{name} is set only once its network interface exists"
            ))
            .help("check the interface's name; a `-` before the key silences this"),
            Absence::Module(Some(module)) if self.draft.loads_module(module) => return None,
            Absence::Module(module) => Diagnostic::warning(format!(
                "{name} cannot be set until its kernel module is loaded"
            ))
            .help(format!(
                "list {} in /etc/modules-load.d, with a Restart of systemd-modules-load.service",
                module.unwrap_or("the module")
            )),
            Absence::Unknown => {
                let fault = Diagnostic::error(format!("the kernel has no sysctl {name}"));
                match misspelt_name(self.kernel, key) {
                    _ if *live == Reading::Group => fault.help("`sysctl -a` lists the keys in that group"),
                    Some(near) if !self.may_come_with_module(key) => fault.help(format!("did you mean `{near}`?")),
                    _ => fault.into_warning().help(
                        "systemd skips the line; remove it, or put a `-` before a key that only some nodes have",
                    ),
                }
            }
        };
        Some(self.files.place(line, finding))
    }

    /// Whether a module that comes with this change may bring the key. The health gate will tell.
    fn may_come_with_module(&self, key: &SysctlKey) -> bool {
        self.draft.changes_modules() && self.kernel.matching(&siblings(key)).is_empty()
    }

    /// Whether the plan knows that systemd will skip the key, or that it cannot be read back.
    fn is_known_to_fail(&self, key: &SysctlKey, line: &Line, live: &Reading) -> bool {
        let is_binding = self.files.is_binding(line);
        match live {
            Reading::Value(_) => false,
            Reading::Unreadable => !is_binding,
            Reading::Missing | Reading::Group => {
                why_missing(self.kernel, key) == Absence::Unknown
                    && !(is_binding && self.may_come_with_module(key))
            }
        }
    }

    fn change(&self, key: &SysctlKey, setting: &Effective, live: Reading) -> Option<SysctlChange> {
        let line = &setting.line;
        let target = &setting.assignment.value;
        let earlier = live.clone().value();
        let is_verified = self.files.is_concerned(line)
            && !setting.assignment.may_fail
            && !self.is_known_to_fail(key, line, &live);
        let differs = earlier
            .as_ref()
            .is_some_and(|earlier| !is_met(target, earlier));
        let purpose = match self.files.application {
            Application::Restart | Application::Reboot if is_verified => Purpose::Set,
            Application::OtherUnit if is_verified => Purpose::MaybeSet,
            Application::Restart if !differs || !self.kernel.takes_sysctls() => return None,
            Application::Restart if self.is_set_at_run_time(key, setting) => Purpose::Keep,
            Application::Restart => Purpose::SideEffect,
            _ => return None,
        };
        Some(SysctlChange {
            key: key.clone(),
            purpose,
            earlier,
            target: target.clone(),
            in_old_files: self.before.get(key).map(|old| old.assignment.value.clone()),
            read_back: None,
        })
    }

    /// systemd-sysctl applies every file again, also for a key that the change leaves alone and that something else,
    /// such as a network plugin, has set since.
    fn is_set_at_run_time(&self, key: &SysctlKey, setting: &Effective) -> bool {
        let is_unchanged = self
            .before
            .get(key)
            .is_some_and(|old| is_same_value(&old.assignment.value, &setting.assignment.value));
        let inactive = &self.draft.context.ledger.inactive;
        let was_applied = !inactive.contains_key(&self.files.physical(&setting.line));
        is_unchanged && was_applied && !self.files.is_concerned(&setting.line)
    }

    /// The keys that a managed file has set, and that no file sets any more.
    fn restorations(
        &self,
        originals: &OriginalSysctls,
        found: &mut Diagnostics,
    ) -> Vec<SysctlChange> {
        let mut changes = Vec::new();
        if self.files.application != Application::Restart {
            return changes;
        }
        for (key, old) in &self.before {
            if self.after.contains_key(key) || !self.was_managed(key) {
                continue;
            }
            let Some(live) = self.kernel.sysctl(key).value() else {
                continue;
            };
            let original = originals.get(key);
            let stays = |why: &str| {
                Diagnostic::warning(format!(
                    "{key} keeps its live value until the next boot, because {why}"
                ))
                .help("set it by hand if it must change sooner")
            };
            match original {
                Some(original) if *original == live => {}
                _ if !is_met(&old.assignment.value, &live) => {
                    found.push(stays("something else has set it since"))
                }
                None => found.push(stays("its earlier value is not known")),
                Some(original) => changes.push(SysctlChange {
                    key: key.clone(),
                    purpose: Purpose::Restore,
                    earlier: Some(live),
                    target: original.clone(),
                    in_old_files: Some(old.assignment.value.clone()),
                    read_back: None,
                }),
            }
        }
        changes
    }
}

/// The glob for all keys in the same group as `key`.
fn siblings(key: &SysctlKey) -> SysctlKey {
    let mut parts = key.parts();
    parts.pop();
    SysctlKey::new(&format!("/{}/*", parts.join("/")))
}
