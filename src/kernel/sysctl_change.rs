//! What one change does to one live sysctl, and how that is verified and undone. The journal stores these.

use serde::{Deserialize, Serialize};

use super::{
    missing_key::{Absence, why_missing},
    running::{Kernel, Reading},
    sysctl::{integers, is_same_value},
    sysctl_key::SysctlKey,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SysctlChange {
    pub key: SysctlKey,
    pub purpose: Purpose,
    /// The live value before the change. `None` if the kernel lacked the key.
    pub earlier: Option<String>,
    /// The live value that the change gives it.
    pub target: String,
    /// What the old files set, and so what systemd-sysctl writes in a rollback.
    pub in_old_files: Option<String>,
    /// The live value just after the change's actions.
    pub read_back: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// A changed file sets it, and the policy applies that file. The change is rolled back unless it is live.
    Set,
    /// A changed file sets it, and the policy runs a unit that may or may not apply that file.
    MaybeSet,
    /// No file sets it any more, so mcfgd itself writes the original value.
    Restore,
    /// The restart of systemd-sysctl sets it too. It is not verified, but a rollback undoes it.
    SideEffect,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Liveness {
    Live,
    /// With the reason, as for the next one.
    Doubtful(String),
    NotLive(String),
}

impl SysctlChange {
    /// What mcfgd must write after the change's actions, when the key has the value `live`.
    pub fn value_to_restore(&self, live: &str) -> Option<&str> {
        let is_untouched = self.earlier.as_deref() == Some(live);
        (self.purpose == Purpose::Restore && is_untouched).then_some(&self.target)
    }

    /// What mcfgd must write after a rollback's actions. `None` also if someone else has set the key meanwhile.
    pub fn value_to_roll_back(&self, live: &str) -> Option<&str> {
        let earlier = self.earlier.as_deref().filter(|earlier| *earlier != live)?;
        // With no value read back, the action has only just failed, and the kernel may have taken a part of the value.
        let is_ours = self.read_back.as_deref().is_none_or(|value| value == live)
            || is_same_value(&self.target, live)
            || self
                .in_old_files
                .as_deref()
                .is_some_and(|value| is_same_value(value, live));
        is_ours.then_some(earlier)
    }

    /// Whether the change's value took effect. Once it has, a later change by someone else is no fault.
    pub fn liveness(&self, kernel: &dyn Kernel) -> Liveness {
        let is_verified = matches!(self.purpose, Purpose::Set | Purpose::MaybeSet);
        if !is_verified
            || self
                .read_back
                .as_deref()
                .is_some_and(|value| self.is_met_by(value))
        {
            return Liveness::Live;
        }
        let key = &self.key;
        let cause = match kernel.sysctl(key) {
            Reading::Unreadable => return Liveness::Live,
            Reading::Value(live) if self.is_met_by(&live) => return Liveness::Live,
            Reading::Value(live)
                if integers(&live).is_some() && integers(&self.target).is_some() =>
            {
                format!(
                    "the sysctl {key} is {}, not {}",
                    words(&live).join(" "),
                    self.target
                )
            }
            // Text is not quoted, since a few keys hold secrets.
            Reading::Value(live) if self.earlier.as_ref() != Some(&live) => {
                return Liveness::Doubtful(format!(
                    "the kernel took the sysctl {key}, but reads it back as other text"
                ));
            }
            Reading::Value(_) => {
                format!("the sysctl {key} does not have the value that its file sets")
            }
            Reading::Group | Reading::Missing => match why_missing(kernel, key) {
                // udev has systemd-sysctl set the key when the interface appears.
                Absence::Interface(_) => return Liveness::Live,
                Absence::Module(_) => {
                    return Liveness::Doubtful(format!(
                        "the sysctl {key} is not set, as its module is not loaded"
                    ));
                }
                Absence::Unknown => format!("the kernel has no sysctl {key}"),
            },
        };
        if self.purpose == Purpose::Set {
            Liveness::NotLive(cause)
        } else {
            Liveness::Doubtful(cause)
        }
    }

    fn is_met_by(&self, live: &str) -> bool {
        is_met(&self.target, live)
    }
}

/// Whether the kernel, given `value`, would read back as `live`.
pub fn is_met(value: &str, live: &str) -> bool {
    // The kernel reads as many numbers as the key has, and keeps the later ones if it is given fewer.
    let without_comment = value.split(['#', ';']).next().unwrap_or(value);
    if let (Some(written), Some(live)) = (integers(without_comment), integers(live)) {
        return written
            .iter()
            .zip(&live)
            .all(|(written, live)| written == live);
    }
    // It prints a list in its own order.
    fn sorted(text: &str) -> Vec<&str> {
        let mut words = words(text);
        words.sort_unstable();
        words
    }
    sorted(value) == sorted(live)
        || ports(value).is_some_and(|written| Some(written) == ports(live))
}

fn words(text: &str) -> Vec<&str> {
    text.split([' ', '\t', '\n', ','])
        .filter(|word| !word.is_empty())
        .collect()
}

/// The ports in a list such as `80,8000-8009`, in order. The kernel joins neighbours into ranges.
fn ports(text: &str) -> Option<Vec<u16>> {
    let mut is_listed = vec![false; 1 << 16];
    for word in words(text) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        is_listed
            .get_mut(first.parse::<usize>().ok()?..=last.parse().ok()?)?
            .fill(true);
    }
    Some(
        (0..=u16::MAX)
            .filter(|port| is_listed[usize::from(*port)])
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::running::FakeKernel;

    fn change(earlier: &str, target: &str) -> SysctlChange {
        SysctlChange {
            key: SysctlKey::new("vm.a"),
            purpose: Purpose::Set,
            earlier: Some(earlier.to_owned()),
            target: target.to_owned(),
            in_old_files: None,
            read_back: None,
        }
    }

    fn liveness(change: &SysctlChange, live: &'static str) -> Liveness {
        change.liveness(&FakeKernel {
            sysctls: vec![("vm.a", live)],
            ..FakeKernel::default()
        })
    }

    #[test]
    fn a_value_is_live_however_the_kernel_prints_it() {
        for (written, live) in [
            ("0x10", "16"),
            ("1024 65535", "1024\t65535"),
            ("3", "3\t4\t1\t7"),
            ("1 # on", "1"),
            ("cubic reno", "reno cubic"),
            ("81,80,9000-9001", "80-81,9000-9001"),
            ("", ""),
        ] {
            assert_eq!(
                liveness(&change("9", written), live),
                Liveness::Live,
                "{written}"
            );
        }
    }

    #[test]
    fn a_value_that_was_not_taken_is_not_live() {
        let not_live = |cause: &str| Liveness::NotLive(cause.to_owned());
        assert_eq!(
            liveness(&change("1", "1000"), "900"),
            not_live("the sysctl vm.a is 900, not 1000")
        );
        assert!(matches!(
            liveness(&change("cubic", "bbr"), "cubic"),
            Liveness::NotLive(_)
        ));
        assert!(matches!(
            liveness(&change("00", "f"), "0f"),
            Liveness::Doubtful(_)
        ));
        assert_eq!(
            change("1", "2").liveness(&FakeKernel::default()),
            not_live("the kernel has no sysctl vm.a")
        );
        let changed_since = SysctlChange {
            read_back: Some("2".into()),
            ..change("1", "2")
        };
        assert_eq!(liveness(&changed_since, "3"), Liveness::Live);
    }

    #[test]
    fn a_rollback_leaves_what_someone_else_has_set() {
        let rounded = SysctlChange {
            in_old_files: Some("5".into()),
            read_back: Some("8".into()),
            ..change("1", "7")
        };
        for (live, written) in [
            ("1", None),
            ("8", Some("1")),
            ("7", Some("1")),
            ("5", Some("1")),
            ("9", None),
        ] {
            assert_eq!(rounded.value_to_roll_back(live), written, "{live}");
        }
        let removal = SysctlChange {
            purpose: Purpose::Restore,
            ..change("7", "1")
        };
        assert_eq!(
            [removal.value_to_restore("7"), removal.value_to_restore("9")],
            [Some("1"), None]
        );
    }
}
