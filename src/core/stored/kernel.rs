//! What a change does to the running kernel, with what it takes to verify and undo that.

use serde::{Deserialize, Serialize};

use super::sysctl_key::SysctlKey;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SysctlChange {
    pub key: SysctlKey,
    pub purpose: Purpose,
    /// The live value before the change. `None` if the kernel lacked the key.
    pub earlier: Option<String>,
    /// The live value that the change gives it.
    pub target: String,
    /// What the old files set, and so what systemd-sysctl writes in a rollback.
    pub in_old_files: Option<String>,
    /// The live value just after the change's actions.
    pub read_back: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// A changed file sets it, and the policy applies that file. The change is rolled back unless it is live.
    Set,
    /// A changed file sets it, and the policy runs a unit that may or may not apply that file.
    MaybeSet,
    /// No file sets it any more, so mcfgd itself writes the original value.
    Restore,
    /// The restart of systemd-sysctl sets it too. It is not verified, but a rollback undoes it.
    SideEffect,
    /// The restart of systemd-sysctl overwrites a value that was set at run time, so mcfgd writes that value again.
    Keep,
}

/// A name that a changed file asks to have loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModuleLoad {
    /// The module of that name, or those that have it as an alias. One of them must load.
    pub modules: Vec<String>,
    pub was_loaded: bool,
}
