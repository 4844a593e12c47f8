use std::collections::BTreeSet;

use mcfgd_core::base::{HostPath, Overlay};

use super::*;

fn staging(program: &str, files: &[(&str, &str)]) -> Staging {
    let program = PROGRAMS.iter().find(|known| known.name == program).unwrap();
    Staging::of(program, &Overlay::of(files)).unwrap()
}

/// Each staged file as `PATH: TEXT`, with `/copy` as the folder.
fn staged(program: &str, files: &[(&str, &str)]) -> Vec<String> {
    let describe = |(path, bytes): (&HostPath, Vec<u8>)| {
        format!("{path}: {}", String::from_utf8(bytes).unwrap())
    };
    staging(program, files)
        .files_below("/copy")
        .map(describe)
        .collect()
}

#[test]
fn includes_are_followed_and_point_at_their_copies() {
    let sshd = [
        (
            "/etc/ssh/sshd_config",
            "# Include /no\n include = d/*.conf \"/a b\" # c\r\nHostKey /key",
        ),
        ("/etc/ssh/d/1.conf", "Include sshd_config"),
        ("/etc/ssh/d/skipped", ""),
        ("/a b", ""),
        ("/key", "Include /no"),
        ("/no", ""),
    ];
    assert_eq!(
        staged("sshd", &sshd),
        [
            "/a b: ",
            "/etc/ssh/d/1.conf: Include /copy/etc/ssh/sshd_config",
            "/etc/ssh/sshd_config: # Include /no\n include = /copy/etc/ssh/d/*.conf \"/copy/a b\" # c\r\nHostKey /copy/key",
            "/key: Include /no",
        ]
    );
    let sudo = [
        (
            "/etc/sudoers",
            "#includedir /etc/sudoers.d\n@include /etc/sudoers.%h",
        ),
        ("/etc/sudoers.d/a", "@include ../b"),
    ];
    assert_eq!(
        staged("visudo", &sudo),
        [
            "/etc/sudoers: #includedir /copy/etc/sudoers.d\n@include /etc/sudoers.%h",
            "/etc/sudoers.d/a: @include /copy/etc/b"
        ]
    );
    assert_eq!(
        staged(
            "chronyd",
            &[("/etc/chrony.conf", "confdir /a /b"), ("/b/c.conf", "é")]
        ),
        ["/b/c.conf: é", "/etc/chrony.conf: confdir /copy/a /copy/b"]
    );
    assert_eq!(
        staged(
            "containerd",
            &[
                (
                    "/etc/containerd/config.toml",
                    "imports = ['a.toml', \"/b/*\"]"
                ),
                ("/b/c", "")
            ]
        ),
        [
            "/b/c: ",
            "/etc/containerd/config.toml: imports = ['/copy/etc/containerd/a.toml', \"/copy/b/*\"]"
        ]
    );
}

#[test]
fn a_failure_counts_only_if_the_change_brought_it() {
    let staging = staging("visudo", &[("/etc/sudoers", "ops hunter2=ALL")]);
    let changed = [HostPath::clean("/etc/sudoers")];
    let verdict = |private: &[HostPath], after: &str, before: Option<Answer>| {
        let private = BTreeSet::from_iter(private.iter().cloned());
        let case = Case {
            program: "visudo",
            staging: &staging,
            changed: &changed,
            private: &private,
        };
        judge(&case, &Answer::Rejected(after.to_owned()), before.as_ref()).unwrap()
    };
    let rejected = |words: &str| Some(Answer::Rejected(words.to_owned()));
    let in_file = "/etc/sudoers:1:5: bad host \"hunter2\"\nops hunter2=ALL\n    ^~~\n";
    for (after, before, is_error) in [
        ("no key", Some(Answer::Accepted), true),
        (in_file, rejected("no key"), true),
        (in_file, None, true),
        (in_file, rejected(in_file), false),
        ("no key", rejected(in_file), false),
        ("/etc/sudoers.d/other: bad", rejected("no key"), false),
        ("no key", None, false),
    ] {
        assert_eq!(
            verdict(&[], after, before.clone()).is_error(),
            is_error,
            "{after} after {before:?}"
        );
    }
    assert!(
        verdict(&[], in_file, None)
            .message
            .ends_with(": /etc/sudoers:1:5: bad host \"hunter2\"")
    );
    assert!(
        verdict(&changed, in_file, None)
            .message
            .ends_with(": /etc/sudoers:1:5: bad host \"…\"")
    );
}
