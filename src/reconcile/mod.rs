//! Carries out a plan as a journalled state machine. Commands, the daemon and the cluster agent all go
//! through [`reconcile`].

mod begin;
mod boot;
mod deferred;
mod desire;
mod drain;
mod execute;
mod finish;
mod folder;
mod gate;
mod node;
mod report;
mod status;
mod work;

pub use self::{
    boot::boot,
    folder::Edit,
    node::{Credentials, Event, Node},
    report::{Fault, Outcome, Report},
    status::{FileState, Status, status},
    work::{Preview, glance, preview},
};
use self::{desire::Desire, work::Work};
use crate::{
    base::{Diagnostic, Diagnostics},
    host::Holder,
    plan::{Mode, Plan},
    store::{Assignment, RecordKind, State, Store},
};

/// The host may change while a plan waits for its units to settle; then it is planned again, this often.
const ATTEMPTS: usize = 3;

pub enum Goal {
    /// The manifest folder or the cluster's assignment.
    Source,
    /// The folder with an edit, which stays only if the change holds.
    Edit(Edit),
    /// An earlier revision; by default the one before the current configuration.
    Revision(Option<u64>),
    /// Every original back.
    Reset,
    /// Only repairs to what is applied.
    Repair,
    /// Whatever the drain is for that began when `after` was the last revision.
    Follow { after: u64 },
}

pub struct Request<'a> {
    pub goal: Goal,
    pub by: Holder,
    /// Repairs drift whatever the settings say.
    pub repair: bool,
    /// Asked last before any write. False gives the attempt up, as the input is still changing.
    pub proceed: &'a dyn Fn(&Plan) -> bool,
}

impl Request<'_> {
    pub fn by_command(goal: Goal) -> Self {
        Self {
            goal,
            by: Holder::Command,
            repair: false,
            proceed: &|_| true,
        }
    }
}

/// Finishes what was interrupted, then makes one attempt at the goal. While a drain waits it returns, so that
/// the lock is free; call it again.
pub async fn reconcile(node: &Node, request: &Request<'_>) -> Result<Report, Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store
        .lock(request.by, || {
            node.tell(Event::Doing("waiting for another mcfgd to finish"))
        })
        .await?;
    let mut work = Work::open(node, store)?;

    let mut earlier = work.recover().await?;
    if !earlier
        .as_ref()
        .is_some_and(|report| report.outcome == Outcome::Rebooting)
    {
        earlier = work.judge_deferred().await?.or(earlier);
        work.recheck_units().await?;
    }
    // An undo is the answer to a plain `apply`, which would otherwise try the same thing again at once.
    let asks_no_more =
        matches!(request.goal, Goal::Source | Goal::Follow { .. }) && request.by == Holder::Command;
    let mut report = match earlier {
        Some(report)
            if report.outcome == Outcome::Rebooting
                && !asks_no_more
                && request.by == Holder::Command =>
        {
            return Ok(Report::refused(
                Diagnostic::error("the node is rebooting")
                    .help("try again when it is back")
                    .into(),
            ));
        }
        Some(report) if report.outcome == Outcome::Rebooting => return Ok(report),
        Some(report) if asks_no_more && report.outcome != Outcome::Applied => report,
        _ => work.pursue(request).await?,
    };
    if report.outcome != Outcome::Rebooting {
        // The kubelet may just have been restarted onto files that were written earlier with no policy.
        if let Some(undone) = work.judge_deferred().await? {
            report = Report {
                plan: report.plan,
                ..undone
            };
        }
        work.uncordon(&mut report).await;
    }
    report.verified = work.state.is_verified();
    if let (Outcome::Unchanged, Some(stuck)) = (report.outcome, &work.state.stuck) {
        report.outcome = Outcome::Failed;
        report.diagnostics.push(Diagnostic::error(&stuck.cause));
    }
    work.close();
    Ok(report)
}

