//! What a plan depends on, besides the rendering.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::HostPath,
    stored::{Ledger, Moment, Shape},
};

use super::files::disk::{Disk, Owner};
use crate::{
    kernel::Kernel,
    kubelet::{Kubelet, Rules},
};

pub struct Context<'a> {
    pub disk: &'a dyn Disk,
    /// As it is on `disk`.
    pub kubelet: &'a Kubelet,
    pub ledger: &'a Ledger,
    pub owner: Owner,
    pub now: &'a Moment,
    /// False under `--root`.
    pub live: bool,
    /// `None` under `--root`.
    pub kernel: Option<&'a dyn Kernel>,
    /// The rendering is an earlier revision, or that of a pool which the node joins. No content check refuses it.
    pub was_accepted: bool,
    /// It is a `rollback` or a `reset`, which the running pods never hold up.
    pub goes_back: bool,
    pub rules: &'a Rules,
    pub mode: Mode,
    /// In the mode `Undo`, the units that have failed on the files.
    pub failed_units: &'a BTreeSet<String>,
    pub repair: Repair,
    /// Drift that an earlier plan saw and did not repair.
    pub drifted: &'a BTreeMap<HostPath, Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// Writes files before the services start, and runs no policy. `was_whole` is true if every managed file was
    /// intact when the node went down, so that any difference came with this boot.
    Boot {
        was_whole: bool,
    },
    /// Rolls back files with which units failed at a later start, and restarts those whatever the policies say.
    Undo,
}

/// Whether drift is repaired, and which paths are left as they are regardless.
#[derive(Clone, Debug, Default)]
pub struct Repair {
    pub drift: bool,
    pub except: BTreeSet<HostPath>,
}
