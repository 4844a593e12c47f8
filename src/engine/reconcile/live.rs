//! The driver's [`Host`] on the real node.

use mcfgd_analysis::{
    plan::{Cause, Plan},
    settings::Settings,
};
use mcfgd_api::{ApiError, DrainStep, NodeMarks};
use mcfgd_core::stored::{
    Baseline, Deferred, DrainMemory, Form, Health, Item, Journal, Now, Revision, State, Step,
};
use mcfgd_host::lifetime::{self, Lifetime};

use super::{
    admit::{Confirmation, Proposal, RecordLifetime},
    change::{self, PlannedChange},
    driver::Host,
    effects,
    fault::Fault,
    machine::{Effect, Observation},
    marks::Marks,
    node::Event,
    probes, reboot,
    request::Request,
    session::{OpenRevision, Session},
};
use crate::store::RescueFile;

impl Host for Session<'_> {
    type Planned<'c> = PlannedChange<'c>;

    fn settings(&self) -> &Settings {
        &self.node.settings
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
        if !self.node.root.is_live() || self.is_early_boot {
            return false;
        }
        // With no answer, the failure stands.
        self.node.systemd.is_shutting_down().await.unwrap_or(false)
    }

    async fn confirm(&mut self, config: &str) -> Confirmation {
        effects::confirm(self.node, config).await
    }

    fn announce(&self, change: &Self::Planned<'_>) {
        self.node.tell(Event::Planned {
            plan: change.plan,
            skipped: &change.desired.skipped,
            found: change.found,
        });
    }

    fn is_input_settled(&self, change: &Self::Planned<'_>) -> bool {
        (change.is_input_settled)(change.plan)
    }

    async fn prepare(
        &mut self,
        change: &Self::Planned<'_>,
        state: &State,
    ) -> Result<Option<Journal>, Fault> {
        if !self.node.root.is_live() {
            return Ok(Some(change::journal_without_actions(
                change,
                &Session::now(self),
            )));
        }
        let baseline = probes::baseline(self.node, change.plan).await?;
        // The baseline may have waited for a unit, and a path that has changed since would be restored wrongly.
        if baseline.has_gate() && !change.steps.iter().all(|step| is_as_planned(self, step)) {
            return Ok(None);
        }
        let deferred = deferred(self, state, change.plan, &baseline).await?;
        Ok(Some(change::journal(
            change,
            baseline,
            deferred,
            &Session::now(self),
        )))
    }

    fn store_revision(
        &mut self,
        change: &Self::Planned<'_>,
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
        if !journal.actions.is_empty() || journal.baseline.has_gate() {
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
        change: &Self::Planned<'_>,
        memory: &mut DrainMemory,
    ) -> Result<DrainStep, ApiError> {
        probes::trial_pod::before_drain(self.node).await;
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
    let record = record_lifetime(session, change.plan);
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

/// The kubelet files that will still wait for its next start after `plan`.
async fn deferred(
    session: &Session<'_>,
    state: &State,
    plan: &Plan,
    baseline: &Baseline,
) -> Result<Option<Deferred>, Fault> {
    let mut deferred = state.deferred.clone();
    if change::defers_kubelet_files(plan, baseline) {
        let invocation = session
            .node
            .systemd
            .unit(baseline.kubelet_unit())
            .await?
            .invocation;
        let deferred = deferred.get_or_insert_with(|| Deferred {
            undo: Default::default(),
            invocation,
            boot: session.now().moment.boot,
            baseline: Baseline {
                sysctls: Vec::new(),
                modules: Vec::new(),
                units: [(baseline.kubelet_unit().to_owned(), Health::Healthy)].into(),
                ..baseline.clone().without_pods()
            },
        });
        change::defer(deferred, plan, &session.ledger);
    }
    Ok(deferred.and_then(|deferred| change::still_deferred(deferred, plan)))
}
