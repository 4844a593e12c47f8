//! Whether an object is live, in the three conditions that Flux's kstatus and the Argo CD health check read.

use super::conditions::{Announce, Cause, Conditions};
use crate::crd::{ConditionType, Reason};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready(Cause),
    /// It is on its way.
    Reconciling(Cause),
    /// It will not become live without a person.
    Stalled(Cause),
}

impl Readiness {
    pub fn cause(&self) -> &Cause {
        let (Self::Ready(cause) | Self::Reconciling(cause) | Self::Stalled(cause)) = self;
        cause
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(_))
    }

    /// Exactly one of the three is true. `announce` is for `Stalled`.
    pub fn set(&self, conditions: &mut Conditions, announce: Announce) {
        let cause = self.cause();
        let reconciling = matches!(self, Self::Reconciling(_)).then_some(cause);
        let stalled = matches!(self, Self::Stalled(_)).then_some(cause);
        conditions.set(
            ConditionType::Ready,
            self.is_ready(),
            cause,
            Announce::Never,
        );
        conditions.true_if(ConditionType::Reconciling, reconciling, Announce::Never);
        conditions.true_if(ConditionType::Stalled, stalled, announce);
    }

    /// What this pool's readiness means for an object that it selects. `None` if the object is live there.
    pub fn for_object(&self, pool: &str) -> Option<Self> {
        match self {
            Self::Ready(_) => None,
            Self::Stalled(cause) => {
                let message = format!("in the pool {pool}: {}", cause.message);
                Some(Self::Stalled(Cause::new(cause.reason, message)))
            }
            // This leaves out the phase and the counts, so that a rollout does not keep rewriting its objects.
            Self::Reconciling(cause) => {
                let reason = match cause.reason {
                    Reason::Paused => Reason::Paused,
                    _ => Reason::Rolling,
                };
                let message = format!("it is not live yet in the pool {pool}");
                Some(Self::Reconciling(Cause::new(reason, message)))
            }
        }
    }
}
