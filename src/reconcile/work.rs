//! One visit to the node: its state in hand, and the facts that a plan needs.

use std::{cell::Cell, collections::BTreeMap};

use jiff::Timestamp;

use super::{Fault, Goal, Node, Request};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath},
    host::{Holder, Snapshot, facts},
    kubelet::{self, Facts, Kubelet},
    model::{Origin, Rendering},
    plan::{self, Context, Draft, Ledger, Mode, Moment, Plan, Repair},
    render::Skipped,
    settings::Source,
    store::{State, Store},
};

pub struct Work<'a> {
    pub node: &'a Node,
    pub store: Store<'a>,
    pub state: State,
    /// Of the current revision.
    pub ledger: Ledger,
    saved: State,
    /// The look that gave the role, kept for the plan that follows at once.
    pub looked: Cell<Option<(Snapshot<'a>, Kubelet)>>,
}

/// What a reconcile would do.
pub struct Preview {
    /// False if `apply` would not even add a revision.
    pub changes: bool,
    pub plan: Option<Plan>,
    pub skipped: Vec<Skipped>,
    pub diagnostics: Diagnostics,
}

/// Plans without the lock, and changes nothing.
pub async fn preview(node: &Node, request: &Request<'_>) -> Result<Preview, Fault> {
    let mut work = Work::open(node, Store::open(&node.root)?)?;
    let mut found = Diagnostics::default();
    if work.state.journal.is_some() {
        found.push(
            Diagnostic::warning("a change is under way, so this plan may not last")
                .help("see `mcfgd status`"),
        );
    } else if work.state.paused {
        found.push(
            Diagnostic::warning("mcfgd is paused on this node")
                .help("`mcfgd resume` lets changes through"),
        );
    }
    let desire = work.desire(&request.goal, request.by, &mut found)?;
    let plan = match &desire.rendering {
        Some(rendering) => {
            work.plan(rendering, Mode::Normal, work.repair(request), &mut found)
                .await
        }
        None => None,
    };
    let changes = plan
        .as_ref()
        .is_some_and(|plan| plan.does_something() || !work.is_recorded(plan));
    Ok(Preview {
        changes,
        plan,
        skipped: desire.skipped,
        diagnostics: found,
    })
}

/// What the commands that only print need of the state.
pub struct Glance {
    pub role: String,
    /// By physical path.
    pub managed: BTreeMap<HostPath, Origin>,
    /// Why the state could not be read, as when the user is not root. The node then counts as a new one.
    pub unread: Option<Diagnostic>,
}

pub fn glance(node: &Node) -> Result<Glance, Fault> {
    let store = Store::open(&node.root)?;
    let ((state, ledger), unread) = match store.load() {
        Ok(loaded) => (loaded, None),
        Err(cause) => (Default::default(), Some(Fault::from(cause).diagnostic)),
    };
    let managed = ledger
        .owned
        .iter()
        .map(|(path, owned)| (path.clone(), owned.claim.object.clone().into()))
        .collect();
    Ok(Glance {
        role: Work {
            node,
            store,
            saved: state.clone(),
            state,
            ledger,
            looked: Cell::default(),
        }
        .role(),
        managed,
        unread,
    })
}

impl<'a> Work<'a> {
    pub fn open(node: &'a Node, store: Store<'a>) -> Result<Self, Fault> {
        let (state, ledger) = store.load()?;
        Ok(Self {
            ledger: ledger.at(&now(node)?),
            saved: state.clone(),
            node,
            store,
            state,
            looked: Cell::default(),
        })
    }

    pub fn look(&self) -> (Snapshot<'a>, Kubelet) {
        self.looked.take().unwrap_or_else(|| {
            let disk = Snapshot::new(&self.node.root);
            let kubelet = kubelet::inspect(&disk);
            (disk, kubelet)
        })
    }

    pub fn save(&mut self) -> Result<(), Fault> {
        self.store.save(&self.state)?;
        self.saved = self.state.clone();
        Ok(())
    }

    pub fn save_changes(&mut self) -> Result<(), Fault> {
        if self.state == self.saved {
            Ok(())
        } else {
            self.save()
        }
    }

    /// The node is as the report says whether or not this tidying works, so a failure is only told.
    pub fn close(mut self) {
        let in_cluster =
            self.node.settings.source == Source::Cluster || self.node.settings_faults.has_errors();
        let tidied = self
            .save_changes()
            .and_then(|()| Ok(self.store.prune(&self.state, in_cluster)?));
        if let Err(fault) = tidied {
            self.node
                .tell(super::Event::Trouble(&fault.diagnostic.to_string()));
        }
    }

