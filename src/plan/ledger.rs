//! What mcfgd holds on a node. Each plan starts from one ledger and produces the next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Asked, Fingerprint, Item};
use crate::{
    base::{Digest, HostPath},
    model::Rendering,
};

/// A time that can be compared with systemd's, and that no change of the clock disturbs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub boot: String,
    pub micros: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub rendering: Rendering,
    /// By physical path.
    pub owned: BTreeMap<HostPath, Owned>,
    /// Made by mcfgd, and removed once empty.
    pub folders: BTreeSet<HostPath>,
    /// Changed with no action to make the change take effect.
    pub inactive: BTreeMap<HostPath, Inactive>,
    /// A `--config-dir` that the files no longer name, but the unit as systemd has loaded it may.
    pub lingering: Option<(HostPath, Moment)>,
    /// Of os-release, to tell when a new OS image has come.
    pub os: Option<Digest>,
}

/// Who asked for a path, and how. Policies match on this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub declared: HostPath,
    pub object: String,
    /// The unit under which it was declared as a drop-in.
    pub unit: Option<String>,
    /// A patched static pod's manifest, which stays the platform's to rewrite.
    pub patched: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    pub claim: Claim,
    pub placed: Fingerprint,
    /// What removal restores.
    pub original: Option<Item>,
    /// For a removal that comes after the policy has gone.
    pub policy: Option<Asked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inactive {
    pub claim: Claim,
    pub since: Moment,
    /// Only put back as it had been, which never causes a Drain or Reboot.
    pub repaired: bool,
}

impl Ledger {
    /// Forgets what a reboot has settled.
    pub fn at(mut self, now: &Moment) -> Self {
        self.inactive
            .retain(|_, inactive| inactive.since.boot == now.boot);
        self.lingering.take_if(|(_, since)| since.boot != now.boot);
        self
    }
}
