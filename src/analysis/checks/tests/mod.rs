//! The verdicts on files of each kind. The lab's tests compare many of them with the real programs' verdicts.

mod host;
mod kubernetes;
mod runtimes;

use jiff::Timestamp;
use mcfgd_core::base::{Diagnostic, HostPath, Overlay, Planned};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::kubelet;

const CA: &str = include_str!("ca.pem");

/// A file to check, and the node that it goes to.
#[derive(Clone)]
struct Case<'a> {
    path: &'a str,
    mode: u32,
    extent: Extent,
    original: Option<&'a str>,
    others: &'a [(&'a str, &'a str)],
    is_live: bool,
    year: i16,
}

fn at(path: &str) -> Case<'_> {
    Case {
        path,
        mode: 0o644,
        extent: Extent::Whole,
        original: None,
        others: &[],
        is_live: false,
        year: 2030,
    }
}

impl Case<'_> {
    fn findings(&self, bytes: impl AsRef<[u8]>) -> Vec<Diagnostic> {
        let path = HostPath::clean(self.path);
        let mut tree = Overlay::of(self.others);
        tree.put(path.clone(), Planned::File(bytes.as_ref().to_vec().into()));
        let kubelet = kubelet::inspect(&tree);
        let now: Timestamp = format!("{}-01-01T00:00:00Z", self.year).parse().unwrap();
        let mut checker = Checker::new(&tree, &kubelet, now);
        if self.is_live {
            checker = checker.on_running_node();
        }
        checker.check(&Candidate {
            declared: &path,
            physical: &path,
            bytes: bytes.as_ref(),
            mode: self.mode,
            extent: self.extent,
            original: self.original.map(str::as_bytes),
        })
    }

    #[track_caller]
    fn accepts(&self, texts: &[&str]) -> &Self {
        for text in texts {
            assert_eq!(self.findings(text), [], "{}:\n{text}", self.path);
        }
        self
    }

    /// Each text must draw an error with the words given. These may start with its line, as in `:2:`.
    #[track_caller]
    fn refuses(&self, cases: &[(&str, &str)]) -> &Self {
        for (text, words) in cases {
            let findings = self.findings(text);
            let mut errors = findings.iter().filter(|finding| finding.is_error());
            let is_expected =
                |error: &Diagnostic| error.to_string().contains(words) && error.help.is_some();
            assert!(
                errors.any(is_expected),
                "{}:\n{text}\n{findings:#?}",
                self.path
            );
        }
        self
    }

    /// Each text must draw no error, and a warning with the words given.
    #[track_caller]
    fn warns(&self, cases: &[(&str, &str)]) -> &Self {
        for (text, words) in cases {
            let findings = self.findings(text);
            let is_expected = |warning: &Diagnostic| {
                warning.to_string().contains(words) && warning.help.is_some()
            };
            assert!(
                findings.iter().any(is_expected) && !findings.iter().any(Diagnostic::is_error),
                "{}:\n{text}\n{findings:#?}",
                self.path
            );
        }
        self
    }
}

#[test]
fn a_private_file_is_never_quoted() {
    for (path, text) in [
        ("/etc/containerd/config.toml", "secret = 1"),
        ("/etc/containerd/config.toml", "a = secret"),
        (
            "/etc/containerd/certs.d/a/hosts.toml",
            "capabilities = ['secret']",
        ),
        ("/etc/cni/net.d/a.conf", "{\"a\": secret}"),
        ("/etc/kubernetes/manifests/a.yaml", "a: !secret! b"),
        ("/etc/sysctl.d/a.conf", "secret.key = '1'"),
        (
            "/etc/systemd/journald.conf",
            "[secret]\n[Journal]\nsecret=1",
        ),
        ("/etc/shadow", "secret"),
    ] {
        let findings = Case {
            mode: 0o640,
            ..at(path)
        }
        .findings(text);
        assert!(!findings.is_empty(), "{path}");
        for finding in findings {
            assert!(!finding.to_string().contains("secret"), "{finding}");
            assert!(
                finding.places.iter().all(|place| place.text.is_none()),
                "{finding}"
            );
        }
    }
}

#[test]
fn appended_text_answers_only_for_itself() {
    let original = "broken\n";
    let on_node = Case {
        extent: Extent::Appended,
        original: Some(original),
        ..at("/etc/fstab")
    };
    on_node
        .warns(&[("broken\ntmpfs /a tmpfs defaults\n", "fstab:1:")])
        .refuses(&[("broken\nbroken too\n", "fstab:2:")]);

    let fragment = |path| Case {
        extent: Extent::Fragment,
        ..at(path)
    };
    fragment("/etc/passwd").accepts(&["ops:x:1000:1000::/home/ops:/bin/sh\n"]);
    fragment("/etc/containerd/config.toml").accepts(&["  \"the rest of a list\"]\n"]);
    fragment("/etc/systemd/journald.conf").accepts(&["Storage=persistent\n"]);
    fragment("/etc/sysctl.conf").refuses(&[("vm.swappiness 1\n", "cannot read")]);
}

#[test]
fn the_encoding_is_named_as_the_cause() {
    let utf_16 = Vec::from_iter("\u{feff}a = 1\n".encode_utf16().flat_map(u16::to_le_bytes));
    for path in [
        "/etc/sysctl.d/a.conf",
        "/etc/containerd/config.toml",
        "/etc/passwd",
    ] {
        assert!(
            at(path).findings(&utf_16)[0].message.contains("UTF-16"),
            "{path}"
        );
    }
    for path in [
        "/etc/sysctl.d/a.conf",
        "/etc/modules-load.d/a.conf",
        "/etc/fstab",
        "/etc/cni/net.d/a.conf",
        "/etc/sudoers.d/a",
    ] {
        at(path).refuses(&[("\u{feff}# a\n", "byte order mark")]);
    }
}

#[test]
fn a_huge_file_is_not_parsed() {
    at("/etc/containerd/config.toml").warns(&[(&"[".repeat(5 << 20), "not checked")]);
    at("/etc/containerd/config.toml")
        .refuses(&[(&format!("a = {}", "[".repeat(100_000)), "invalid TOML")]);
    at("/etc/cni/net.d/a.conf").refuses(&[(&"[".repeat(100_000), "invalid JSON")]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_draws_only_placed_findings(
        text in "(\\[|\\]|\\{|\\}|\"|=|:|\n|\r| |é|\u{feff}|#!|a|1|-|\\.|\\(|-----BEGIN |CERTIFICATE-----){0,12}"
    ) {
        for path in SAMPLE_PATHS {
            let case = Case { mode: 0o755, ..at(path) };
            for finding in case.findings(&text) {
                prop_assert_eq!(&*finding.places[0].file, path);
            }
        }
    }
}
