//! A service's own last words, from the journal. The journal's files have no stable format, so journalctl reads them.

use std::{io, ops::Range, time::Duration};

use jiff::Timestamp;
use mcfgd_core::{base::text::printable, stored::LogLine};
use serde::Deserialize;

use super::program::{self, Command};

const LINES: usize = 12;
const LONGEST_LINE: usize = 2000;
/// A later run of the unit may have logged this much since the failure.
const ENTRIES_READ: usize = 500;
/// How long after a process has died its last line may still be on its way to the journal.
const LATE: Duration = Duration::from_secs(2);
const SYNC_DEADLINE: Duration = Duration::from_secs(2);
const READ_DEADLINE: Duration = Duration::from_secs(10);

pub struct Query<'a> {
    pub unit: &'a str,
    /// From the start of the change to its failure.
    pub period: Range<Timestamp>,
    /// The invocation that the rollback started. Its lines explain nothing.
    pub later_invocation: Option<&'a str>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "MESSAGE")]
    message: Option<Message>,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    micros: String,
    /// Set on the service's own lines, but not on what systemd says about it.
    #[serde(rename = "_SYSTEMD_INVOCATION_ID")]
    invocation: Option<String>,
    #[serde(rename = "_PID")]
    pid: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    Bytes(Vec<u8>),
}

/// The last lines that the unit logged, or one line that says why they are not known.
pub async fn last_lines(query: &Query<'_>) -> Vec<LogLine> {
    if let Err(cause) = program::run(Command::new("journalctl").arg("--sync"), SYNC_DEADLINE).await
    {
        tracing::warn!(
            "the log of {} may lack its last lines: journalctl --sync: {cause}",
            query.unit
        );
    }
    match read(
        query.unit,
        query.period.start.min(query.period.end)..query.period.end + LATE,
    )
    .await
    {
        Ok(entries) => select(entries, query),
        Err(cause) => vec![LogLine::new(format!(
            "(journalctl failed: {})",
            printable(&cause.to_string())
        ))],
    }
}

/// The lines with `word` that the unit has logged since `since`. There are none if the journal cannot be read.
pub async fn lines_naming(unit: &str, since: Timestamp, word: &str) -> Vec<LogLine> {
    let entries = read(unit, since..Timestamp::now() + LATE).await;
    let entries = entries
        .inspect_err(|cause| tracing::debug!("journalctl failed: {cause}"))
        .unwrap_or_default();
    entries
        .into_iter()
        .flat_map(lines)
        .filter(|line| line.mentions(word))
        .collect()
}

async fn read(unit: &str, period: Range<Timestamp>) -> io::Result<Vec<Entry>> {
    let at = |time: Timestamp| format!("@{}.{:06}", time.as_second(), time.subsec_microsecond());
    let mut journalctl = Command::new("journalctl");
    journalctl
        .args(["--quiet", "--all", "--output=json"])
        .arg("--output-fields=MESSAGE,_SYSTEMD_INVOCATION_ID,_PID")
        .arg(format!("--lines={ENTRIES_READ}"))
        .arg(format!("--unit={unit}"))
        .arg(format!("--since={}", at(period.start)))
        .arg(format!("--until={}", at(period.end)));
    let output = program::run(&mut journalctl, READ_DEADLINE).await?;
    if !output.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        ));
    }
    let entries = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Ok(entries.collect::<Result<_, _>>()?)
}

fn select(entries: Vec<Entry>, query: &Query) -> Vec<LogLine> {
    let explains = |entry: &Entry| {
        let is_early = entry
            .micros
            .parse()
            .is_ok_and(|micros: i64| micros <= query.period.end.as_microsecond());
        let is_of_rollback = entry.pid.as_deref() == Some("1")
            || (entry.invocation.is_some()
                && entry.invocation.as_deref() == query.later_invocation);
        is_early || !is_of_rollback
    };
    let mut lines: Vec<_> = entries
        .into_iter()
        .filter(explains)
        .flat_map(lines)
        .collect();
    lines.split_off(lines.len().saturating_sub(LINES))
}

fn lines(entry: Entry) -> Vec<LogLine> {
    let text = match entry.message {
        Some(Message::Text(text)) => text,
        Some(Message::Bytes(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
        None => String::new(),
    };
    let filled = text.lines().filter(|line| !line.trim().is_empty());
    filled
        .map(|line| LogLine::new(printable(line).chars().take(LONGEST_LINE).collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_late_line_of_the_failed_run_is_kept_and_the_rollbacks_lines_are_not() {
        let entry = |micros: &str, pid: &str, invocation: Option<&str>, message| json!({"__REALTIME_TIMESTAMP": micros, "_PID": pid, "_SYSTEMD_INVOCATION_ID": invocation, "MESSAGE": message});
        let entries = json!([
            entry("1", "7", Some("old"), json!([b'a', 0xff])),
            entry("2", "1", None, json!("Failed")),
            entry("11", "7", Some("old"), json!("last words")),
            entry("12", "1", None, json!("Started")),
            entry("13", "8", Some("new"), json!("hello")),
        ]);
        let query = Query {
            unit: "a.service",
            period: Timestamp::UNIX_EPOCH..Timestamp::from_microsecond(10).unwrap(),
            later_invocation: Some("new"),
        };
        let lines = select(serde_json::from_value(entries).unwrap(), &query);
        assert_eq!(json!(lines), json!(["a\u{fffd}", "Failed", "last words"]));
    }
}
