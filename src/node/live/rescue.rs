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

use mcfgd_engine::store::RescueFile;
use mcfgd_engine::{
    Event, Fault,
    rescue::{BootProgress, RescueStep, decide},
};

const POLL: Duration = Duration::from_secs(1);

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
