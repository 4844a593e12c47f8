//! One file as the checks see it, and what is known of the node around it.

use std::{cell::OnceCell, collections::BTreeSet, ops::Range, sync::Arc};

use jiff::Timestamp;
use mcfgd_core::base::{Diagnostic, HostPath, Place, Tree, is_world_readable, text::brief};

use crate::{kernel::Sysctls, kubelet::Kubelet};

/// Columns further into a line than this count bytes, which keeps a file of one long line fast.
const LONGEST_COUNTED_COLUMN: usize = 4096;

pub struct Surroundings<'a> {
    /// The files as they will be. With no node, these are only the managed ones.
    pub tree: &'a dyn Tree,
    pub kubelet: &'a Kubelet,
    /// True on a running node, where a path that `tree` lacks is really missing.
    pub is_live: bool,
    pub now: Timestamp,
    /// The files that containerd's configuration imports.
    pub containerd_imports: BTreeSet<HostPath>,
    pub(super) sysctls: OnceCell<Sysctls>,
}

impl Surroundings<'_> {
    pub fn sysctls(&self) -> &Sysctls {
        self.sysctls.get_or_init(|| Sysctls::read(self.tree))
    }
}

/// How much of a file the manifests give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of it.
    Whole,
    /// Its end. The checks see the node's original and then what is appended.
    Appended,
    /// Some of its keys. The checks see the node's original with the patches applied.
    Patched,
    /// Its end, and the checks see only that, because there is no node to give the original.
    Fragment,
}

pub struct File<'a> {
    pub path: &'a HostPath,
    pub bytes: &'a [u8],
    pub mode: u32,
    pub extent: Extent,
    /// What the node had at this path before mcfgd, if that is known.
    pub original: Option<&'a [u8]>,
    pub node: &'a Surroundings<'a>,
    pub(super) decoded: OnceCell<Decoded>,
}

pub struct Decoded {
    name: Arc<str>,
    text: Arc<str>,
    line_starts: Vec<usize>,
}

/// A line that is neither blank nor a comment, without the white space around it.
pub struct Line<'a> {
    pub text: &'a str,
    pub place: Place,
}

impl File<'_> {
    fn decoded(&self) -> &Decoded {
        self.decoded.get_or_init(|| {
            // A byte order mark is kept, because most of these programs do not skip it.
            let text: Arc<str> = String::from_utf8_lossy(self.bytes).into();
            let later_starts = text.match_indices('\n').map(|(at, _)| at + 1);
            Decoded {
                name: self.path.as_str().into(),
                line_starts: std::iter::once(0).chain(later_starts).collect(),
                text,
            }
        })
    }

    pub fn text(&self) -> &str {
        &self.decoded().text
    }

    pub fn is(&self, path: &str) -> bool {
        self.path.as_str() == path
    }

    /// The folder that holds the file.
    pub fn folder(&self) -> &str {
        self.path.split().0
    }

    pub fn name_ends_with(&self, suffixes: &[&str]) -> bool {
        suffixes
            .iter()
            .any(|suffix| self.path.name().ends_with(suffix))
    }

    pub fn has_byte_order_mark(&self) -> bool {
        self.bytes.starts_with("\u{feff}".as_bytes())
    }

    /// The place of the file as a whole.
    pub fn whole(&self) -> Place {
        Place::whole(self.path.as_str())
    }

    /// The place of a range of bytes in [`text`](Self::text).
    pub fn place(&self, range: Range<usize>) -> Place {
        let Decoded {
            name,
            text,
            line_starts,
        } = self.decoded();
        let line = line_starts.partition_point(|start| *start <= range.start);
        let count = |range: Range<usize>| match text.get(range.clone()) {
            Some(part) if part.len() <= LONGEST_COUNTED_COLUMN => part.chars().count(),
            _ => range.len(),
        };
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        Place {
            file: Arc::clone(name),
            line: narrow(line),
            column: narrow(count(line_starts[line - 1]..range.start) + 1),
            width: narrow(count(range).max(1)),
            text: Some(Arc::clone(text)),
        }
    }

    /// The lines that say something. A line is a comment if it starts with one of `comment_marks`.
    pub fn lines<'s>(&'s self, comment_marks: &'s [char]) -> impl Iterator<Item = Line<'s>> {
        let starts = &self.decoded().line_starts;
        self.text()
            .split('\n')
            .zip(starts)
            .filter_map(move |(line, start)| {
                let text = line.trim_ascii();
                if text.is_empty() || text.starts_with(comment_marks) {
                    return None;
                }
                let start = start + line.len() - line.trim_ascii_start().len();
                let place = self.place(start..start + text.len());
                Some(Line { text, place })
            })
    }

    /// A word of the file for a message, in backticks. A private file's words are left out.
    pub fn quote(&self, word: &str) -> String {
        if is_world_readable(self.mode) {
            format!("`{}`", brief(word))
        } else {
            "`…`".to_owned()
        }
    }

    /// The error for a byte order mark that `reader` takes for a part of the first line.
    pub fn byte_order_mark_error(&self, reader: &str) -> Diagnostic {
        Diagnostic::error(format!(
            "the file starts with a byte order mark, which {reader} cannot read"
        ))
        .at(&self.place(0..3))
        .help("save it as UTF-8 without a byte order mark")
    }
}
