//! A node and its cluster in memory: files, services, a state folder, and the faults that strike them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use mcfgd_analysis::{
    kubelet,
    settings::{Settings, Source},
};
use mcfgd_core::{
    model::DisruptionLimits,
    stored::{Activity, Journal, Ledger, State},
};

use super::{
    boots::RescueRecord,
    changes::ledger,
    lost_state::Loss,
    signs::{Outage, Seen},
};

/// Stands for a rendering, and for what it puts in each file. The node's own files are version 0.
pub type Version = usize;
pub type Files = [Version; 3];

/// The others require the first. No policy names the last, and it reads no managed file.
pub const UNITS: [&str; 3] = ["containerd.service", kubelet::UNIT, "agent.service"];
pub const AGENT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    None,
    Restart,
    Drain,
    Reboot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quality {
    Good,
    /// A service that has loaded it dies.
    Bad,
    /// Every service stays up, but a runtime that has loaded it starts no pod.
    Subtle,
    /// It fails its gate now and then, so a second gate might pass it.
    Flaky,
    /// The machine does not boot with it. Its policy is always Reboot.
    Unbootable,
}

/// A safeguard that is left out, to show that the simulation notices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    /// Only the state file records a rollback, and recovery writes the journal's files again without a word.
    RollbackFallback,
    Confirmation,
    Rescue,
    /// A rollback only repeats the actions, and starts no unit that systemd has stopped.
    Revival,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    MixedFiles,
    FailedChangeCommitted,
    VerifiedButNotLoaded,
    VerifiedButNotSeen,
    LeftUnwell,
    UndoRolledBack,
    SysctlLeftBehind,
    ThirdReboot,
    RestartedTwice,
    WrittenBeforeDrain,
    CordonForgotten,
    StartedAfterWithdrawal,
    RebootedAfterWithdrawal,
    DrainedOutsideLimits,
    DrainingOutsideLimits,
    BlamedForTheHost,
    NeverAtRest,
    NeverBooted,
    /// A Reboot was refused on a host that had lost nothing.
    FalseAlarm,
}

#[derive(Clone, Copy, Default)]
pub struct Service {
    pub loaded: Files,
    /// Zero until it starts in this boot.
    pub started: u64,
    /// systemd has stopped it, because the unit that it requires has failed.
    pub is_stopped: bool,
}

#[derive(Default)]
pub struct Revision {
    pub before: Files,
    pub after: Version,
    /// Its failure was recorded somewhere.
    pub has_failed: bool,
    pub reboots: u32,
    /// Each unit that was restarted for it, and whether that was on the way back.
    pub restarts: BTreeSet<(String, bool)>,
}

/// How much of the machine's storage refuses to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Working,
    StateDiskFull,
    /// Not even the permit can be removed, nor /run be written.
    Dead,
}

pub struct World {
    pub random: Rng,
    pub omission: Option<Omission>,
    pub settings: Settings,
    versions: Vec<(Policy, Quality)>,

    pub files: Files,
    pub services: [Service; UNITS.len()],
    /// The live value of a sysctl that the first file sets, unless that is the node's own. The first unit applies it.
    pub sysctl: Version,
    pub boot: u32,
    pub micros: u64,
    pub is_early_boot: bool,
    pub is_going_down: bool,
    /// The process has died, so nothing that it does has any effect.
    pub is_dead: bool,

    /// As the state file has it.
    pub state: State,
    /// Of the revision that the state file names.
    pub ledger: Ledger,
    pub revisions: BTreeMap<u64, Revision>,
    pub has_permit: bool,
    pub journal_in_run: Option<Journal>,
    pub stored_assignment: Version,
    pub rescue: Option<RescueRecord>,
    /// Set on a host that loses its state at every boot.
    pub loss: Option<Loss>,
    /// Those that mcfgd asked for.
    pub reboots: u32,
    pub has_inhibitor: bool,
    /// What the Node says, and what the agent has heard of that. Any window in them is closed.
    pub limits: DisruptionLimits,
    pub stored_limits: DisruptionLimits,

