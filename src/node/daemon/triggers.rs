//! Turns file events into "reconcile now": after a burst, and never in the middle of a write.

use std::{collections::HashMap, time::Duration};

use mcfgd_core::base::HostPath;
use mcfgd_host::{Interest, Notice, Touch};
use tokio::time::Instant;

/// Events this close together are one burst. So is one that comes while the plan is being made.
const QUIET: Duration = Duration::from_millis(30);
/// Long enough for `rm *; cp …`, or for an object to move from one file to another.
const QUIET_FOR_REMOVALS: Duration = Duration::from_secs(2);
/// A host that never falls quiet is looked at anyway.
const LONGEST_BURST: Duration = Duration::from_secs(2);
/// A write that has stalled this long counts as finished, as some writers never close their file.
const STALLED_HOST_WRITE: Duration = Duration::from_secs(2);
const STALLED_MANIFEST_WRITE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Triggers {
    /// The first and the last event that no reconcile has seen yet.
    burst: Option<(Instant, Instant)>,
    /// Files being written, each with when to stop waiting for it.
    writing: HashMap<HostPath, (Interest, Instant)>,
    manifests_changed: Option<Instant>,
    manifests_quiet: Option<Instant>,
    /// A command has ended, which went by the settings as they are now.
    pub command_ended: bool,
    /// Counts changes to the manifests.
    pub generation: u64,
}

impl Triggers {
    pub fn note(&mut self, notice: Notice, now: Instant) {
        let Notice {
            path,
            interest,
            touch,
        } = notice;
        self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
        self.command_ended |= interest == Interest::Lock && touch == Touch::Finished;
        if interest == Interest::Manifests {
            self.generation += 1;
            self.manifests_changed = Some(now);
            self.wait_until(
                now + if touch == Touch::Removed {
                    QUIET_FOR_REMOVALS
                } else {
                    QUIET
                },
            );
        }
        let patience = if interest == Interest::Manifests {
            STALLED_MANIFEST_WRITE
        } else {
            STALLED_HOST_WRITE
        };
        match touch {
            Touch::Writing => self.writing.extend([(path, (interest, now + patience))]),
            Touch::Finished | Touch::Removed => self
                .writing
                .retain(|file, _| !file.is_within(path.as_str())),
            Touch::Attributes => {}
        }
    }

    fn wait_until(&mut self, quiet: Instant) {
        self.manifests_quiet = self.manifests_quiet.max(Some(quiet));
    }

    fn writes_end(&self, interest: Interest) -> Option<Instant> {
        self.writing
            .values()
            .filter(|(of, _)| *of == interest)
            .map(|(_, stalled)| *stalled)
            .max()
    }

    /// When the manifests may next be read, if they have changed.
    fn manifests_due(&self) -> Option<Instant> {
        self.manifests_quiet
            .max(self.writes_end(Interest::Manifests))
    }

    /// When to reconcile, if at all.
    pub fn due(&self) -> Option<Instant> {
        let after = |(first, last): (Instant, Instant)| {
            self.writes_end(Interest::Host)
                .unwrap_or(last)
                .max(last + QUIET)
                .min(first + LONGEST_BURST)
        };
        self.burst
            .map(after)
            .into_iter()
            .chain(self.manifests_due())
            .min()
    }

    /// A reconcile begins. Returns whether it may read the manifests.
    pub fn begin(&mut self, now: Instant) -> bool {
        self.burst = None;
        self.writing.retain(|_, (_, stalled)| *stalled > now);
        self.manifests_quiet.take_if(|quiet| *quiet <= now);
        self.manifests_due().is_none()
    }

    /// Whether the manifests have been still for long enough to act on a removal. If not, it falls due then.
    pub fn allow_removal(&mut self, now: Instant) -> bool {
        let quiet = self
            .manifests_changed
            .map(|changed| changed + QUIET_FOR_REMOVALS)
            .filter(|quiet| *quiet > now);
        quiet.inspect(|quiet| self.wait_until(*quiet)).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(touch: Touch) -> Notice {
        Notice {
            path: HostPath::clean("/m/a.yaml"),
            interest: Interest::Manifests,
            touch,
        }
    }

    #[test]
    fn a_file_is_not_read_until_its_write_has_finished() {
        let (mut triggers, start) = (Triggers::default(), Instant::now());
        triggers.note(manifest(Touch::Writing), start);
        let later = start + STALLED_MANIFEST_WRITE / 2;
        assert!(!triggers.begin(later));
        triggers.note(manifest(Touch::Finished), later);
        assert_eq!(triggers.due(), Some(later + QUIET));
        assert!(triggers.begin(later + QUIET));
        assert_eq!(triggers.due(), None);
    }

    #[test]
    fn a_removal_waits_for_a_quiet_moment() {
        let (mut triggers, start) = (Triggers::default(), Instant::now());
        triggers.note(manifest(Touch::Finished), start);
        assert!(triggers.begin(start + QUIET) && !triggers.allow_removal(start + QUIET));
        assert_eq!(triggers.due(), Some(start + QUIET_FOR_REMOVALS));
        assert!(
            triggers.begin(start + QUIET_FOR_REMOVALS)
                && triggers.allow_removal(start + QUIET_FOR_REMOVALS)
        );
    }
}
