//! The engine's [`Host`] on the real node.

use std::{ops::Range, rc::Rc};

use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use mcfgd_analysis::{
    plan::{Cause, Plan},
    settings::{Settings, Source},
};
use mcfgd_api::{ApiError, DrainStep, NodeMarks};
use mcfgd_core::{
    base::Diagnostics,
    stored::{
        Baseline, DrainMemory, Form, Item, Journal, Ledger, LogLine, Now, Reader, RecordKind,
        Revision, State, Step,
    },
};
use mcfgd_engine::{
    Event, Fault, Host, Marks, NextStart, Planning, Report, Request, Undoing,
    admit::{Confirmation, Proposal, RecordLifetime},
    gate::{Series, Terms, Watch},
    machine::{Effect, Observation},
    store::RescueFile,
};
use mcfgd_host::{
    lifetime::{self, Lifetime},
    logs,
};

use super::{
    awaited,
    change::{self, PlannedChange},
    effects, planner, reboot,
    session::{OpenRevision, Session},
    signs::{self, Before},
};

impl Host for Session<'_> {
    type Planned = PlannedChange;

    fn settings(&self) -> &Settings {
        &self.node.settings
    }

    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn has_services(&self) -> bool {
        self.node.root.is_live() && !self.is_early_boot
    }

    fn tell(&self, event: Event) {
        if let Event::Note(note) = event {
            // Under `--root` nothing is drained, so there is nothing to say about it.
            if !self.node.root.is_live() {
                return;
            }
            self.notes.borrow_mut().push(note.to_owned());
        }
        self.node.tell(event);
    }

    fn save(&mut self, state: &State) -> Result<(), Fault> {
        Session::save(self, state)
    }

    async fn perform(&mut self, effect: &Effect, journal: &Journal) -> Result<Observation, Fault> {
        effects::perform(self, effect, journal).await
    }

    async fn is_shutting_down(&mut self) -> bool {
        if !self.has_services() {
            return false;
        }
        // With no answer, the failure stands.
        self.node.systemd.is_shutting_down().await.unwrap_or(false)
    }

    async fn confirm(&mut self, config: &str) -> Confirmation {
        effects::confirm(self.node, config).await
    }

    fn announce(&self, change: &PlannedChange) {
        self.node.tell(Event::Planned {
            plan: &change.plan,
            skipped: &change.desired.skipped,
            found: &change.found,
        });
    }

    fn describe(change: PlannedChange, report: Report) -> Report {
        Report {
            plan: Some(change.plan),
            skipped: change.desired.skipped,
            diagnostics: change.found,
            ..report
        }
    }

    fn is_input_settled(&self, change: &PlannedChange, request: &Request) -> bool {
        (request.is_input_settled)(&change.plan)
    }

    async fn plan(
        &mut self,
        state: &mut State,
        request: &Request<'_>,
    ) -> Result<Planning<PlannedChange>, Fault> {
        Ok(match planner::plan_change(self, state, request).await? {
            Ok(change) => Planning::Change {
                proposal: Box::new(proposal(self, state, &change, request)),
                input: change.desired.input.clone(),
                change,
            },
            Err(found) => Planning::Nothing(found),
        })
    }

    async fn plan_undo(
        &mut self,
        state: &State,
        undoing: &Undoing,
    ) -> Result<Result<(PlannedChange, Journal), Diagnostics>, Fault> {
        Ok(planner::plan_undo(self, state, undoing)
            .await?
            .map(|change| {
                let journal =
                    change::journal(&change, undoing.baseline.clone(), &Session::now(self));
                (change, journal)
            }))
    }

    async fn prepare(
        &mut self,
        change: &PlannedChange,
        state: &State,
    ) -> Result<Option<Journal>, Fault> {
        if !self.node.root.is_live() {
            return Ok(Some(change::journal_without_actions(
                change,
                &Session::now(self),
            )));
        }
        let Before {
            mut baseline,
            not_checked,
        } = Box::pin(signs::before(self.node, &change.plan, change.kind)).await?;
        baseline.switched.clone_from(&change.plan.switched);
        baseline.expect_switched(false);
        let awaited = awaited::after(self, state, &change.plan, &baseline).await?;
        // That has taken time, and a path that has changed since would be restored wrongly.
        if !change.steps.iter().all(|step| is_as_planned(self, step)) {
            return Ok(None);
        }
        let mut journal = change::journal(change, baseline, &Session::now(self));
        let censor = self.censor();
        journal.record.not_checked = not_checked.iter().map(|it| censor.text(it)).collect();
        journal.on_commit.awaited = awaited;
        Ok(Some(journal))
    }

    fn load_revision(&mut self, journal: &Journal) -> Result<(), Fault> {
        Session::load_revision(self, journal)
    }

    fn watch<'a>(&'a mut self, baseline: &'a Baseline, terms: &'a Terms) -> Watch<'a> {
        let mut watch = signs::watch(self.node, baseline, terms);
        let censor = Rc::new(self.censor());
        let censored = |Series { sign, looks }: Series<'a>| {
            let censor = censor.clone();
            let looks = looks
                .map_ok(move |look| look.censored(&censor))
                .boxed_local();
            Series { sign, looks }
        };
        watch.series = watch.series.into_iter().map(censored).collect();
        watch
    }

    async fn next_start(&mut self, unit: &str, reader: &Reader) -> Result<NextStart, Fault> {
        // The files may be what has taken the bus away.
        self.node.systemd.allow_revival(true);
        awaited::next_start(self, unit, reader).await
    }

    async fn crowded_out(&mut self) -> Vec<String> {
        let pods = super::workload::crowded_out(self.node).await;
        pods.inspect_err(|why| tracing::debug!("whether the pods still fit is not known: {why}"))
            .unwrap_or_default()
    }

    async fn recall(&mut self, baseline: &mut Baseline, since: u64) -> Result<(), Fault> {
        signs::recall(self.node, baseline, since).await
    }

    async fn log(&mut self, unit: &str, period: Range<Timestamp>) -> Vec<LogLine> {
        // Without systemd's word, a line or two of the present run may be quoted as well.
        let restarted = self.node.systemd.unit(unit).await.ok();
        let query = logs::Query {
            unit,
            period,
            later_invocation: restarted.as_ref().map(|unit| unit.invocation.as_str()),
        };
        self.last_lines(&query).await
    }

    fn ended_soak(&self) -> Result<Option<String>, Fault> {
        Ok(match self.node.settings.source {
            Source::Cluster => self.store.assignment()?.ended_soak,
            Source::Directory => None,
        })
    }

    fn may_retest(&self) -> bool {
        self.node.may_retest()
    }

    fn store_revision(
        &mut self,
        change: &PlannedChange,
        state: &State,
        journal: &mut Journal,
    ) -> Result<(), Fault> {
        self.store.check_contents()?;
        let content = Revision {
            ledger: change.plan.ledger.clone(),
            steps: change.steps.clone(),
        };
        let reference = self.store.add_revision(state, &content)?;
        // With no action and no gate, only the disk can fail the change, and then it may be finished later.
        // An undo is never rolled back.
        if (!journal.actions.is_empty() || journal.baseline.has_gate())
            && change.kind != RecordKind::Undo
        {
            self.store.fallback.grant_permit()?;
            journal.needs_permit = true;
        }
        journal.record.revision = Some(reference.clone());
        self.revision = Some(OpenRevision {
            reference,
            content,
            is_untouched: true,
        });
        Ok(())
    }

    fn withdraw_journal(&mut self, earlier: &State) -> bool {
        // The journal may be in place although its flush failed, and "nothing changed" must stay true.
        let is_absent = self
            .store
            .state()
            .is_ok_and(|stored| stored.journal().is_none());
        if !is_absent && Session::save(self, earlier).is_err() {
            return false;
        }
        if let Err(error) = self.store.prune(earlier) {
            self.node.tell(Event::Trouble(&error.to_string()));
        }
        true
    }

    async fn drain(
        &mut self,
        change: &PlannedChange,
        memory: &mut DrainMemory,
    ) -> Result<DrainStep, ApiError> {
        let policy = &change.plan.ledger.rendering.policies.drain;
        self.node
            .required_api()
            .await?
            .drain_step(policy, change.plan.reboots(), memory, || Session::now(self))
            .await
    }

    async fn uncordon(&mut self) -> Result<(), ApiError> {
        match self.node.api().await? {
            Some(api) => api.uncordon().await,
            None => Ok(()),
        }
    }

    async fn inhibitor(&mut self) -> Option<String> {
        // If logind fails, the reboot itself says so.
        self.node.systemd.inhibitor().await.unwrap_or_default()
    }
}

