//! One visit to the real node: its state folder, its clock, and the ledger of what mcfgd manages there.

use std::cell::{Cell, RefCell};

use mcfgd_analysis::{kubelet::Kubelet, settings::Source};
use mcfgd_core::{
    model::Censor,
    stored::{Activity, Journal, Ledger, LogLine, Now, Revision, RevisionRef, State},
};
use mcfgd_host::{Caller, Clock, Lock, Snapshot, logs};

use mcfgd_engine::{Event, Fault, store::Store};

use super::{node::LocalNode, signs};

pub struct Session<'a> {
    pub node: &'a LocalNode,
    pub store: Store<'a>,
    /// Of the current revision.
    pub ledger: Ledger,
    /// True before containerd and the kubelet have started, when only files can be dealt with.
    pub is_early_boot: bool,
    /// The revision of the change under way.
    pub revision: Option<OpenRevision>,
    /// What [`Event::Note`] has told so far.
    pub notes: RefCell<Vec<String>>,
    clock: Clock,
    /// What the state file holds, unless a failed save has left that in doubt.
    saved: Option<State>,
    /// The look that gave the role, kept for the plan that follows at once.
    look: Cell<Option<Look<'a>>>,
    _lock: Option<Lock>,
}

pub struct OpenRevision {
    pub reference: RevisionRef,
    pub content: Revision,
    /// Nothing of it has been written yet, so no path needs to be read first.
    pub is_untouched: bool,
}

/// The node's files, and the kubelet that they describe.
pub struct Look<'a> {
    pub disk: Snapshot<'a>,
    pub kubelet: Kubelet,
}

impl<'a> Session<'a> {
    /// Waits for the lock, which the session holds until it ends.
    pub async fn lock(node: &'a LocalNode, caller: Caller) -> Result<(Self, State), Fault> {
        let store = Store::open(&node.root)?;
        let lock = store
            .lock(caller, || {
                node.tell(Event::Doing("waiting for another mcfgd to finish"))
            })
            .await?;
        if let Err(fault) = signs::sweep_trial_pods(node, &store) {
            node.tell(Event::Trouble(&fault.to_string()));
        }
        Self::open(node, store, Some(lock))
    }

    /// For reading only.
    pub fn unlocked(node: &'a LocalNode) -> Result<(Self, State), Fault> {
        Self::open(node, Store::open(&node.root)?, None)
    }

    fn open(
        node: &'a LocalNode,
        store: Store<'a>,
        lock: Option<Lock>,
    ) -> Result<(Self, State), Fault> {
        // With no change under way, a missing bus is a fault of the host.
        node.systemd.allow_revival(false);
        let clock = Clock::of(&node.root)?;
        let (saved, ledger) = store.load()?;
        let mut state = saved.clone();
        if let Some(stored) = saved.journal()
            && let Some(later) = store.fallback.later_journal(stored)?
        {
            state.activity = Activity::Applying(Box::new(later));
        }
        let earlier = state.journal().map(|journal| &journal.baseline);
        let earlier = earlier.or(state.proof.awaited().map(|awaited| &awaited.baseline));
        let runtime = earlier.and_then(|baseline| baseline.runtime.as_ref());
        node.runtime_socket
            .replace(runtime.map(|runtime| runtime.socket.clone()));
        let session = Self {
            node,
            store,
            ledger: ledger.at(&clock.now().moment),
            is_early_boot: false,
            revision: None,
            notes: RefCell::default(),
            clock,
            saved: Some(saved),
            look: Cell::default(),
            _lock: lock,
        };
        Ok((session, state))
    }

    pub fn now(&self) -> Now {
        self.clock.now()
    }

    /// For the Secrets that the node has, and those of the change under way.
    pub fn censor(&self) -> Censor {
        let coming = self.revision.iter().map(|open| &open.content.ledger);
        Censor::of(coming.chain([&self.ledger]).map(|ledger| &ledger.rendering))
    }

    pub async fn last_lines(&self, query: &logs::Query<'_>) -> Vec<LogLine> {
        let censor = self.censor();
        let lines = logs::last_lines(query).await;
        lines.iter().map(|line| line.censored(&censor)).collect()
    }

    pub fn look(&self) -> Look<'a> {
        self.look.take().unwrap_or_else(|| {
            let disk = Snapshot::new(&self.node.root);
            let kubelet = self.node.kubelet_in(&disk);
            Look { disk, kubelet }
        })
    }

    pub fn keep_for_plan(&self, look: Look<'a>) {
        self.look.set(Some(look));
    }

    pub fn forget_look(&self) {
        self.look.take();
    }

    /// Fails if the node's disk or the state folder has failed a read. What was worked out since is then void.
    pub fn check_reads(&self) -> Result<(), Fault> {
        self.store.check_contents()?;
        Ok(self.node.root.check_fault()?)
    }

    /// Whether the state file is still as this session read it. Without the lock, another process may change it.
    pub fn is_state_unchanged(&self) -> Result<bool, Fault> {
        Ok(self.saved.as_ref() == Some(&self.store.state()?))
    }

    /// Writes the state, if it differs from the file.
    pub fn save(&mut self, state: &State) -> Result<(), Fault> {
        if self.saved.take_if(|saved| saved != state).is_some() || self.saved.is_none() {
            self.store.save(state)?;
            self.saved = Some(state.clone());
            if let Err(error) = self.store.fallback.forget_journal() {
                self.node.tell(Event::Trouble(&error.to_string()));
            }
        }
        if let Some(committed) = self
            .revision
            .take_if(|open| state.current.as_ref() == Some(&open.reference))
        {
            self.ledger = committed.content.ledger;
        }
        Ok(())
    }

    /// Reads the revision of an interrupted change.
    pub fn load_revision(&mut self, journal: &Journal) -> Result<(), Fault> {
        let Some(reference) = &journal.record.revision else {
            return Ok(());
        };
        self.store.flush()?;
        self.revision = Some(OpenRevision {
            reference: reference.clone(),
            content: self.store.revision(reference)?,
            is_untouched: false,
        });
        Ok(())
    }

    /// The node is as the report says whether or not this tidying works, so a failure is only told.
    pub fn end(mut self, state: &State) {
        if let Err(fault) = self.tidy(state) {
            self.node.tell(Event::Trouble(&fault.to_string()));
        }
    }

    /// For a command that only amends the state. What is left of format 1 can still be read, so a failure is only told.
    pub fn migrate(&self, state: &State) {
        if let Err(error) = self
            .store
            .prune(state)
            .and_then(|()| self.store.migrate(state))
        {
            self.node.tell(Event::Trouble(&error.to_string()));
        }
    }

    fn tidy(&mut self, state: &State) -> Result<(), Fault> {
        self.save(state)?;
        // After the save, which makes a committed revision's ledger the session's.
        let state = &State {
            settings: state.settings_of(&self.ledger.rendering),
            ..state.clone()
        };
        self.save(state)?;
        self.store.prune(state)?;
        self.store.migrate(state)?;
        // With an error in the settings, their source is not known.
        if self.node.settings.source == Source::Directory && !self.node.settings_errors.has_errors()
        {
            self.store.forget_assignment()?;
        }
        Ok(self.store.fallback.forget_fault()?)
    }
}
