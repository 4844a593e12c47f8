//! sysctl keys and values, and what a node's sysctl.d files add up to.

use std::{collections::BTreeMap, fmt};

use super::drop_ins::SYSCTL;
use crate::base::{HostPath, Tree};

/// A key, held as its path below /proc/sys. It cannot lead out of that folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SysctlKey(HostPath);

impl SysctlKey {
    /// Reads either spelling: `net.ipv4.conf.eth0/100.rp_filter` or `net/ipv4/conf/eth0.100/rp_filter`.
    pub fn new(text: &str) -> Self {
        let first_separator = text.chars().find(|c| matches!(c, '.' | '/'));
        if first_separator == Some('.') {
            Self(HostPath::clean(&swap_separators(text)))
        } else {
            Self(HostPath::clean(text))
        }
    }

    pub fn is_glob(&self) -> bool {
        self.0.as_str().contains(['*', '?', '['])
    }
}

/// The spelling with dots.
impl fmt::Display for SysctlKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&swap_separators(&self.0.as_str()[1..]))
    }
}

fn swap_separators(text: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    text.chars().map(swap).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub key: SysctlKey,
    pub value: String,
    /// True if the line starts with `-`, which says that a failure to set the key is no fault.
    pub may_fail: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SysctlLine {
    Assignment(Assignment),
    /// `-KEY` with no value, which keeps every glob from setting that key.
    Exclusion(SysctlKey),
    Malformed,
}

impl SysctlLine {
    /// `line` is neither blank nor a comment, and has no white space around it.
    pub fn parse(line: &str) -> Self {
        let may_fail = line.starts_with('-');
        let line = line.strip_prefix('-').unwrap_or(line);
        let Some((key, value)) = line.split_once('=') else {
            return if may_fail {
                Self::Exclusion(SysctlKey::new(line))
            } else {
                Self::Malformed
            };
        };
        let key = key.trim_ascii();
        if key.is_empty() || key.contains(char::is_whitespace) {
            return Self::Malformed;
        }
        Self::Assignment(Assignment {
            key: SysctlKey::new(key),
            value: value.trim_ascii().to_owned(),
            may_fail,
        })
    }
}

/// An assignment that no later line overrides.
#[derive(Clone, Debug)]
pub struct Effective {
    pub assignment: Assignment,
    pub file: HostPath,
}

/// What a node's sysctl.d files say, by key as it is written. An excluded key has `None`.
pub struct Sysctls(BTreeMap<SysctlKey, Option<Effective>>);

impl Sysctls {
    pub fn read(tree: &dyn Tree) -> Self {
        let mut by_key = BTreeMap::new();
        for line in SYSCTL.lines(tree) {
            match SysctlLine::parse(&line.text) {
                SysctlLine::Assignment(assignment) => {
                    let key = assignment.key.clone();
                    by_key.insert(
                        key,
                        Some(Effective {
                            assignment,
                            file: line.file,
                        }),
                    );
                }
                SysctlLine::Exclusion(key) => {
                    by_key.insert(key, None);
                }
                SysctlLine::Malformed => {}
            }
        }
        Self(by_key)
    }

    pub fn assignment(&self, key: &SysctlKey) -> Option<&Effective> {
        self.0.get(key)?.as_ref()
    }
}

/// The numbers in `value` as the kernel reads them, where `0x10` is hexadecimal and `010` is octal. `None` if
/// there is none, or if a word is no number.
pub fn integers(value: &str) -> Option<Vec<i128>> {
    let integer = |word: &str| {
        let digits = word.strip_prefix('-').unwrap_or(word);
        let (digits, radix) = match digits.split_at_checked(2) {
            Some(("0x" | "0X", hexadecimal)) => (hexadecimal, 16),
            _ if digits.starts_with('0') => (digits, 8),
            _ => (digits, 10),
        };
        let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
        Some(if word.starts_with('-') {
            -magnitude
        } else {
            magnitude
        })
    };
    let numbers: Vec<_> = value
        .split_ascii_whitespace()
        .map(integer)
        .collect::<Option<_>>()?;
    (!numbers.is_empty()).then_some(numbers)
}

/// Whether two values mean the same to the kernel, which prints numbers in decimal and with tabs between them.
pub fn is_same_value(one: &str, other: &str) -> bool {
    match (integers(one), integers(other)) {
        (Some(one), Some(other)) => one == other,
        _ => one
            .split_ascii_whitespace()
            .eq(other.split_ascii_whitespace()),
    }
}
