//! What a node publishes for `cluster node`, beyond what the controller needs.

use mcfgd_core::{
    base::HostPath,
    stored::{Record, RecordKind},
};
use serde::{Deserialize, Serialize};

/// Nothing in it changes with time alone, or an idle node would keep writing it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    pub revision: Option<u64>,
    pub paused: bool,
    pub held_at: Option<u64>,
    pub rollbacks: u64,
    pub pending_actions: Vec<String>,
    pub drifted: Vec<HostPath>,
    pub without_policy: Vec<HostPath>,
    pub unmanaged_snippets: Vec<HostPath>,
    pub warnings: Vec<String>,
    pub publishes_logs: bool,
    /// The latest entries, oldest first.
    pub history: Vec<Record>,
}

impl Details {
    /// `None` for text that is not such JSON.
    pub fn read(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The repairs of drift that `earlier` does not list.
    pub fn repairs_since<'a>(&'a self, earlier: &Self) -> impl Iterator<Item = &'a Record> {
        let last_known = earlier.history.iter().filter_map(Record::number).max();
        self.history.iter().filter(move |record| {
            let is_repair = matches!(record.kind, RecordKind::Repair | RecordKind::Boot);
            is_repair
                && record.path_count > 0
                && record.was_applied()
                && record.number() > last_known
        })
    }
}
