//! The effects around a reboot, as they are performed on the real node.

use std::time::Duration;

use mcfgd_core::stored::{Journal, Phase, Rescue, Stage, Undo};
use mcfgd_host::{Root, emergency};

use super::session::Session;
use mcfgd_engine::store::RescueFile;
use mcfgd_engine::{Event, Fault, machine::Observation};

const INHIBITOR_PAUSE: Duration = Duration::from_secs(2);

pub async fn reboot(session: &Session<'_>, journal: &Journal) -> Result<Observation, Fault> {
    let node = session.node;
    if let Some(inhibitor) = node.systemd.inhibitor().await? {
        if journal.inhibitor.as_ref() == Some(&inhibitor) {
            tokio::time::sleep(INHIBITOR_PAUSE).await;
        } else {
            node.tell(Event::Doing(&inhibitor));
        }
        return Ok(Observation::Inhibited(inhibitor));
    }
    node.tell(Event::Doing("rebooting"));
    let Err(error) = node.systemd.reboot().await else {
        return Ok(Observation::ShuttingDown);
    };
    // One may have come in between, and logind's refusal has no name of its own.
    let inhibitor = node.systemd.inhibitor().await?;
    inhibitor.map(Observation::Inhibited).ok_or(error.into())
}

/// What the rescue has done about this change, if it has acted.
pub fn rescued(session: &Session, journal: &Journal) -> Result<Option<Observation>, Fault> {
    let root = &session.node.root;
    if !journal.reboots() || journal.is_rollback() || !RescueFile::exists(root) {
        return Ok(None);
    }
    let record = own_record(&RescueFile::lock(root)?, journal)?;
    Ok(verdict(record.as_ref()))
}

fn own_record(file: &RescueFile, journal: &Journal) -> Result<Option<Rescue>, Fault> {
    let record = file.read()?;
    Ok(record.filter(|record| Some(record.revision) == journal.record.number()))
}

fn verdict(record: Option<&Rescue>) -> Option<Observation> {
    Observation::of_rescue(&record?.stage)
}

pub async fn arm(session: &Session<'_>, journal: &Journal) -> Result<Observation, Fault> {
    let node = session.node;
    if is_only_witness(session, journal) {
        return Ok(Observation::Armed);
    }
    if journal.is_rollback() {
        // A rollback must go on. With no room for the shorter record, none is better than an armed one.
        if let Err(fault) = disarm(&node.root).or_else(|_| remove(&node.root)) {
            node.tell(Event::Trouble(&fault.to_string()));
        }
        return Ok(Observation::Armed);
    }
    if let Some(verdict) = write_record(session, journal)? {
        return Ok(verdict);
    }
    if journal.phase == Phase::Reboot
        && let Some(api) = node.api().await?
    {
        api.mark_rebooting().await?;
    }
    Ok(Observation::Armed)
}

/// Whether the record alone tells that the rescue has rebooted, since the rollback could not be saved. It must then
/// stay as it is, or the next boot would begin the rollback again, with a third reboot.
pub fn is_only_witness(session: &Session, journal: &Journal) -> bool {
    let root = &session.node.root;
    let look = || -> Result<bool, Fault> {
        let is_unsaved = journal.needs_permit && !session.store.fallback.has_permit()?;
        let record = own_record(&RescueFile::lock(root)?, journal)?;
        Ok(is_unsaved && record.is_some_and(|record| record.stage.is_restored()))
    };
    // The callers report a record that cannot be read, when they fail to replace it.
    journal.is_rollback() && RescueFile::exists(root) && look().unwrap_or(false)
}

/// Gives the rescue's verdict instead, if it has come first.
fn write_record(session: &Session, journal: &Journal) -> Result<Option<Observation>, Fault> {
    let root = &session.node.root;
    let file = RescueFile::lock(root)?;
    let found = own_record(&file, journal)?;
    if let Some(verdict) = verdict(found.as_ref()) {
        return Ok(Some(verdict));
    }
    // The writing goes on after a power cut, and this boot has yet to prove itself.
    if journal.phase == Phase::Write && found.is_some() {
        return Ok(None);
    }
    let Some(revision) = &session.revision else {
        return Ok(None);
    };
    let record = Rescue {
        revision: revision.reference.number,
        stage: Stage::Armed {
            boot: session.now().moment.boot,
        },
        timeout: session.node.settings.boot_timeout,
        undo: revision.content.steps.iter().map(Undo::from).collect(),
    };
    // A host whose /etc is sealed has no rescue, but its other files may still need a Reboot.
    if found.as_ref() != Some(&record) && !emergency::is_read_only(&root.outside(file.folder())) {
        file.write(&record)?;
    }
    Ok(None)
}

pub fn disarm(root: &Root) -> Result<(), Fault> {
    let file = RescueFile::lock(root)?;
    match file.read()? {
        Some(record) if record.stage != Stage::Disarmed => Ok(file.write(&Rescue {
            stage: Stage::Disarmed,
            undo: Vec::new(),
            ..record
        })?),
        _ => Ok(()),
    }
}

pub fn remove(root: &Root) -> Result<(), Fault> {
    if RescueFile::exists(root) {
        RescueFile::lock(root)?.remove()?;
    }
    Ok(())
}
