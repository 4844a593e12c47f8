//! Faults and warnings about input: where, why, and what to do.

use std::{fmt, sync::Arc};

use serde::Serialize;

use super::{path::HostPath, text::printable};

/// A position in a text. Lines and columns count characters from 1; line 0 means the file as a whole.
#[derive(Clone, Eq, Serialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: u32,
    pub column: u32,
    /// How many characters to underline.
    #[serde(skip)]
    pub width: u32,
    /// The whole text, from which a terminal shows this one line. It may hold secrets, so it goes nowhere else.
    #[serde(skip)]
    pub text: Option<Arc<str>>,
}

impl Place {
    /// A file, or an object from the API server, with no position in it.
    pub fn whole(file: &str) -> Self {
        Self {
            file: file.into(),
            line: 0,
            column: 0,
            width: 0,
            text: None,
        }
    }

    /// The position in this file that follows `before`, which is the start of its text.
    pub fn after(&self, before: &str) -> Self {
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        Self {
            line: narrow(before.matches('\n').count() + 1),
            column: narrow(before[line_start..].chars().count() + 1),
            ..self.clone()
        }
    }
}

/// Leaves the text out: it can be megabytes long, and the file's name stands for it.
impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column, &self.file) == (other.line, other.column, &other.file)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&printable(&self.file)),
            line => write!(f, "{}:{line}:{}", printable(&self.file), self.column),
        }
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// `message` and `help` reach logs, status and events, so they never quote a file's contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The place of the fault comes first. Related places follow, such as the manifest that holds the file.
    pub places: Vec<Place>,
    pub help: Option<String>,
    /// The name of the object at fault.
    pub object: Option<String>,
    /// Whether `spec.uncheckedPaths` may make a warning of this finding on a kubelet's snippet.
    #[serde(skip)]
    pub can_be_waived: bool,
    /// A warning of the manifest reader that rendering makes an error, unless the object is in use as it is.
    #[serde(skip)]
    pub is_slip: bool,
    /// The managed files of which it says that they have no effect, wholly or in part.
    #[serde(skip)]
    pub without_effect: Box<[HostPath]>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            places: Vec::new(),
            help: None,
            object: None,
            can_be_waived: false,
            is_slip: false,
            without_effect: Box::default(),
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(message)
        }
    }

    /// Adds a place, if there is one.
    pub fn at<'a>(mut self, place: impl Into<Option<&'a Place>>) -> Self {
        self.places.extend(place.into().cloned());
        self
    }

    pub fn help(mut self, remedy: impl Into<String>) -> Self {
        self.help = Some(remedy.into());
        self
    }

    pub fn object(mut self, name: impl Into<String>) -> Self {
        self.object = Some(name.into());
        self
    }

    pub fn into_warning(mut self) -> Self {
        self.severity = Severity::Warning;
        self
    }

    /// Keeps a terminal from quoting the lines at the places that it has so far.
    pub fn without_lines(mut self) -> Self {
        for place in &mut self.places {
            place.text = None;
        }
        self
    }

    pub fn waivable(mut self) -> Self {
        self.can_be_waived = true;
        self
    }

    /// For input that can be read, but that gives something else than its author meant.
    pub(crate) fn slip(mut self) -> Self {
        self.is_slip = true;
        self.into_warning()
    }

    /// Adds a line to the remedy.
    pub fn note(self, note: &str) -> Self {
        let help = match &self.help {
            Some(question) if question.ends_with('?') => format!("{question}\n{note}"),
            Some(remedy) => format!("{remedy};\n{note}"),
            None => note.to_owned(),
        };
        self.help(help)
    }

    pub fn without_effect(mut self, files: &[HostPath]) -> Self {
        self.without_effect = files.into();
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// One line, safe for logs and events.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.places.first() {
            write!(f, "{place}: ")?;
        }
        f.write_str(&printable(&self.message))?;
        match &self.help {
            Some(help) => {
                let words = Vec::from_iter(help.split_whitespace());
                write!(f, " ({})", printable(&words.join(" ")))
            }
            None => Ok(()),
        }
    }
}

/// Collects findings so that all are reported at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Findings of one severity beyond this many are left out, which bounds memory on hostile input.
    pub const MOST: usize = 200;

    pub fn push(&mut self, diagnostic: Diagnostic) {
        let same_severity = |other: &&Diagnostic| other.severity == diagnostic.severity;
        let count = self.0.iter().filter(same_severity).count();
        if count > Self::MOST || self.0.contains(&diagnostic) {
            return;
        }
        if count == Self::MOST {
            let notice = Diagnostic::error("there are more findings than can be shown")
                .help("mend these and run again");
            self.0.push(Diagnostic {
                severity: diagnostic.severity,
                ..notice
            });
        } else {
            self.0.push(diagnostic);
        }
    }

    /// The value of `result`. If it is an error, adds that and returns `None`.
    pub fn record<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.iter().filter(|diagnostic| diagnostic.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.iter().filter(|diagnostic| !diagnostic.is_error())
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    /// Every error on one line, for a status or a condition.
    pub fn summary(&self) -> String {
        self.errors()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        for diagnostic in diagnostics {
            self.push(diagnostic);
        }
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}
