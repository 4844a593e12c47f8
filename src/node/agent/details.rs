//! What the node publishes for `cluster node`.

use mcfgd_analysis::settings::Settings;
use mcfgd_cluster::Details;
use mcfgd_core::{
    base::{Digest, text::shorten},
    stored::{LogLine, Record},
};
use mcfgd_engine::{FileState, Status};

/// Everything that watches Nodes gets the annotation, so it is kept small.
const LARGEST: usize = 8 << 10;
const RECORDS: usize = 5;
const MOST_ITEMS: usize = 10;
const LONGEST_TEXT: usize = 300;
const LOG_LINES: usize = 15;

/// As the JSON for the annotation.
pub fn details_json(status: &Status, settings: &Settings) -> String {
    let in_state = |state| {
        let files = status.files.iter().filter(|file| file.state == state);
        files
            .map(|file| file.path.clone())
            .take(MOST_ITEMS)
            .collect()
    };
    let warnings = status.diagnostics.warnings().take(MOST_ITEMS / 2);
    let mut details = Details {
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
        // It covers the files' contents, so it would let anyone test a guess at a secret.
        if let Some(revision) = &mut record.revision {
            revision.sha256 = Digest::of(b"");
        }
        record.changed_objects.truncate(MOST_ITEMS);
        record.paths.truncate(MOST_ITEMS);
        record.reason = record.reason.as_deref().map(brief);
        let log = std::mem::take(&mut record.log);
        if may_add_log && !log.is_empty() {
            let last_lines = log.iter().skip(log.len().saturating_sub(LOG_LINES));
            #[allow(clippy::disallowed_methods, reason = "`publishLogs` is on")]
            let shortened = |line: &LogLine| LogLine::new(brief(line.disclose()));
            record.log = last_lines.map(shortened).collect();
            may_add_log = false;
        }
        recent.insert(0, record);
    }
    recent
}
