//! Paths on the host, which are absolute and clean by construction.

use std::{borrow::Borrow, fmt};

use serde::{Deserialize, Serialize};

const NAME_MAX: usize = 255;
const PATH_MAX: usize = 4095;

/// An absolute path with no `.`, `..`, empty part, trailing slash or control character.
///
/// A folder sorts before everything below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPath(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("it is not absolute")]
    Relative,
    #[error("it has a `.`, a `..`, a doubled slash or a trailing slash")]
    Unclean,
    #[error("it has a control character")]
    Control,
    #[error("it is longer than Linux allows (255 bytes a name, 4,095 in all)")]
    TooLong,
}

impl HostPath {
    pub fn new(text: &str) -> Result<Self, BadPath> {
        let rest = text.strip_prefix('/').ok_or(BadPath::Relative)?;
        if text.chars().any(char::is_control) {
            Err(BadPath::Control)
        } else if !rest.is_empty() && rest.split('/').any(|part| matches!(part, "" | "." | "..")) {
            Err(BadPath::Unclean)
        } else if text.len() > PATH_MAX || rest.split('/').any(|part| part.len() > NAME_MAX) {
            Err(BadPath::TooLong)
        } else {
            Ok(Self(text.to_owned()))
        }
    }

    pub fn root() -> Self {
        Self("/".to_owned())
    }

    /// For constants, and for paths that other programs accept: `text` is taken from `/` and cleaned.
    pub fn clean(text: &str) -> Self {
        Self::root().join(text)
    }

    /// Appends `relative`. A `..` is taken as text, without looking at links, and stops at `/`.
    pub fn join(&self, relative: &str) -> Self {
        let mut path = Self(String::with_capacity(self.0.len() + 1 + relative.len()));
        path.0.push_str(&self.0);
        for part in relative.split('/') {
            path.step(part);
        }
        path
    }

    /// The path that the file at this path means by `other`, which is absolute or relative to the file's folder.
    pub fn beside(&self, other: &str) -> Self {
        if other.starts_with('/') {
            Self::clean(other)
        } else {
            self.parent().join(other)
        }
    }

    /// As [`join`](Self::join), in place, for a `part` with no slash.
    pub(super) fn step(&mut self, part: &str) {
        match part {
            "" | "." => {}
            ".." => self.0.truncate(self.split().0.len()),
            name => {
                if !self.is_root() {
                    self.0.push('/');
                }
                self.0.push_str(name);
            }
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    /// The [`parent`](Self::parent) and the [`name`](Self::name).
    pub fn split(&self) -> (&str, &str) {
        let at = self.0.bytes().rposition(|byte| byte == b'/').unwrap_or(0);
        (&self.0[..at.max(1)], &self.0[at + 1..])
    }

    /// The last part; empty for `/`.
    pub fn name(&self) -> &str {
        self.split().1
    }

    /// The folder that holds this path; `/` is its own parent.
    pub fn parent(&self) -> Self {
        Self(self.split().0.to_owned())
    }

    /// The folders above this path, nearest first, without `/`.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        (1..self.0.len())
            .rev()
            .filter(|at| self.0.as_bytes()[*at] == b'/')
            .map(|at| &self.0[..at])
    }

    /// What follows `folder`, if this path is `folder` (then empty) or lies below it.
    pub fn below(&self, folder: &str) -> Option<&str> {
        match self.0.strip_prefix(folder.trim_end_matches('/'))? {
            "" => Some(""),
            rest => rest.strip_prefix('/'),
        }
    }

    /// Whether this path is `folder` or lies below it.
    pub fn is_within(&self, folder: &str) -> bool {
        self.below(folder).is_some()
    }
}

impl TryFrom<String> for HostPath {
    type Error = BadPath;

    fn try_from(text: String) -> Result<Self, BadPath> {
        Self::new(&text)
    }
}

impl Borrow<str> for HostPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clean_absolute_paths_are_accepted() {
        for (text, fault) in [
            ("etc/a", BadPath::Relative),
            ("", BadPath::Relative),
            ("/etc/../a", BadPath::Unclean),
            ("/etc//a", BadPath::Unclean),
            ("/etc/./a", BadPath::Unclean),
            ("/etc/a/", BadPath::Unclean),
            ("/etc/a\n", BadPath::Control),
            (&format!("/{}", "a".repeat(256)), BadPath::TooLong),
        ] {
            assert_eq!(HostPath::new(text), Err(fault), "{text:?}");
        }
        assert_eq!(HostPath::new("/etc/a b").unwrap().name(), "a b");
    }

    #[test]
    fn joining_cannot_leave_the_root() {
        assert_eq!(
            HostPath::clean("/a/b").join("../../../c//./d/").as_str(),
            "/c/d"
        );
        assert!(HostPath::clean("/a").parent().parent().is_root());
    }

    #[test]
    fn containment_goes_by_whole_names() {
        let path = HostPath::clean("/etc/kubernetes/a");
        assert_eq!(path.below("/etc"), Some("kubernetes/a"));
        assert!(
            path.is_within("/")
                && path.is_within("/etc/kubernetes/a")
                && !path.is_within("/etc/kube")
        );
        assert_eq!(
            path.ancestors().collect::<Vec<_>>(),
            ["/etc/kubernetes", "/etc"]
        );
    }
}
