//! What mcfgd holds on a node. Each plan starts from one ledger and produces the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    claim::{Asked, Claim},
    item::{Fingerprint, Item, Step},
    sysctl_key::SysctlKey,
    time::Moment,
};
use crate::{
    base::{Content, Digest, HostPath},
    model::Rendering,
};

/// By key, the live value from before a managed file first set it.
pub type OriginalSysctls = BTreeMap<SysctlKey, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub rendering: Rendering,
    /// By physical path. Shared, since a revision copies the ledger.
    pub owned: BTreeMap<HostPath, Arc<Owned>>,
    /// Made by mcfgd, and removed once empty.
    pub folders: BTreeSet<HostPath>,
    /// Paths that are written but not active, because no action has made their service read them.
    pub inactive: BTreeMap<HostPath, Inactive>,
    /// A snippet folder that the unit's files no longer name. It must exist until systemd has reloaded them.
    pub lingering: Option<(HostPath, Moment)>,
    /// The digest of os-release, which changes with a new OS image.
    pub os: Option<Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub original_sysctls: OriginalSysctls,
    /// For each unit that a managed drop-in has turned on or off, whether it was running until then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ran_before: BTreeMap<String, bool>,
    /// On an ostree host, what mcfgd held in the deployment that ran before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_behind: Option<Deployment>,
}

/// Each ostree deployment has an /etc of its own, so a rollback of the OS brings mcfgd's earlier files back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    /// As [`Ledger::os`].
    pub os: Option<Digest>,
    pub owned: BTreeMap<HostPath, Arc<Owned>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    pub claim: Claim,
    pub placed: Fingerprint,
    /// What removal restores.
    pub original: Option<Item>,
    /// On an ostree host: nobody had edited the original, so it is whatever the running OS has in /usr/etc.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_os: bool,
    /// Kept so that removing the path can run its policy, even if the policy was deleted first.
    pub policy: Option<Asked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inactive {
    pub claim: Claim,
    pub since: Moment,
    /// True if the write only repaired drift, which never causes a Drain or a Reboot.
    pub repaired: bool,
}

impl Ledger {
    /// Drops the records from earlier boots, since a boot makes every written file active.
    pub fn at(mut self, now: &Moment) -> Self {
        self.inactive
            .retain(|_, inactive| inactive.since.boot == now.boot);
        self.lingering.take_if(|(_, since)| since.boot != now.boot);
        self
    }
}

/// One change, in full: all that it takes to apply it, to undo it, and to restore every original.
#[derive(Default, Serialize, Deserialize)]
pub struct Revision {
    pub ledger: Ledger,
    pub steps: Vec<Step>,
}

impl Revision {
    pub fn has_secrets(&self) -> bool {
        self.ledger.rendering.has_secrets() || self.steps.iter().any(|step| step.is_secret)
    }

    /// What it takes to make the steps in either direction.
    pub fn step_contents(&self) -> impl Iterator<Item = &Content> {
        let items = self
            .steps
            .iter()
            .flat_map(|step| step.before.iter().chain(&step.after));
        items.flat_map(Item::contents)
    }
}
