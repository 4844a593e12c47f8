//! What one change does to one live sysctl, and how that is verified and undone.

use mcfgd_core::stored::{Purpose, SysctlChange};

use super::{
    missing_key::{Absence, why_missing},
    running::{Kernel, Reading},
    sysctl::{integers, is_same_value},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Liveness {
    Live,
    /// With the reason, as for the next one.
    Doubtful(String),
    NotLive(String),
}

/// What mcfgd must write after the change's actions, when the key has the value `live`.
pub fn value_to_restore<'a>(change: &'a SysctlChange, live: &str) -> Option<&'a str> {
    match change.purpose {
        Purpose::Restore => {
            // The old files may have been loaded only since the change was planned.
            let ours = [change.earlier.as_deref(), change.in_old_files.as_deref()];
            ours.contains(&Some(live)).then_some(&change.target)
        }
        Purpose::Keep => change
            .earlier
            .as_deref()
            .filter(|_| is_met(&change.target, live)),
        Purpose::Set | Purpose::MaybeSet | Purpose::SideEffect => None,
    }
}

/// What mcfgd must write after a rollback's actions. `None` also if someone else has set the key meanwhile.
pub fn value_to_roll_back<'a>(change: &'a SysctlChange, live: &str) -> Option<&'a str> {
    let earlier = change
        .earlier
        .as_deref()
        .filter(|earlier| *earlier != live)?;
    // With no value read back, the action has only just failed, and the kernel may have taken a part of the value.
    let is_ours = change
        .read_back
        .as_deref()
        .is_none_or(|value| value == live)
        || is_same_value(&change.target, live)
        || change
            .in_old_files
            .as_deref()
            .is_some_and(|value| is_same_value(value, live));
    is_ours.then_some(earlier)
}

/// Whether the change's value took effect. Once it has, a later change by someone else is no fault.
pub fn liveness(change: &SysctlChange, kernel: &dyn Kernel) -> Liveness {
    let is_verified = matches!(change.purpose, Purpose::Set | Purpose::MaybeSet);
    if !is_verified
        || change
            .read_back
            .as_deref()
            .is_some_and(|value| is_met(&change.target, value))
    {
        return Liveness::Live;
    }
    let key = &change.key;
    let cause = match kernel.sysctl(key) {
        Reading::Unreadable => return Liveness::Live,
        Reading::Value(live) if is_met(&change.target, &live) => return Liveness::Live,
        Reading::Value(live) if integers(&live).is_some() && integers(&change.target).is_some() => {
            format!(
                "the sysctl {key} is {}, not {}",
                words(&live).join(" "),
                change.target
            )
        }
        // Text is not quoted, since a few keys hold secrets.
        Reading::Value(live) if change.earlier.as_ref() != Some(&live) => {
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
    if change.purpose == Purpose::Set {
        Liveness::NotLive(cause)
    } else {
        Liveness::Doubtful(cause)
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
    use mcfgd_core::stored::SysctlKey;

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
        super::liveness(
            change,
            &FakeKernel {
                sysctls: vec![("vm.a", live)],
                ..FakeKernel::default()
            },
        )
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
            super::liveness(&change("1", "2"), &FakeKernel::default()),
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
            assert_eq!(value_to_roll_back(&rounded, live), written, "{live}");
        }
        let removal = SysctlChange {
            purpose: Purpose::Restore,
            ..change("7", "1")
        };
        assert_eq!(
            [
                value_to_restore(&removal, "7"),
                value_to_restore(&removal, "9")
            ],
            [Some("1"), None]
        );
    }
}