impl Marks for Session<'_> {
    fn now(&self) -> Now {
        Session::now(self)
    }

    fn is_in_cluster(&self) -> bool {
        self.node.cluster().is_some()
    }

    fn has_rescue_record(&self) -> bool {
        RescueFile::exists(&self.node.root)
    }

    fn disarm_rescue(&mut self) -> Result<(), Fault> {
        reboot::disarm(&self.node.root)
    }

    fn remove_rescue_record(&mut self) -> Result<(), Fault> {
        reboot::remove(&self.node.root)
    }

    async fn node_marks(&mut self) -> Result<NodeMarks, ApiError> {
        self.node.required_api().await?.marks().await
    }

    async fn unmark_node(&mut self) -> Result<(), ApiError> {
        match self.node.api().await? {
            Some(api) => api.unmark_rebooting().await,
            None => Ok(()),
        }
    }
}

pub fn proposal(
    session: &Session,
    state: &State,
    change: &PlannedChange,
    request: &Request,
) -> Proposal {
    let record = record_lifetime(session, &change.plan);
    let settings = &session.node.settings;
    change::proposal(change, request, &session.ledger, state, settings, record)
}

fn record_lifetime(session: &Session, plan: &Plan) -> RecordLifetime {
    let root = &session.node.root;
    let lifetime = |folder| lifetime::of(&root.outside(&folder));
    // A tree under `--root` may be built in memory, and still become an image.
    if !root.is_live() || lifetime(session.store.folder().clone()) != Lifetime::Volatile {
        return RecordLifetime::Persistent;
    }
    // Putting an original back, or making a folder, leaves nothing that needs a record.
    let needs_record = |step: &&Step| {
        let is_file = step
            .after
            .as_ref()
            .is_some_and(|item| item.form != Form::Folder);
        is_file && plan.ledger.owned.contains_key(&step.path)
    };
    let desired = plan
        .changes
        .iter()
        .filter(|change| change.cause == Cause::Desired);
    let mut files = desired.map(|change| &change.step).filter(needs_record);
    match files.find(|step| lifetime(step.path.parent()) == Lifetime::Persistent) {
        Some(step) => RecordLifetime::ShorterThan(step.path.clone()),
        None => RecordLifetime::Volatile,
    }
}

fn is_as_planned(session: &Session, step: &Step) -> bool {
    let found = session.node.root.item(&step.path);
    found.is_ok_and(|item| Item::alike(item.as_ref(), step.before.as_ref()))
}
