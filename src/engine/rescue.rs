//! What the rescue does about the boot that follows a change with a Reboot. Pure.

use std::time::Duration;

use mcfgd_core::stored::Stage;

/// How far the watched boot has come.
pub struct BootProgress<'a> {
    pub boot: &'a str,
    pub waited: Duration,
    pub is_in_emergency_mode: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum RescueStep {
    Leave,
    Wait,
    /// Restore the files, and reboot.
    Undo {
        cause: String,
    },
    /// The files are restored, but the request to reboot has failed.
    Reboot,
}

/// The daemon shows that it has reached the health gate by arming the rescue again, in this boot.
pub fn decide(stage: &Stage, timeout: Duration, progress: &BootProgress) -> RescueStep {
    let undo = |cause: &str| RescueStep::Undo {
        cause: cause.to_owned(),
    };
    match stage {
        Stage::Armed { boot } if boot == progress.boot => RescueStep::Leave,
        Stage::Armed { .. } if progress.is_in_emergency_mode => {
            undo("the boot ended in emergency mode")
        }
        Stage::Armed { .. } if progress.waited >= timeout => undo(&format!(
            "the boot did not reach the health gate within {} s (bootTimeout)",
            timeout.as_secs()
        )),
        Stage::Armed { .. } => RescueStep::Wait,
        Stage::Restoring { cause } => undo(cause),
        Stage::Restored { boot, .. } if boot == progress.boot => RescueStep::Reboot,
        Stage::Restored { .. } | Stage::Disarmed => RescueStep::Leave,
    }
}
