//! One entry as a MachineConfig declares it, before it is merged with other objects' entries.

use super::source::Source;
use crate::{
    base::{Diagnostic, HostPath, Place},
    model::Account,
};

/// One path as one object gives it. What it leaves out may come from an earlier object.
#[derive(Clone, Debug)]
pub struct Declared {
    pub path: HostPath,
    pub place: Place,
    pub body: DeclaredBody,
    pub mode: Option<u32>,
    /// Kept here until the object's `uncheckedPaths` are known.
    pub mode_slip: Option<Box<Diagnostic>>,
    pub user: Option<Account>,
    pub group: Option<Account>,
    pub overwrite: Option<bool>,
    /// The unit, if this is one of its drop-ins.
    pub unit: Option<String>,
}

#[derive(Clone, Debug)]
pub enum DeclaredBody {
    File {
        contents: Option<Source>,
        append: Vec<Source>,
    },
    Folder,
    Link {
        target: String,
    },
}
