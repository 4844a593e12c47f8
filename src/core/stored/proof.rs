//! What the node knows about its configuration. The fields are private, so only this file changes it.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    awaited::{Awaited, Start},
    baseline::Baseline,
    sign::{Doubt, Sign},
};
use crate::base::HostPath;

/// A node with no doubt, nothing broken and nothing awaited is proven. It can have all three at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    /// The gate could not see these signs hold, and keeps looking.
    doubts: Vec<Doubt>,
    /// The boot in which the last doubt came up.
    doubted_in: Option<String>,
    broken: Option<Broken>,
    awaited: Option<Awaited>,
    /// What the gate asked of the cluster's last change. It asks again when a soak ends.
    last_gate: Option<Baseline>,
    /// The last soak at whose end it did.
    judged_soak: Option<String>,
}

/// The old files are back, and the node still does not work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broken {
    pub cause: String,
    /// These must hold for the node to count as healthy again.
    pub signs: BTreeSet<Sign>,
}

/// What one run of the gate has shown.
pub struct Evidence<'a> {
    pub held: &'a BTreeSet<Sign>,
    pub doubts: Vec<Doubt>,
    pub boot: &'a str,
}

impl Proof {
    pub fn is_complete(&self) -> bool {
        self.doubts.is_empty() && self.broken.is_none() && self.awaited.is_none()
    }

    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    pub fn broken(&self) -> Option<&Broken> {
        self.broken.as_ref()
    }

    pub fn awaited(&self) -> Option<&Awaited> {
        self.awaited.as_ref()
    }

    /// The files that are awaited can then no longer go back to an earlier value of a Secret.
    pub fn withhold_secrets(&mut self) {
        let undo = self.awaited.iter_mut().flat_map(|it| it.undo.values_mut());
        for entry in undo.flatten() {
            Arc::make_mut(entry).withhold_secret();
        }
    }

    pub fn last_gate(&self) -> Option<&Baseline> {
        self.last_gate.as_ref()
    }

    pub fn judged_soak(&self) -> Option<&String> {
        self.judged_soak.as_ref()
    }

    pub fn has_booted_since_doubt(&self, boot: &str) -> bool {
        self.doubted_in.as_deref() != Some(boot)
    }

    /// The signs that are in doubt or broken.
    pub fn open_signs(&self) -> BTreeSet<Sign> {
        let doubted = self.doubts.iter().map(|doubt| &doubt.sign);
        let broken = self.broken.iter().flat_map(|broken| &broken.signs);
        doubted.chain(broken).cloned().collect()
    }

    /// Whether a unit has yet to load the file that is declared as `path`.
    pub fn awaits(&self, path: &HostPath) -> bool {
        self.awaited()
            .is_some_and(|awaited| awaited.undo.contains_key(path))
    }

    /// What a gate has seen replaces what was known of the same signs.
    pub fn learn(&mut self, evidence: Evidence) {
        let Evidence { held, doubts, boot } = evidence;
        self.forget(|sign| !sign.is_past() && held.iter().any(|seen| sign.is_like(seen)));
        // Under `--root` there is no boot, and nothing will ever be verified.
        if boot.is_empty() || doubts.is_empty() {
            return;
        }
        let is_replaced = |old: &Doubt| {
            let replaces =
                |new: &Doubt| new == old || (new.sign == old.sign && old.sign != Sign::Change);
            doubts.iter().any(replaces)
        };
        self.doubts.retain(|old| !is_replaced(old));
        self.doubts.extend(doubts);
        self.doubted_in = Some(boot.to_owned());
    }

    /// A second look adds no doubt. It ends some, and gives the others their current reason.
    pub fn relearn(&mut self, held: &BTreeSet<Sign>, current: &[Doubt]) {
        self.forget(|sign| held.contains(sign));
        for doubt in &mut self.doubts {
            if let Some(now) = current.iter().find(|now| now.sign == doubt.sign) {
                doubt.reason.clone_from(&now.reason);
            }
        }
    }

    /// Ends the doubt about each sign that `is_settled` picks, and no longer counts it as broken.
    pub fn forget(&mut self, is_settled: impl Fn(&Sign) -> bool) {
        self.doubts.retain(|doubt| !is_settled(&doubt.sign));
        self.broken.take_if(|broken| {
            broken.signs.retain(|sign| !is_settled(sign));
            broken.signs.is_empty()
        });
    }

    /// A person has looked at the node. Returns whether anything was waiting for that.
    pub fn accept(&mut self) -> bool {
        let was_open = !self.open_signs().is_empty();
        self.forget(|_| true);
        was_open
    }

    /// The node has a new configuration. `gate` is what a soak should ask again.
    pub fn begin_anew(&mut self, gate: Option<Baseline>) {
        self.doubts.retain(|doubt| !doubt.sign.is_past());
        self.last_gate = gate;
    }

    pub fn break_down(&mut self, cause: String, mut signs: BTreeSet<Sign>) {
        signs.extend(
            self.broken
                .take()
                .into_iter()
                .flat_map(|earlier| earlier.signs),
        );
        self.broken = Some(Broken { cause, signs });
    }

    pub fn set_awaited(&mut self, awaited: Option<Awaited>) {
        self.awaited = awaited;
    }

    /// `unit` has got past `start`, and needs none of `done` any more.
    pub fn note_start(&mut self, unit: &str, start: Start, done: &BTreeSet<HostPath>) {
        let Some(mut awaited) = self.awaited.take() else {
            return;
        };
        if let Some(reader) = awaited.readers.get_mut(unit) {
            reader.start = start;
            reader.paths.retain(|path| !done.contains(path));
        }
        for path in done {
            awaited
                .loaded_by
                .entry(path.clone())
                .or_default()
                .insert(unit.to_owned());
        }
        self.awaited = awaited.tidied();
    }

    pub fn note_soak(&mut self, soak: String) {
        self.judged_soak = Some(soak);
    }
}
