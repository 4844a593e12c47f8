//! Kubelet versions.

use std::{fmt, ops::RangeInclusive, str::FromStr};

/// The minor part of a version. What the kubelet accepts changes only with it.
pub type Release = u32;

/// The release whose rules apply where a node's version is unknown: the one that mcfgd is tested against.
pub const ASSUMED: Release = 34;
/// The releases whose fields, flags, gates and rules are all known. The first is the first that reads
/// `--config-dir` without an opt-in. docs/kubelet.md says how to add one.
pub const KNOWN: RangeInclusive<Release> = 30..=36;
/// The release after those. Its new fields are known from its beta, but its gates are not.
pub const NEXT: Release = *KNOWN.end() + 1;
/// The releases that a node may be expected to run.
pub const EXPECTED: RangeInclusive<Release> = *KNOWN.start()..=NEXT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub(crate) release: Release,
    patch: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a Kubernetes version such as 1.34 or v1.34.3")]
pub struct BadVersion;

impl FromStr for Version {
    type Err = BadVersion;

    /// Takes the output of `kubelet --version` and `k3s --version` too, with a distribution's suffix such as `-eks-1` or `+rke2r1`.
    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let mut words = text
            .split_whitespace()
            .skip_while(|word| matches!(*word, "Kubernetes" | "k3s" | "version"));
        let text = words.next().unwrap_or_default().trim_start_matches('v');
        let numbers = text
            .split(['-', '+'])
            .next()
            .unwrap_or_default()
            .split('.')
            .map(str::parse);
        match numbers.collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[1, release]) => Ok(Self {
                release,
                patch: None,
            }),
            Ok(&[1, release, patch]) => Ok(Self {
                release,
                patch: Some(patch),
            }),
            _ => Err(BadVersion),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.release)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_kubelets_and_people_write() {
        for (text, shown) in [
            ("Kubernetes v1.34.3\n", "1.34.3"),
            ("1.34", "1.34"),
            (
                "k3s version v1.33.4+k3s1 (148243c4)\ngo version go1.24.5\n",
                "1.33.4",
            ),
            ("v1.31.2-eks-94953ac", "1.31.2"),
        ] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), shown);
        }
        for text in ["", "1", "34", "2.0", "1.x", "1.2.3.4"] {
            assert_eq!(text.parse::<Version>(), Err(BadVersion), "{text}");
        }
    }
}