    pub fn repair(&self, request: &Request) -> Repair {
        let backs_off = request.by == Holder::Daemon;
        Repair {
            drift: request.repair
                || self.node.settings.repairs_drift
                || matches!(request.goal, Goal::Revision(_)),
            except: if backs_off {
                self.state.contested(Timestamp::now())
            } else {
                Default::default()
            },
        }
    }

    /// `None` if `found` has an error, or gains one.
    pub async fn plan(
        &self,
        desired: &Rendering,
        mode: Mode,
        repair: Repair,
        found: &mut Diagnostics,
    ) -> Option<Plan> {
        let rules = &self.node.settings.kubelet;
        if found.has_errors() {
            // Against the node, half a rendering would show faults that are not there.
            let mut more = Diagnostics::default();
            plan::validate(
                desired,
                &plan::Assumptions {
                    rules: rules.clone(),
                    ..Default::default()
                },
                &mut more,
            );
            found.extend(more.errors().cloned());
            return None;
        }
        let planning = async {
            let ((disk, kubelet), now, live) =
                (self.look(), now(self.node)?, self.node.root.is_live());
            let context = Context {
                disk: &disk,
                kubelet: &kubelet,
                ledger: &self.ledger,
                owner: facts::owner(),
                now: &now,
                live,
                rules,
                mode,
                drifted: &self.state.drifted,
                repair,
            };
            let draft = plan::draft(&context, desired, found);
            let mut units = BTreeMap::new();
            for name in draft.units_in_question().into_iter().filter(|_| live) {
                let unit = self.node.systemd.unit(&name).await?;
                units.insert(name, unit.facts);
            }
            let facts = self.kubelet_facts(&draft, mode).await;
            draft.complete(&facts, &units, found)
        };
        let plan = planning.await.map_err(|fault| found.push(fault)).ok();
        plan.filter(|_| !found.has_errors())
    }

    async fn kubelet_facts(&self, draft: &Draft<'_>, mode: Mode) -> Facts {
        if !self.node.root.is_live() || !draft.manages_kubelet() {
            return Facts::default();
        }
        let mut facts = facts::for_kubelet(draft.kubelet());
        // The CIDR feeds only a warning, so an API server that does not answer is no fault here.
        if mode == Mode::Normal
            && draft.changes_max_pods()
            && let Ok(Some(api)) = self.node.api().await
            && let Ok(Some(node)) = api.node().await
        {
            facts.pod_cidrs = node.pod_cidrs;
        }
        facts
    }

    /// Whether the records say already all that `plan` would record.
    pub fn is_recorded(&self, plan: &Plan) -> bool {
        let nothing = Rendering {
            name: plan.ledger.rendering.name.clone(),
            role: plan.ledger.rendering.role.clone(),
            ..Default::default()
        };
        // The controller waits to hear even of an empty rendering.
        let is_new = self.state.current.is_none() && self.node.settings.source == Source::Directory;
        plan.ledger == self.ledger || (is_new && plan.ledger.rendering == nothing)
    }

    /// Why the daemon leaves `plan` to a person.
    pub fn reason_to_hold(&self, plan: &Plan) -> Option<String> {
        let settings = &self.node.settings;
        let not_yet = |after: &Timestamp| Timestamp::now() < *after;
        let failed = self
            .state
            .failure
            .as_ref()
            .filter(|failure| failure.config == plan.ledger.rendering.name);
        if self
            .state
            .drain
            .as_ref()
            .is_some_and(|drain| drain.reboots || !plan.reboots())
        {
            None
        } else if let Some(failure) =
            failed.filter(|failure| failure.retry_after.as_ref().is_none_or(not_yet))
        {
            Some(format!(
                "{} was rolled back: {}; correct it, or retry with `mcfgd apply`",
                failure.config, failure.cause
            ))
        } else if plan.is_disruptive()
            && settings.source == Source::Directory
            && !settings.unattended_disruption
        {
            let needs = "the change needs a drain or a reboot";
            Some(format!(
                "{needs}, and waits for `mcfgd apply` (or for `unattendedDisruption: true`)"
            ))
        } else {
            None
        }
    }
}

/// Under `--root` nothing is owed to a boot, so there is none.
pub fn now(node: &Node) -> Result<Moment, Diagnostic> {
    if node.root.is_live() {
        facts::now()
    } else {
        Ok(Moment::default())
    }
}
