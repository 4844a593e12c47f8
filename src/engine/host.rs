//! Everything that the engine does to the world, and learns from it.

use std::{collections::BTreeSet, ops::Range};

use jiff::Timestamp;
use mcfgd_analysis::{plan::Plan, settings::Settings};
use mcfgd_api::{ApiError, DrainStep};
use mcfgd_core::{
    base::{Diagnostics, HostPath},
    model::Rendering,
    render::Skipped,
    stored::{Baseline, DrainMemory, Journal, Ledger, LogLine, Reader, Record, Start, State},
};

use crate::{
    admit::{Confirmation, Proposal},
    fault::Fault,
    gate::{Terms, Watch},
    machine::{Effect, Observation},
    marks::Marks,
    report::Report,
    request::Request,
};

#[expect(async_fn_in_trait, reason = "the engine runs on one thread")]
pub trait Host: Marks {
    /// A planned change, in whatever form the host needs to make it.
    type Planned;

    fn settings(&self) -> &Settings;
    /// Of the current revision.
    fn ledger(&self) -> &Ledger;
    /// False where only files are written, as under `--root`.
    fn has_services(&self) -> bool;
    fn tell(&self, event: Event);
    fn save(&mut self, state: &State) -> Result<(), Fault>;

    async fn plan(
        &mut self,
        state: &mut State,
        request: &Request<'_>,
    ) -> Result<Planning<Self::Planned>, Fault>;
    /// Plans the way back from files that `units` have failed on. The inner error says why there is none.
    async fn plan_undo(
        &mut self,
        state: &State,
        undoing: &Undoing,
    ) -> Result<Result<(Self::Planned, Journal), Diagnostics>, Fault>;
    /// Tells of a change that was admitted.
    fn announce(&self, change: &Self::Planned);
    /// Adds the plan, and what was found while it was made.
    fn describe(change: Self::Planned, report: Report) -> Report;
    /// False while the manifests are still being written.
    fn is_input_settled(&self, change: &Self::Planned, request: &Request) -> bool;
    async fn confirm(&mut self, config: &str) -> Confirmation;

    /// Takes the health gate's baseline. `None` if the files have changed since the plan was made.
    async fn prepare(
        &mut self,
        change: &Self::Planned,
        state: &State,
    ) -> Result<Option<Journal>, Fault>;
    /// Stores what it takes to make and to undo the change, and names that in the journal.
    fn store_revision(
        &mut self,
        change: &Self::Planned,
        state: &State,
        journal: &mut Journal,
    ) -> Result<(), Fault>;
    /// Reads the revision of an interrupted change.
    fn load_revision(&mut self, journal: &Journal) -> Result<(), Fault>;
    /// After a failure to save a new journal. Returns whether that journal is surely not on disk.
    fn withdraw_journal(&mut self, earlier: &State) -> bool;
    /// Never called for `Save`, `Verify`, `Close` or `Suspend`.
    async fn perform(&mut self, effect: &Effect, journal: &Journal) -> Result<Observation, Fault>;
    async fn is_shutting_down(&mut self) -> bool;

    /// Begins to look at the health signs.
    fn watch<'a>(&'a mut self, baseline: &'a Baseline, terms: &'a Terms) -> Watch<'a>;
    async fn next_start(&mut self, unit: &str, reader: &Reader) -> Result<NextStart, Fault>;
    /// The running pods for which the kubelet would have no room if it started now, as far as they are known.
    async fn crowded_out(&mut self) -> Vec<String>;
    /// Gives an old `baseline` the pods and the units that were running at `since`, in microseconds since boot.
    async fn recall(&mut self, baseline: &mut Baseline, since: u64) -> Result<(), Fault>;
    /// The last lines that `unit` logged in `period`, but for those of its present run.
    async fn log(&mut self, unit: &str, period: Range<Timestamp>) -> Vec<LogLine>;
    /// The last soak that ended with this node as the canary.
    fn ended_soak(&self) -> Result<Option<String>, Fault>;
    /// Whether it is time again for the looks that start something, such as a trial pod.
    fn may_retest(&self) -> bool;

    /// Cordons the node, and evicts the pods that may go now.
    async fn drain(
        &mut self,
        change: &Self::Planned,
        memory: &mut DrainMemory,
    ) -> Result<DrainStep, ApiError>;
    async fn uncordon(&mut self) -> Result<(), ApiError>;
    /// What a reboot would have to wait for.
    async fn inhibitor(&mut self) -> Option<String>;
}

/// What a request comes to on the node as it is.
pub enum Planning<P> {
    Change {
        change: P,
        proposal: Box<Proposal>,
        /// The name of what the manifests or the cluster ask for.
        input: Option<String>,
    },
    /// There is an error, or nothing to go by.
    Nothing(Diagnostics),
}

/// Whether a unit has started since files were written for it.
pub enum NextStart {
    NotYet,
    /// It is gone, or a whole boot has not started it.
    Never,
    Started {
        start: Start,
        /// A restart with no daemon-reload has not loaded a drop-in.
        loaded: BTreeSet<HostPath>,
    },
}

/// The way back from files that failed at a later start.
pub struct Undoing {
    /// The applied one, with the entries that the units last ran with.
    pub rendering: Rendering,
    /// As declared.
    pub paths: BTreeSet<HostPath>,
    /// The units that must be restarted.
    pub units: BTreeSet<String>,
    pub baseline: Baseline,
}

/// Progress, for a terminal or a log.
pub enum Event<'a> {
    /// A change was admitted.
    Planned {
        plan: &'a Plan,
        skipped: &'a [Skipped],
        found: &'a Diagnostics,
    },
    Doing(&'a str),
    Trouble(&'a str),
    /// Something that the operator should know at the end. The report has it too.
    Note(&'a str),
    /// A change has ended, one way or another.
    Recorded(&'a Record),
}
