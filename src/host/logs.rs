//! A service's own last words, from the journal.

use std::process::{Command, Stdio};

use jiff::Timestamp;

use crate::base::text::printable;

const LINES: usize = 12;
const LONGEST_LINE: usize = 2000;

/// What `unit` logged since `since`, or one line that says why that is not known.
pub fn last_lines(unit: &str, since: Timestamp) -> Vec<String> {
    // The journal's files have no stable format to read directly.
    let journalctl = |arguments: &[&str]| {
        Command::new("journalctl")
            .args(arguments)
            .stdin(Stdio::null())
            .output()
    };
    let since = format!(
        "--since=@{}.{:06}",
        since.as_second(),
        since.subsec_microsecond()
    );
    let query = [
        "--quiet",
        "--all",
        "--output=cat",
        &format!("--lines={LINES}"),
        &format!("--unit={unit}"),
        &since,
    ];
    // A dying process's last line may still be on its way to the journal.
    match journalctl(&["--sync"]).and_then(|_| journalctl(&query)) {
        Ok(output) if output.status.success() => {
            let text = String::from_utf8_lossy(&output.stdout);
            let lines: Vec<_> = text
                .lines()
                .filter(|line| !line.trim().is_empty())
                .collect();
            let last = lines.iter().skip(lines.len().saturating_sub(4 * LINES));
            last.map(|line| printable(line).chars().take(LONGEST_LINE).collect())
                .collect()
        }
        Ok(output) => {
            vec![format!(
                "(journalctl failed: {})",
                printable(String::from_utf8_lossy(&output.stderr).trim())
            )]
        }
        Err(cause) => vec![format!("(cannot run journalctl: {cause})")],
    }
}
