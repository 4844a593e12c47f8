//! `mcfgd rescue`: watches the boot that follows a change with a Reboot, and undoes the change if that boot fails.
//!
//! It reads neither the settings nor the state folder. The next boot finds its verdict in the rescue record.

use std::time::Duration;

use mcfgd_core::{
    base::{HostPath, Tree},
    stored::{Rescue, Stage, Undo},
};
use mcfgd_host::{Clock, DiskError, Root, emergency};
use tokio::time::{Instant, sleep};

use super::{fault::Fault, node::Event};
use crate::store::RescueFile;

const POLL: Duration = Duration::from_secs(1);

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

/// Pure. The daemon shows that it has reached the health gate by arming the rescue again, in this boot.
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

pub async fn rescue(root: &Root, tell: impl Fn(Event)) -> Result<(), Fault> {
    let boot = Clock::of(root)?.now().moment.boot;
    let started = Instant::now();
    while RescueFile::exists(root) {
        let file = RescueFile::lock(root)?;
        let Some(mut record) = file.read()? else {
            break;
        };
        let progress = BootProgress {
            boot: &boot,
            waited: started.elapsed(),
            is_in_emergency_mode: emergency::is_in_emergency_mode(),
        };
        match decide(&record.stage, record.timeout, &progress) {
            RescueStep::Leave => break,
            RescueStep::Wait => {}
            RescueStep::Undo { cause } => {
                tell(Event::Trouble(&format!(
                    "{cause}; restoring the files from before revision {}, and rebooting",
                    record.revision
                )));
                emergency::make_writable(&root.outside(file.folder()))
                    .await
                    .map_err(DiskError::of("remount", file.folder()))?;
                // First, so that no later boot takes the old files for a passed change.
                record.stage = Stage::Restoring {
                    cause: cause.clone(),
                };
                file.write(&record)?;
                restore(root, &record, &tell);
                // A reboot that the next boot knows nothing of could be repeated for ever.
                record.stage = Stage::Restored {
                    cause,
                    boot: boot.clone(),
                };
                file.write(&record)?;
                return reboot().await;
            }
            RescueStep::Reboot => return reboot().await,
        }
        drop(file);
        sleep(POLL).await;
    }
    Ok(())
}

async fn reboot() -> Result<(), Fault> {
    let failed = emergency::reboot().await;
    Ok(failed.map_err(DiskError::of("reboot", &HostPath::root()))?)
}

/// Restores what it can. The rollback in the next boot sees to the rest, such as files on a disk that is not mounted.
fn restore(root: &Root, record: &Rescue, tell: impl Fn(Event)) {
    let is_as_changed = |undo: &&Undo| {
        let found = root.item(&undo.path);
        found.is_ok_and(|item| item.map(|item| item.fingerprint()) == undo.after)
    };
    let changed = record.undo.iter().filter(is_as_changed);
    let (mut removals, mut writes): (Vec<_>, Vec<_>) =
        changed.partition(|undo| undo.before.is_none());
    // One at a time, so that one failure keeps no other file back: a folder before its files, and removed after them.
    writes.sort_by_key(|undo| &undo.path);
    removals.sort_by_key(|undo| std::cmp::Reverse(&undo.path));
    for undo in removals.into_iter().chain(writes) {
        if !matches!(root.kind(&undo.path.parent()), Ok(Some(_))) {
            continue;
        }
        if let Err(error) = mcfgd_host::reconverge(root, &[(&undo.path, undo.before.as_ref())]) {
            tell(Event::Trouble(&error.to_string()));
        }
    }
}