    pub wanted: Version,
    pub is_in_cluster: bool,
    pub is_cordoned: bool,
    pub is_marked_rebooting: bool,
    pub has_pods: bool,
    pub budget_blocks: bool,
    /// No trial pod can be tried.
    pub has_no_room: bool,
    pub ended_soak: Option<String>,
    /// Of the API server or the registry, as the gate sees them.
    pub outage: Option<Outage>,
    pub had_outage: BTreeSet<Version>,
    pub seen: Seen,
    /// The versions whose gate could not look at a sign, and so may have let harm through.
    pub unprovable: BTreeSet<Version>,

    /// One call in this many meets a mishap. `None` once the schedule has calmed down.
    mishap_odds: Option<u32>,
    pub storage: Storage,
    pub has_outage: bool,
    pub storage_was_dead: bool,

    pub broken: BTreeSet<Broken>,
    pub milestones: BTreeSet<&'static str>,
    pub log: Vec<String>,
}

impl World {
    pub fn new(seed: u64, omission: Option<Omission>) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            mishap_odds: Some(random.u32(4..40)),
            random,
            omission,
            settings: Settings {
                source: Source::Cluster,
                history_limit: 1,
                unattended_disruption: true,
                ..Settings::default()
            },
            versions: vec![(Policy::Restart, Quality::Good)],
            files: Files::default(),
            services: [Service {
                started: 1,
                ..Service::default()
            }; UNITS.len()],
            sysctl: 0,
            boot: 1,
            micros: 2,
            is_early_boot: false,
            is_going_down: false,
            is_dead: false,
            state: State::default(),
            ledger: ledger(0),
            revisions: BTreeMap::new(),
            has_permit: false,
            journal_in_run: None,
            stored_assignment: 0,
            rescue: None,
            loss: None,
            reboots: 0,
            has_inhibitor: false,
            limits: DisruptionLimits::default(),
            stored_limits: DisruptionLimits::default(),
            wanted: 0,
            is_in_cluster: true,
            is_marked_rebooting: false,
            is_cordoned: false,
            has_pods: true,
            budget_blocks: false,
            has_no_room: false,
            ended_soak: None,
            outage: None,
            had_outage: BTreeSet::new(),
            seen: Seen::default(),
            unprovable: BTreeSet::new(),
            storage: Storage::Working,
            has_outage: false,
            storage_was_dead: false,
            broken: BTreeSet::new(),
            milestones: BTreeSet::new(),
            log: Vec::new(),
        }
    }

    pub fn expect(&mut self, holds: bool, otherwise: Broken) {
        if !holds && self.broken.insert(otherwise) {
            self.log.push(format!("BROKEN: {otherwise:?}"));
        }
    }

    pub fn assign_new_version(&mut self) {
        let policy =
            [Policy::None, Policy::Restart, Policy::Drain, Policy::Reboot][self.random.usize(..4)];
        let quality = [
            Quality::Good,
            Quality::Good,
            Quality::Bad,
            Quality::Bad,
            Quality::Subtle,
            Quality::Flaky,
        ][self.random.usize(..6)];
        if policy == Policy::Reboot && self.random.u8(..4) == 0 {
            return self.assign(policy, Quality::Unbootable);
        }
        self.assign(policy, quality);
    }

    pub fn assign(&mut self, policy: Policy, quality: Quality) {
        self.wanted = self.versions.len();
        self.stored_assignment = self.wanted;
        self.versions.push((policy, quality));
        self.log
            .push(format!("assigned {}: {policy:?}, {quality:?}", self.wanted));
    }

    pub fn policy(&self, version: Version) -> Policy {
        self.versions[version].0
    }

    pub fn quality(&self, version: Version) -> Quality {
        self.versions[version].1
    }

    pub fn may_fail(&self, version: Version) -> bool {
        self.quality(version) != Quality::Good
    }

    pub fn committed(&self) -> Version {
        self.state
            .current
            .as_ref()
            .map_or(0, |current| self.revisions[&current.number].after)
    }

    /// The state as a new process reads it.
    pub fn start_process(&mut self) -> State {
        self.is_dead = false;
        self.ledger = ledger(self.committed());
        let mut state = self.state.clone();
        if let Activity::Applying(stored) = &mut state.activity {
            if let Some(later) = self
                .journal_in_run
                .as_ref()
                .filter(|it| it.record.revision == stored.record.revision)
            {
                **stored = later.clone();
            }
            stored.outage_since = None;
            stored.revived = false;
        }
        state
    }

    /// Called before and after everything that the process does. Returns whether it is still alive.
    pub fn survives(&mut self) -> bool {
        self.micros += 1000;
        let Some(odds) = self.mishap_odds else {
            return !self.is_dead;
        };
        if self.is_dead {
            return false;
        }
        if self.random.u8(..16) == 0 {
            self.storage = Storage::Working;
            self.has_outage = false;
            self.has_inhibitor = self.random.u8(..4) == 0;
        }
        if self.random.u32(..odds * 2) > 0 {
            return true;
        }
        match self.random.u8(..10) {
            0..=2 => self.is_dead = true,
            3 => self.go_down(),
            4..=6 => self.storage = Storage::StateDiskFull,
            7 => {
                self.storage = Storage::Dead;
                self.storage_was_dead = true;
            }
            _ => self.has_outage = true,
        }
        self.log.push(format!(
            "mishap: dead {}, {:?}, outage {}",
            self.is_dead, self.storage, self.has_outage
        ));
        !self.is_dead
    }

    /// A single call fails, on a host that is otherwise well.
    pub fn hiccups(&mut self) -> bool {
        self.mishap_odds
            .is_some_and(|odds| self.random.u32(..odds * 2) == 0)
    }

    pub fn go_down(&mut self) {
        self.is_dead = true;
        self.is_going_down = true;
    }

    pub fn power_on(&mut self) {
        self.boot += 1;
        self.micros = 1;
        self.is_going_down = false;
        self.is_early_boot = true;
        self.journal_in_run = None;
        self.services = Default::default();
        for revision in self.revisions.values_mut() {
            revision.restarts.clear();
        }
        // On some hosts /etc does not outlive a boot. Outside a change, putting that right is the planner's work.
        // A file that goes with the boot cannot break it.
        let is_harmless = |journal: &Journal| {
            let version = self.revisions[&journal.record.number().unwrap()].after;
            self.quality(version) != Quality::Unbootable
        };
        if self.state.journal().is_some_and(is_harmless) && self.hiccups() {
            self.files = Files::default();
        }
        if let Some(loss) = self.loss {
            self.lose(loss);
        }
        self.log.push(format!("boot with {:?}", self.files));
    }

    pub fn start_services(&mut self) {
        self.is_early_boot = false;
        self.sysctl = self.files[0];
        self.micros += 1000;
        self.services = [Service {
            loaded: self.files,
            started: self.micros,
            is_stopped: false,
        }; UNITS.len()];
    }

    pub fn restart(&mut self, service: usize) {
        self.micros += 1000;
        self.services[service] = Service {
            loaded: self.files,
            started: self.micros,
            is_stopped: false,
        };
        if service == 0 && self.files[0] != 0 {
            self.sysctl = self.files[0];
        }
        if service == 0 && !self.is_up(0) {
            self.services[1..]
                .iter_mut()
                .for_each(|dependant| dependant.is_stopped = true);
        }
    }

    pub fn pass_minutes(&mut self, minutes: u64) {
        self.micros += minutes * 60_000_000;
    }

    pub fn calm_down(&mut self) {
        self.limits = DisruptionLimits::default();
        self.stored_limits = DisruptionLimits::default();
        self.mishap_odds = None;
        self.storage = Storage::Working;
        self.has_outage = false;
        self.budget_blocks = false;
        self.has_no_room = false;
        self.has_inhibitor = false;
        self.stored_assignment = self.wanted;
    }
}
