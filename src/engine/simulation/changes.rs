//! What the planner would make of a version, on the simulated node.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mcfgd_analysis::settings::Source;
use mcfgd_core::{
    base::HostPath,
    model::{Action, Body, Entry, Rendering},
    stored::{
        AskedBy, Awaited, Baseline, Intent, Journal, Ledger, Reader, Record, RecordKind, Start,
        State,
    },
};

use super::world::{AGENT, Policy, UNITS, Version, World};
use crate::{
    NextStart, Undoing,
    admit::{Asker, Disruption, Proposal, Purpose, RecordLifetime},
    marks::Marks,
};

fn path() -> HostPath {
    HostPath::clean("/etc/file")
}

/// One entry stands for all of a version's files.
pub fn ledger(version: Version) -> Ledger {
    let entry = Entry {
        body: Body::Link {
            target: version.to_string(),
        },
        filling: None,
        mode: None,
        user: None,
        group: None,
        overwrite: true,
        unit: None,
        overrides: Vec::new(),
        origin: String::new().into(),
    };
    let rendering = Rendering {
        name: version.to_string(),
        entries: [(path(), entry.into())].into(),
        ..Rendering::default()
    };
    Ledger {
        rendering,
        ..Ledger::default()
    }
}

fn version_of(rendering: &Rendering) -> Version {
    match &rendering.entries[&path()].body {
        Body::Link { target } => target.parse().unwrap(),
        other => panic!("{other:?}"),
    }
}

fn restarts<'a>(units: impl Iterator<Item = &'a str>) -> Vec<Action> {
    units.map(|unit| Action::Restart(unit.to_owned())).collect()
}

impl World {
    pub fn proposal(&self) -> Proposal {
        let wanted = self.stored_assignment;
        let is_new = wanted != self.committed();
        let from_cluster = self.settings.source == Source::Cluster;
        Proposal {
            config: wanted.to_string(),
            purpose: Purpose::Change,
            asker: Asker::Daemon,
            disruption: match self.policy(wanted) {
                Policy::Drain if is_new => Disruption::Drain,
                Policy::Reboot if is_new => Disruption::Reboot,
                _ => Disruption::None,
            },
            is_assigned: is_new && from_cluster,
            changes_nothing: !is_new,
            intent: Intent::default(),
            from_cluster,
            record: RecordLifetime::Persistent,
            limits: self.stored_limits.clone(),
            costs_pods: None,
        }
    }

    pub fn journal(&self, version: Version, state: &State) -> Journal {
        let policy = self.policy(version);
        let actions = match policy {
            Policy::None => Vec::new(),
            Policy::Reboot => vec![Action::Reboot],
            Policy::Restart | Policy::Drain => restarts(UNITS[..AGENT].iter().copied()),
        };
        let record = Record {
            disruptive: matches!(policy, Policy::Drain | Policy::Reboot),
            ..Record::new(
                RecordKind::Change,
                &version.to_string(),
                Timestamp::UNIX_EPOCH,
            )
        };
        let baseline = Baseline {
            sysctls: vec![self.sysctl_change(version)],
            ..self.baseline()
        };
        let mut journal = Journal::new(record, actions, baseline, self.now().moment);
        journal.needs_permit = true;
        journal.asked_by = match self.settings.source {
            Source::Cluster => AskedBy::Cluster,
            Source::Directory => AskedBy::Folder,
        };
        journal.on_commit.from_cluster = self.settings.source == Source::Cluster;
        if policy == Policy::None {
            journal.on_commit.awaited = self.awaited(version, state);
        }
        journal
    }

    fn awaited(&self, version: Version, state: &State) -> Option<Awaited> {
        let baseline = self.baseline();
        let mut awaited = state.proof.awaited().cloned().unwrap_or_else(|| Awaited {
            baseline: baseline.clone().lasting(),
            ..Awaited::default()
        });
        for (service, unit) in UNITS[..AGENT].iter().enumerate() {
            let reader = Reader {
                paths: [path()].into(),
                start: self.start_of(service),
                health: baseline.units[*unit],
                leaves_less_room: false,
            };
            awaited.add(unit, reader, &self.ledger.rendering);
        }
        awaited.without_reverted(&ledger(version).rendering)
    }

    pub fn undo_journal(&self, undoing: &Undoing) -> (Version, Journal) {
        let version = version_of(&undoing.rendering);
        let record = Record::new(
            RecordKind::Undo,
            &version.to_string(),
            Timestamp::UNIX_EPOCH,
        );
        let baseline = Baseline {
            sysctls: vec![self.sysctl_change(version)],
            ..undoing.baseline.clone()
        };
        let actions = restarts(undoing.units.iter().map(String::as_str));
        (
            version,
            Journal::new(record, actions, baseline, self.now().moment),
        )
    }

    fn start_of(&self, service: usize) -> Start {
        Start {
            boot: self.boot.to_string(),
            micros: None,
            invocation: format!("{} {}", self.boot, self.services[service].started),
            process: None,
        }
    }

    pub fn start_since(&self, unit: &str, reader: &Reader) -> NextStart {
        let service = UNITS.iter().position(|known| *known == unit).unwrap();
        let start = self.start_of(service);
        if start.invocation == reader.start.invocation || self.services[service].is_stopped {
            return NextStart::NotYet;
        }
        NextStart::Started {
            start: Start {
                micros: Some(self.services[service].started),
                ..start
            },
            loaded: BTreeSet::clone(&reader.paths),
        }
    }
}
