//! When to render. One `kubectl apply` brings several objects, such as a file and its policy, and they should make
//! one rendering.

use std::time::Duration;

use tokio::time::Instant;

/// Objects are rendered once they have been left alone this long.
const QUIET: Duration = Duration::from_secs(2);
/// Steady edits put a rendering off for no longer than this.
const LONGEST_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Debounce {
    unrendered: Option<Burst>,
}

/// When the first and the last of a series of edits came.
#[derive(Clone, Copy)]
struct Burst {
    first: Instant,
    last: Instant,
}

impl Debounce {
    pub fn note_edit(&mut self, now: Instant) {
        let first = self.unrendered.map_or(now, |burst| burst.first);
        self.unrendered = Some(Burst { first, last: now });
    }

    /// When to render, if there are edits.
    pub fn due(&self) -> Option<Instant> {
        let burst = self.unrendered?;
        Some((burst.last + QUIET).min(burst.first + LONGEST_DELAY))
    }

    /// Whether to render now. If so, the edits are forgotten.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let is_due = self.due().is_some_and(|due| due <= now);
        if is_due {
            self.unrendered = None;
        }
        is_due
    }
}
