//! What one step changes in a path.

use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use similar::{
    DiffOp,
    algorithms::{Capture, Compact, Replace, myers},
    udiff::UnifiedHunkHeader,
};

use super::{DIM, Page};
use crate::{
    base::is_world_readable,
    cli::Shown,
    host::facts,
    plan::{Form, Item, Step},
};

const MOST_LINES: usize = 400;
const CONTEXT: usize = 3;
/// After this the diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_millis(200);

/// Lines that start with `+`, `-`, a space, `@@`, or `(` for a remark.
pub fn lines(step: &Step, shown: Shown) -> Vec<String> {
    let (before, after) = (step.before.as_ref(), step.after.as_ref());
    let mut lines = Vec::new();
    let mut aspect = |name: &str, usual: &[&str], show: fn(&Item) -> String| match (
        before.map(show),
        after.map(show),
    ) {
        (Some(old), Some(new)) if old != new => lines.push(format!("({name} {old} → {new})")),
        (None, Some(new)) if !usual.contains(&new.as_str()) => {
            lines.push(format!("({name} {new})"))
        }
        _ => {}
    };
    aspect("type", &["file", "link"], |item| match item.form {
        Form::File(_) => "file".to_owned(),
        Form::Folder => "directory".to_owned(),
        Form::Link(_) => "link".to_owned(),
    });
    aspect("mode", &["0644", "0777"], |item| {
        format!("{:04o}", item.mode)
    });
    let (uid, gid) = facts::owner().ids();
    aspect("owner", &[&format!("{uid}:{gid}")], |item| {
        format!("{}:{}", item.uid, item.gid)
    });

    let bytes = |item: Option<&Item>| match item.map(|item| &item.form) {
        Some(Form::File(content)) => content.clone(),
        Some(Form::Link(target)) => format!("link to {target}\n").as_str().into(),
        Some(Form::Folder) | None => Default::default(),
    };
    let (old, new) = (bytes(before), bytes(after));
    let is_private = before
        .into_iter()
        .chain(after)
        .any(|item| !is_world_readable(item.mode));
    let text = |bytes| {
        str::from_utf8(bytes)
            .ok()
            .filter(|text: &&str| !text.contains('\0'))
    };
    match (text(&old), text(&new)) {
        _ if old == new => {}
        _ if is_private && !shown.show_secrets => lines.push(
            "(contents hidden, as the file is not world-readable; --show-secrets shows them)"
                .into(),
        ),
        (Some(old), Some(new)) => lines.extend(unified(old, new)),
        _ => lines.push(format!(
            "(binary contents, {} → {} bytes)",
            old.len(),
            new.len()
        )),
    }
    lines
}

fn unified(old: &str, new: &str) -> Vec<String> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(operations(&old, &new), CONTEXT) {
        lines.extend(
            (!old.is_empty() && !new.is_empty()).then(|| UnifiedHunkHeader::new(&hunk).to_string()),
        );
        for change in hunk
            .iter()
            .flat_map(|operation| operation.iter_changes(&old, &new))
        {
            let ended = change.value().strip_suffix('\n');
            lines.push(format!(
                "{}{}",
                change.tag(),
                ended.unwrap_or(change.value())
            ));
            lines.extend(
                ended
                    .is_none()
                    .then(|| "(no newline at the end)".to_owned()),
            );
        }
    }
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("({more} more lines)"));
    }
    lines
}

/// `TextDiff` would link in every algorithm that the crate has, half a megabyte that the daemon keeps resident.
fn operations(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let mut hook = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(
        &mut hook,
        old,
        0..old.len(),
        new,
        0..new.len(),
        Some(Instant::now() + TIME_LIMIT),
    );
    hook.into_inner().into_inner().into_ops()
}

pub fn show(page: &mut Page, step: &Step, shown: Shown) {
    for line in lines(step, shown) {
        let style = match line.chars().next() {
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            Some(' ') => Style::new(),
            _ => DIM,
        };
        page.lead(style, &format!("    {line}"), "");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_hunks_with_context_and_tells_of_a_missing_newline() {
        let diff = unified(
            "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n",
            "A\nb\nc\nd\ne\nf\ng\nh\ni\nj",
        );
        let expected =
            "@@ -1,4 +1,4 @@|-a|+A| b| c| d|@@ -7,4 +7,4 @@| g| h| i|-j|+j|(no newline at the end)";
        assert_eq!(diff.join("|"), expected);
        assert_eq!(unified("", "a\n"), ["+a"]);
    }
}
