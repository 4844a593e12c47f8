//! What a node publishes for `cluster node`, beyond what the controller needs.

use serde::{Deserialize, Serialize};

use crate::{
    base::{HostPath, text::shorten},
    reconcile::{FileState, Status},
    settings::Settings,
    store::{Record, RecordKind},
};

/// Everything that watches Nodes gets the annotation, so it is kept small.
const LARGEST: usize = 8 << 10;
const RECORDS: usize = 5;
const MOST_ITEMS: usize = 10;
const LONGEST_TEXT: usize = 300;
const LOG_LINES: usize = 15;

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
    /// As the JSON for the annotation.
    pub fn publish(status: &Status, settings: &Settings) -> String {
        let in_state = |state| {
            let files = status.files.iter().filter(|file| file.state == state);
            files
                .map(|file| file.path.clone())
                .take(MOST_ITEMS)
                .collect()
        };
        let warnings = status.diagnostics.warnings().take(MOST_ITEMS / 2);
        let mut details = Self {
            revision: status.revision,
            paused: status.paused,
            held_at: status.held_at,
            rollbacks: status.rollbacks,
            pending_actions: status.pending_actions.clone(),
            drifted: in_state(FileState::Drifted),
            without_policy: in_state(FileState::NoPolicy),
            unmanaged_snippets: status
                .unmanaged_snippets
                .iter()
                .take(MOST_ITEMS)
                .cloned()
                .collect(),
            warnings: warnings
                .map(|warning| brief(&warning.to_string()))
                .collect(),
            publishes_logs: settings.publish_logs,
            history: recent(&status.history, settings),
        };
        loop {
            let json = serde_json::json!(details).to_string();
            if json.len() <= LARGEST || details.history.len() <= 1 {
                return json;
            }
            details.history.remove(0);
        }
    }

    /// `None` for a node of the first release, and for text that is not such JSON.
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

fn brief(text: &str) -> String {
    shorten(text, LONGEST_TEXT).into_owned()
}

/// A service's log may hold secrets, so it leaves the node only if the settings say so, and only for the last failure.
fn recent(history: &[Record], settings: &Settings) -> Vec<Record> {
    let mut may_add_log = settings.publish_logs;
    let mut recent = Vec::new();
    for record in history.iter().rev().take(RECORDS) {
        let mut record = record.clone();
        record.objects.clear();
        record.changed_objects.truncate(MOST_ITEMS);
        record.paths.truncate(MOST_ITEMS);
        record.reason = record.reason.as_deref().map(brief);
        let log = std::mem::take(&mut record.log);
        if may_add_log && !log.is_empty() {
            let last_lines = log.iter().skip(log.len().saturating_sub(LOG_LINES));
            record.log = last_lines.map(|line| brief(line)).collect();
            may_add_log = false;
        }
        recent.insert(0, record);
    }
    recent
}
