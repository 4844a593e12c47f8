//! What a drain carries from one pass to the next. The caller stores it, so it survives restarts.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::object::Pod;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DrainMemory {
    /// What `doNotDisruptToleration` and `forceAfter` count from: the first pass that worked, moved on by outages.
    origin: Option<Timestamp>,
    /// Since when passes have failed. Nothing is evicted meanwhile, so no pod has used that time.
    interrupted: Option<Timestamp>,
    /// The UIDs of the pods that were there once the cordon had taken effect. Times would depend on two clocks.
    residents: Option<BTreeSet<String>>,
}

impl DrainMemory {
    pub fn interrupt(&mut self, now: Timestamp) {
        self.interrupted.get_or_insert(now);
    }

    /// Returns the origin of the clocks.
    pub(super) fn resume(&mut self, now: Timestamp) -> Timestamp {
        let lost = now.duration_since(self.interrupted.take().unwrap_or(now).min(now));
        *self.origin.insert(
            self.origin
                .and_then(|origin| origin.checked_add(lost).ok())
                .unwrap_or(now),
        )
    }

    /// For a node that was open to the scheduler: whatever came meanwhile is an ordinary pod.
    pub(super) fn forget_residents(&mut self) {
        self.residents = None;
    }

    pub(super) fn note_residents(&mut self, pods: &[Pod]) {
        self.residents
            .get_or_insert_with(|| pods.iter().map(|pod| pod.metadata.uid.clone()).collect());
    }

    pub(super) fn is_newcomer(&self, pod: &Pod) -> bool {
        self.residents
            .as_ref()
            .is_some_and(|residents| !residents.contains(&pod.metadata.uid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clocks_stand_still_while_passes_fail() {
        let (at, mut memory) = (
            |second| Timestamp::from_second(second).unwrap(),
            DrainMemory::default(),
        );
        memory.interrupt(at(0));
        assert_eq!(
            [memory.resume(at(100)), memory.resume(at(110))],
            [at(100); 2]
        );
        memory.interrupt(at(120));
        memory.interrupt(at(500));
        assert_eq!(
            [memory.resume(at(1120)), memory.resume(at(1130))],
            [at(1100); 2]
        );
        // The clock was set back.
        memory.interrupt(at(1140));
        assert_eq!(memory.resume(at(50)), at(1100));
    }
}
