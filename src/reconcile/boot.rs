//! The step before containerd and the kubelet start: it makes the files whole, and leaves the rest to the daemon.

use std::collections::BTreeSet;

use super::{
    Event, Fault, Node,
    work::{Work, now},
};
use crate::{
    base::Diagnostics,
    host::{self, Holder},
    plan::{Item, Mode, Repair, Step},
    store::{Baseline, Intent, Journal, RecordKind, Revision, Store},
    unit,
};

/// Returns what it found amiss but could not put right.
pub async fn boot(node: &Node) -> Result<Diagnostics, Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store.lock(Holder::Command, || {}).await?;
    let mut work = Work::open(node, store)?;
    let mut found = Diagnostics::default();
    let written = match work.unfinished()? {
        Some((journal, revision)) => work.whole_midway(journal, &revision, &mut found).await?,
        None => work.whole_at_rest(&mut found).await?,
    };
    if node.root.is_live()
        && written
            .iter()
            .any(|step| unit::looks_like_drop_in(&step.path))
    {
        node.tell(Event::Doing(
            "reloading systemd, which has not seen the restored drop-ins",
        ));
        node.systemd.daemon_reload().await?;
    }
    work.close();
    Ok(found)
}

impl Work<'_> {
    /// Restores the current revision's files. Returns the steps taken.
    async fn whole_at_rest(&mut self, found: &mut Diagnostics) -> Result<Vec<Step>, Fault> {
        let boot = Some(now(self.node)?.boot);
        if self.state.current.is_none() || (self.state.boot == boot && self.node.root.is_live()) {
            return Ok(Vec::new());
        }
        let was_whole = self.node.settings.repairs_drift && !self.state.paused;
        let (rendering, repair) = (
            self.ledger.rendering.clone(),
            Repair {
                drift: was_whole,
                ..Repair::default()
            },
        );
        let Some(plan) = self
            .plan(&rendering, Mode::Boot { was_whole }, repair, found)
            .await
        else {
            return Ok(Vec::new());
        };
        found.extend(plan.standing.clone());
        self.state.boot = boot;
        if !plan.does_something() && self.is_recorded(&plan) {
            return Ok(Vec::new());
        }
        let desire = self.desire_of(
            None,
            Intent {
                hold: self.state.hold.clone(),
                ..Intent::default()
            },
        );
        let journal = self
            .journal(RecordKind::Boot, &plan, &desire, Baseline::default())
            .await?;
        let steps: Vec<_> = plan.steps().cloned().collect();
        self.begin(journal, &plan, steps.clone()).await?;
        Ok(steps)
    }

    /// Finishes an interrupted change's writing, and restores the files beside it, which may have gone with the boot.
    async fn whole_midway(
        &mut self,
        mut journal: Journal,
        revision: &Revision,
        found: &mut Diagnostics,
    ) -> Result<Vec<Step>, Fault> {
        let mut written = self.restore_beside(&journal, revision, found).await?;
        let wrote = match self.make_whole(&mut journal, &revision.steps, true) {
            Err(fault) if journal.back.is_none() => {
                self.turn_back(&mut journal, fault.into())?;
                self.make_whole(&mut journal, &revision.steps, true)
            }
            other => other,
        };
        if wrote.map_err(Fault::midway)? {
            written.extend(revision.steps.iter().cloned());
        }
        self.checkpoint(&journal)?;
        Ok(written)
    }

    /// Only what is simply back to its original is written: that loses nothing, and so needs no undo record.
    async fn restore_beside(
        &mut self,
        journal: &Journal,
        revision: &Revision,
        found: &mut Diagnostics,
    ) -> Result<Vec<Step>, Fault> {
        let rendering = self.ledger.rendering.clone();
        let plan = self
            .plan(
                &rendering,
                Mode::Boot { was_whole: false },
                Repair::default(),
                found,
            )
            .await;
        let in_journal: BTreeSet<_> = revision.steps.iter().map(|step| &step.path).collect();
        let is_lost = |step: &&Step| {
            let original = self
                .ledger
                .owned
                .get(&step.path)
                .and_then(|owned| owned.original.as_ref());
            step.after.is_some()
                && Item::alike(step.before.as_ref(), original)
                && !in_journal.contains(&step.path)
        };
        let rebooted = journal.mark.boot != now(self.node)?.boot;
        let lost: Vec<_> = plan
            .iter()
            .flat_map(|plan| plan.steps())
            .filter(is_lost)
            .filter(|_| rebooted)
            .cloned()
            .collect();
        let targets: Vec<_> = lost
            .iter()
            .map(|step| (&step.path, step.after.as_ref()))
            .collect();
        host::reconverge(&self.node.root, &targets)?;
        Ok(lost)
    }
}
