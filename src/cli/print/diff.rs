//! What one step changes in a path.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use mcfgd_core::{
    base::is_world_readable,
    stored::{Form, Item, Step},
};
use mcfgd_host::facts;
use similar::{
    DiffOp,
    algorithms::{Capture, Compact, Replace, myers},
    udiff::UnifiedHunkHeader,
};

use super::{DIM, Page};
use crate::Shown;

const MOST_LINES: usize = 400;
const CONTEXT: usize = 3;
/// Lines of each version that are compared, from the first difference on. It bounds the memory that a diff takes.
const WINDOW: usize = 20_000;
/// Bytes of one line that are shown.
const LONGEST_LINE: usize = 4096;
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
        _ if step.is_secret => lines.push("(contents hidden, as they come from a Secret)".into()),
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
    let (skipped, [old_part, new_part]) = differing_parts(old, new);
    let [mut old_rest, mut new_rest] = [old_part, new_part].map(lines_of);
    let [old_lines, new_lines] =
        [&mut old_rest, &mut new_rest].map(|rest| Vec::from_iter(rest.take(WINDOW)));
    let is_cut = old_rest.next().or(new_rest.next()).is_some();
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(operations(&old_lines, &new_lines), CONTEXT) {
        lines.extend((!old.is_empty() && !new.is_empty()).then(|| header(&hunk, skipped)));
        for change in hunk
            .iter()
            .flat_map(|operation| operation.iter_changes(&old_lines, &new_lines))
        {
            let ended = change.value().strip_suffix('\n');
            lines.push(format!(
                "{}{}",
                change.tag(),
                shortened(ended.unwrap_or(change.value()))
            ));
            lines.extend(
                ended
                    .is_none()
                    .then(|| "(no newline at the end)".to_owned()),
            );
        }
    }
    let more = lines.split_off(lines.len().min(MOST_LINES)).len();
    if is_cut {
        lines.push(format!(
            "(the rest is not shown; the file goes from {} to {} bytes)",
            old.len(),
            new.len()
        ));
    } else if more > 0 {
        lines.push(format!("({more} more lines)"));
    }
    lines
}

fn lines_of(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split_inclusive('\n')
}

/// The two texts without the lines that both start with and end with, but for the context. Also returns how many
/// lines were left out at the start.
fn differing_parts<'a>(old: &'a str, new: &'a str) -> (usize, [&'a str; 2]) {
    let is_same = |(old, new): &(&str, &str)| old == new;
    let same = lines_of(old).zip(lines_of(new)).take_while(is_same).count();
    let skipped = same.saturating_sub(CONTEXT);
    let start: usize = lines_of(old).take(skipped).map(str::len).sum();
    let [old, new] = [old, new].map(|text| &text[start..]);

    let context: usize = lines_of(old).take(same - skipped).map(str::len).sum();
    let [old_end, new_end] = [old, new].map(|text| lines_of(&text[context..]).rev());
    let same = old_end.zip(new_end).take_while(is_same).count();
    let end: usize = lines_of(old)
        .rev()
        .take(same.saturating_sub(CONTEXT))
        .map(str::len)
        .sum();
    (skipped, [old, new].map(|text| &text[..text.len() - end]))
}

/// For a hunk whose line numbers leave out the first `skipped` lines.
fn header(hunk: &[DiffOp], skipped: usize) -> String {
    let span = |range: fn(&DiffOp) -> Range<usize>| {
        let start = hunk.first().map_or(0, |first| range(first).start);
        (
            skipped + start,
            hunk.last().map_or(0, |last| range(last).end) - start,
        )
    };
    let ((old_index, old_len), (new_index, new_len)) =
        (span(DiffOp::old_range), span(DiffOp::new_range));
    UnifiedHunkHeader::new(&[DiffOp::Replace {
        old_index,
        old_len,
        new_index,
        new_len,
    }])
    .to_string()
}

fn shortened(line: &str) -> String {
    match line.split_at(line.floor_char_boundary(LONGEST_LINE)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}… ({} more bytes)", rest.len()),
    }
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

    #[test]
    fn a_change_far_into_a_long_file_is_found() {
        let filler = "x\n".repeat(2 * WINDOW);
        let diff = unified(
            &format!("{filler}old\n{filler}"),
            &format!("{filler}new\n{filler}"),
        );
        assert_eq!(
            diff.join("|"),
            "@@ -39998,7 +39998,7 @@| x| x| x|-old|+new| x| x| x"
        );
        assert_eq!(unified("x\nx\n", "x\n").join("|"), "@@ -1,2 +1 @@| x|-x");
    }

    #[test]
    fn what_is_too_long_to_show_is_told() {
        let diff = unified("", &"x\n".repeat(WINDOW + 1));
        assert_eq!(
            diff[MOST_LINES..],
            ["(the rest is not shown; the file goes from 0 to 40002 bytes)"]
        );
        let diff = unified("", &format!("a{}\n", "é".repeat(LONGEST_LINE)));
        assert!(diff[0].ends_with("é… (4098 more bytes)"));
    }
}
