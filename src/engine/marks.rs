//! What mcfgd leaves outside its state folder, and how it notices from that when the state has been lost.
//!
//! A cordon carries an annotation. A change with a Reboot leaves the rescue record on the disk, and a second annotation
//! on the Node. Either of those two, found by a state that knows of no such change, ends a reboot loop.

use mcfgd_api::{ApiError, NodeMarks};
use mcfgd_core::stored::{Activity, Now, RebootMarks, State};

use super::fault::Fault;

/// The part of the driver's host that has the marks.
#[expect(async_fn_in_trait, reason = "the engine runs on one thread")]
pub trait Marks {
    fn now(&self) -> Now;
    fn is_in_cluster(&self) -> bool;
    fn has_rescue_record(&self) -> bool;
    fn disarm_rescue(&mut self) -> Result<(), Fault>;
    fn remove_rescue_record(&mut self) -> Result<(), Fault>;
    async fn node_marks(&mut self) -> Result<NodeMarks, ApiError>;
    async fn unmark_node(&mut self) -> Result<(), ApiError>;
}

/// Looks at the disk, while no change is under way.
pub fn check_disk(host: &mut impl Marks, state: &mut State) -> Result<(), Fault> {
    let boot = host.now().moment.boot;
    // A state that was lost before has now outlived a boot.
    if matches!(&state.reboot_marks, RebootMarks::Forgotten { noticed_in } if *noticed_in != boot) {
        state.reboot_marks = RebootMarks::Known;
    }
    if !host.has_rescue_record() {
        return Ok(());
    }
    if state.reboot_marks == RebootMarks::Known {
        return host.remove_rescue_record();
    }
    state.reboot_marks = RebootMarks::Forgotten { noticed_in: boot };
    // This boot has come far enough. The record stays, as the state may be lost again.
    host.disarm_rescue()
}

/// Looks at the Node, once in each boot.
pub async fn check_node(host: &mut impl Marks, state: &mut State) -> Result<(), ApiError> {
    let boot = host.now().moment.boot;
    if state.node_checked_in.as_ref() == Some(&boot) || !host.is_in_cluster() {
        return Ok(());
    }
    let marks = host.node_marks().await?;
    if marks.is_cordoned && state.activity == Activity::Idle {
        state.activity = Activity::Uncordoning;
    }
    if marks.is_rebooting && state.reboot_marks == RebootMarks::Absent {
        state.reboot_marks = RebootMarks::Forgotten {
            noticed_in: boot.clone(),
        };
    }
    state.node_checked_in = Some(boot);
    Ok(())
}

/// Takes the annotation of a finished Reboot off the Node.
pub async fn remove(host: &mut impl Marks, state: &mut State) -> Result<(), ApiError> {
    if state.reboot_marks != RebootMarks::Known || state.journal().is_some() {
        return Ok(());
    }
    host.unmark_node().await?;
    if !host.has_rescue_record() {
        state.reboot_marks = RebootMarks::Absent;
    }
    Ok(())
}
