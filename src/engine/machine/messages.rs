//! What the machine and its driver tell each other.

use mcfgd_core::{
    model::Action,
    stored::{Failure, LogLine, Stage},
};

use super::kernel::KernelReport;
use crate::{fault::Fault, gate::Verdict};

/// What the driver is to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Look at the files and the permit of a change that was interrupted.
    Inspect,
    /// Wait a moment for an outage to end, and then do as for `Inspect`.
    WaitAndInspect,
    /// Store the journal in the state file.
    Save,
    /// Store the journal of a rollback without the state file, and revoke the permit.
    SaveElsewhere,
    /// Have the rescue watch every later boot, or in a rollback none. Once the files are written, this also ends its
    /// watch over the present boot. Before the change's reboot, it also marks the Node.
    Arm,
    StopKubelet,
    /// Make the files all new, or all old in a rollback.
    Write,
    /// Skipped if its unit has started since the journal's mark.
    Run(Action),
    /// Ask the API server whether the cluster still wants this change.
    Confirm,
    Reboot,
    /// Read the live sysctls back, and restore those that no file sets any more.
    SettleKernel,
    /// Start each unit that was active before the change, and is not now or runs with the change's files.
    Revive,
    /// Run the health gate.
    Verify,
    FetchLog,
    /// Remove what was kept for a rollback, the rescue record included.
    DiscardSpares,
    /// The change has ended: close the journal.
    Close,
    /// Leave the journal open for a later run.
    Suspend(Suspension),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    Rebooting,
    /// The services have not started yet, so the rest is left to the daemon.
    EarlyBoot,
    /// The last fault of the host keeps the change from going on.
    Fault,
}

/// What came of an effect.
#[derive(Clone, Debug)]
pub enum Observation {
    Inspected {
        files: Files,
        has_permit: bool,
    },
    Saved,
    NotSaved(Fault),
    /// Whether or not that worked, since a rollback must go on.
    SavedElsewhere,
    Armed,
    /// In place of `Inspected` or `Armed`: a boot with the change has failed, and the rescue has acted.
    BootFailed {
        cause: String,
        /// The boot in which the rescue had restored the files and asked for a reboot, if it came that far.
        restored_in: Option<String>,
    },
    /// With what the reboot waits for.
    Inhibited(String),
    KubeletStopped,
    Written,
    ActionDone,
    /// systemd skipped the action's unit, since one of its conditions does not hold.
    ActionSkipped,
    ActionFailed(Failure),
    Confirmed,
    Withdrawn,
    KernelSettled(KernelReport),
    Revived {
        any: bool,
    },
    Judged(Verdict),
    LogFetched(Vec<LogLine>),
    SparesDiscarded,
    /// The machine is going down. What fails now is not the change's fault, and the next boot will tell.
    ShuttingDown,
    /// The effect needs services that have not started yet.
    TooEarly,
    HostFailed(Fault),
}

impl Observation {
    /// `None` unless the rescue has acted.
    pub fn of_rescue(stage: &Stage) -> Option<Self> {
        let (cause, restored_in) = match stage {
            Stage::Armed { .. } | Stage::Disarmed => return None,
            Stage::Restoring { cause } => (cause.clone(), None),
            Stage::Restored { cause, boot } => (cause.clone(), Some(boot.clone())),
        };
        Some(Self::BootFailed { cause, restored_in })
    }
}

/// How the files stand, against those that the journal's direction asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    InPlace,
    /// Some are as the other direction has them.
    Reverted,
    /// Something else has changed some.
    Altered,
}