impl Work<'_> {
    async fn pursue(&mut self, request: &Request<'_>) -> Result<Report, Fault> {
        if let (Goal::Follow { after }, None) = (&request.goal, &self.state.drain) {
            return Ok(self.end_of_drain(*after));
        }
        let resets = matches!(request.goal, Goal::Reset)
            || self.state.drain.as_ref().is_some_and(|d| d.intent.reset);
        if self.state.paused && !resets {
            let paused =
                Diagnostic::error("mcfgd is paused on this node").help("run `mcfgd resume`");
            return Ok(if request.by == Holder::Daemon {
                Report::new(Outcome::Held)
            } else {
                Report::refused(paused.into())
            });
        }
        let report = self.attempt(&request.goal, request).await?;
        // The daemon keeps up the last good configuration while it cannot have the desired one.
        let holds = matches!(
            report.outcome,
            Outcome::Refused | Outcome::Held | Outcome::RolledBack | Outcome::Draining
        );
        if holds && request.by == Holder::Daemon && !matches!(request.goal, Goal::Repair) {
            self.attempt(&Goal::Repair, request).await?;
        }
        Ok(report)
    }

    async fn attempt(&mut self, goal: &Goal, request: &Request<'_>) -> Result<Report, Fault> {
        for _ in 0..ATTEMPTS {
            let mut found = Diagnostics::default();
            let desire = self.desire(goal, request.by, &mut found)?;
            let plan = match &desire.rendering {
                Some(rendering) => {
                    self.plan(rendering, Mode::Normal, self.repair(request), &mut found)
                        .await
                }
                None => None,
            };
            self.looked.take();
            let follows_source = matches!(goal, Goal::Source | Goal::Follow { .. });
            let Some(plan) = plan else {
                // A fault only suspends a drain: it may pass, and the drain holds what was asked for and its clocks.
                self.state
                    .drain
                    .take_if(|_| follows_source && !found.has_errors());
                let outcome = if found.has_errors() {
                    Outcome::Refused
                } else {
                    Outcome::Held
                };
                return Ok(match goal {
                    Goal::Follow { .. } => {
                        Report::draining(found.errors().map(ToString::to_string).collect())
                    }
                    _ => Report {
                        diagnostics: found,
                        ..Report::new(outcome)
                    },
                });
            };
            self.state.drifted = plan
                .drift
                .iter()
                .filter_map(|drift| Some((drift.path.clone(), drift.found.clone()?)))
                .collect();
            if follows_source {
                self.state
                    .failure
                    .take_if(|failure| Some(&failure.config) != desire.input.as_ref());
            }
            let is_repair = matches!(goal, Goal::Repair);
            match (goal, self.reason_to_hold(&plan)) {
                (Goal::Repair, _) if plan.is_disruptive() => return Ok(Report::new(Outcome::Held)),
                (Goal::Source, Some(_)) if request.by == Holder::Daemon => {
                    return Ok(Report::new(Outcome::Held));
                }
                (Goal::Follow { .. }, Some(reason)) => return Ok(Report::draining(vec![reason])),
                _ => {}
            }
            self.node.tell(Event::Planned {
                plan: &plan,
                skipped: &desire.skipped,
                found: &found,
            });
            if let Some(report) = self.carry_out(&plan, &desire, is_repair, request).await? {
                return Ok(Report {
                    plan: Some(plan),
                    skipped: desire.skipped,
                    diagnostics: found,
                    ..report
                });
            }
        }
        let restless = Diagnostic::error(
            "something else keeps changing the files that this change would replace",
        );
        Ok(Report::refused(
            restless.help("find what writes them, and try again").into(),
        ))
    }

    /// `None` if the plan has gone stale.
    async fn carry_out(
        &mut self,
        plan: &Plan,
        desire: &Desire,
        is_repair: bool,
        request: &Request<'_>,
    ) -> Result<Option<Report>, Fault> {
        let mut steps: Vec<_> = plan.steps().cloned().collect();
        steps.extend(folder::steps(
            &self.node.root,
            &desire.intent.edits,
            &steps,
        )?);
        let mut notes = Vec::new();
        if plan.is_disruptive() && self.node.root.is_live() {
            if !(request.proceed)(plan) {
                return Ok(Some(Report::new(Outcome::Superseded)));
            }
            if let Some(waiting) = self.drain(plan, &desire.intent, &mut notes).await? {
                return Ok(Some(waiting));
            }
        } else if !is_repair {
            self.state.drain = None;
        }
        if steps.is_empty() && plan.actions.is_empty() && self.is_recorded(plan) {
            if !is_repair {
                self.take_on(desire);
            }
            return Ok(Some(Report::new(Outcome::Unchanged)));
        }
        let kind = match &desire.intent {
            intent if intent.reset => RecordKind::Reset,
            intent if intent.hold.is_some() && intent.hold != self.state.hold => {
                RecordKind::Rollback
            }
            intent
                if intent.edits.is_empty()
                    && plan.ledger.rendering == self.ledger.rendering
                    && plan.late.is_empty() =>
            {
                RecordKind::Repair
            }
            _ => RecordKind::Change,
        };
        let baseline = self.baseline(plan).await?;
        if !(request.proceed)(plan) {
            return Ok(Some(Report::new(Outcome::Superseded)));
        }
        if !baseline.units.is_empty() && self.is_stale(&steps) {
            return Ok(None);
        }
        let journal = self.journal(kind, plan, desire, baseline).await?;
        let report = self.begin(journal, plan, steps).await?;
        Ok(Some(Report { notes, ..report }))
    }
}

/// Changes the state under the lock, and nothing else.
async fn amend<T>(node: &Node, change: impl FnOnce(&mut State) -> T) -> Result<T, Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store
        .lock(Holder::Command, || {
            node.tell(Event::Doing("waiting for another mcfgd to finish"))
        })
        .await?;
    let mut work = Work::open(node, store)?;
    let result = change(&mut work.state);
    work.save_changes()?;
    Ok(result)
}

/// Suspends all changes but automatic rollbacks. Returns whether they were suspended already.
pub async fn pause(node: &Node) -> Result<bool, Fault> {
    amend(node, |state| std::mem::replace(&mut state.paused, true)).await
}

/// Ends a pause, a rollback's hold and the wait for a person. Returns whether there was any.
pub async fn resume(node: &Node) -> Result<bool, Fault> {
    amend(node, |state| {
        std::mem::take(&mut state.paused)
            | state.hold.take().is_some()
            | state.stuck.take().is_some()
    })
    .await
}

/// Keeps what the cluster asks for, so that it outlasts an outage and every command sees it.
pub async fn assign(node: &Node, change: impl FnOnce(&mut Assignment)) -> Result<(), Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store.lock(Holder::Daemon, || {}).await?;
    // State of a newer format must stop this write too.
    store.state()?;
    let before = store.assignment().ok();
    let mut assignment = before.clone().unwrap_or_default();
    change(&mut assignment);
    if before.as_ref() != Some(&assignment) {
        store.save_assignment(&assignment)?;
    }
    Ok(())
}
