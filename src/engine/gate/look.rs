//! What the gate asks of a host, and what it hears back.

use std::collections::BTreeSet;

use futures_util::{future::LocalBoxFuture, stream::LocalBoxStream};
use mcfgd_core::{
    model::Censor,
    stored::{Doubt, Failure, Sign},
};

use crate::fault::Fault;

/// Why the gate runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    Change,
    /// The old files are back, because the sign `cause` failed.
    Rollback {
        cause: Option<Sign>,
    },
    /// Units have started with files that were written earlier.
    NextStart,
    /// The node is a canary whose soak has ended.
    SoakEnd,
    /// One look at each of these signs, whatever was so before.
    Recheck(BTreeSet<Sign>),
}

#[derive(Clone, Debug)]
pub struct Terms {
    pub trigger: Trigger,
    /// Staying up counts from this time since boot, or from the unit's start if that is later.
    pub since: u64,
    pub after_boot: bool,
    /// What failed in the last attempt at the same change.
    pub suspect: Option<Sign>,
}

impl Terms {
    pub fn new(trigger: Trigger) -> Self {
        Self {
            trigger,
            since: 0,
            after_boot: false,
            suspect: None,
        }
    }

    /// Whether the node should be as it was before the change.
    pub fn has_old_files(&self) -> bool {
        matches!(self.trigger, Trigger::Rollback { .. })
    }
}

pub struct Watch<'a> {
    /// They all run at the same time. Of several that fail together the first is named.
    pub series: Vec<Series<'a>>,
    /// Ends when the time for coming up has run out.
    pub deadline: LocalBoxFuture<'a, ()>,
}

/// The looks at one sign. The last one stands when they end.
pub struct Series<'a> {
    pub sign: Sign,
    pub looks: Looks<'a>,
}

pub type Looks<'a> = LocalBoxStream<'a, Result<Look, Fault>>;

/// What one look found.
#[derive(Clone, Debug, PartialEq)]
pub enum Look {
    Good,
    /// It is too early to tell. Nothing else runs out of time meanwhile.
    Settling,
    /// Not yet. If it is still so at the deadline, the gate fails.
    Awaited(Failure),
    /// Not yet. If it is still so at the deadline, the change stays but is not verified.
    Hoped(Doubt),
    /// The change stays but is not verified. Waiting would not help.
    Doubted(Doubt),
    /// The gate fails. Waiting would not help.
    Bad(Failure),
}

impl Look {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Doubted(_) | Self::Bad(_))
    }

    /// A cause may quote the container runtime, which may quote a file.
    pub fn censored(mut self, censor: &Censor) -> Self {
        match &mut self {
            Self::Good | Self::Settling => {}
            Self::Awaited(failure) | Self::Bad(failure) => {
                failure.cause = censor.text(&failure.cause)
            }
            Self::Hoped(doubt) | Self::Doubted(doubt) => doubt.reason = censor.text(&doubt.reason),
        }
        self
    }

    pub(super) fn is_open(&self, is_late: bool) -> bool {
        match self {
            Self::Settling => true,
            Self::Awaited(_) | Self::Hoped(_) => !is_late,
            Self::Good | Self::Doubted(_) | Self::Bad(_) => false,
        }
    }

    pub(super) fn troubled_sign(&self) -> Option<&Sign> {
        match self {
            Self::Good | Self::Settling => None,
            Self::Awaited(failure) | Self::Bad(failure) => failure.sign.as_ref(),
            Self::Hoped(doubt) | Self::Doubted(doubt) => Some(&doubt.sign),
        }
    }
}
