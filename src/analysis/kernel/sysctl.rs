//! The lines and values of sysctl.d files, and what a node's files add up to.

use std::collections::BTreeMap;

use mcfgd_core::{base::Tree, stored::SysctlKey};

use super::{
    drop_ins::{Line, SYSCTL},
    running::Kernel,
};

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
            value: without_comment(value).trim_ascii().to_owned(),
            may_fail,
        })
    }
}

/// systemd writes a comment after a value to the kernel too, which takes its numbers and drops the rest.
fn without_comment(value: &str) -> &str {
    match value.split_once(['#', ';']) {
        Some((numbers, _)) if numbers.ends_with([' ', '\t']) && integers(numbers).is_some() => {
            numbers
        }
        _ => value,
    }
}

/// An assignment that no later line overrides.
#[derive(Clone, Debug)]
pub struct Effective {
    pub assignment: Assignment,
    pub line: Line,
}

/// What a node's sysctl.d files say, by key as it is written. An excluded key has `None`.
pub struct Sysctls(BTreeMap<SysctlKey, Option<Effective>>);

impl Sysctls {
    pub fn read(tree: &dyn Tree) -> Self {
        let mut by_key = BTreeMap::new();
        for line in SYSCTL.drop_ins.lines(tree) {
            match SysctlLine::parse(&line.text) {
                SysctlLine::Assignment(assignment) => {
                    let key = assignment.key.clone();
                    by_key.insert(key, Some(Effective { assignment, line }));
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

    /// What systemd-sysctl writes to each key. A glob leaves out the keys that have a line of their own.
    pub(crate) fn expand(&self, kernel: &dyn Kernel) -> BTreeMap<SysctlKey, Effective> {
        let mut settings = Vec::from_iter(self.0.values().flatten());
        settings.sort_by_key(|setting| (setting.line.file.name(), setting.line.number));
        let mut by_key = BTreeMap::new();
        for setting in settings {
            let key = &setting.assignment.key;
            if !key.is_glob() {
                by_key.insert(key.clone(), setting.clone());
                continue;
            }
            for matched in kernel.matching(key) {
                if !self.0.contains_key(&matched) {
                    by_key.insert(matched, setting.clone());
                }
            }
        }
        by_key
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::running::FakeKernel;
    use mcfgd_core::base::Overlay;

    #[test]
    fn a_glob_sets_only_the_keys_that_have_no_line_of_their_own() {
        let tree = Overlay::of(&[
            (
                "/usr/lib/sysctl.d/10-a.conf",
                "net.*.x = 1\nnet.b.x = 2\nvm.a = 1\n",
            ),
            ("/etc/sysctl.d/20-b.conf", "-net.c.x\nnet.*.x = 3\n"),
            ("/usr/lib/sysctl.d/20-b.conf", "vm.a = 4\n"),
        ]);
        let kernel = FakeKernel {
            sysctls: vec![("net.a.x", "0"), ("net.b.x", "0"), ("net.c.x", "0")],
            ..FakeKernel::default()
        };
        let expanded = Sysctls::read(&tree).expand(&kernel);
        let shown = expanded
            .iter()
            .map(|(key, setting)| format!("{key}={}", setting.assignment.value));
        assert_eq!(Vec::from_iter(shown), ["net.a.x=3", "net.b.x=2", "vm.a=1"]);
    }
}
