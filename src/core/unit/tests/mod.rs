mod cases;
mod paths;
mod properties;

use super::{unknown::Unknown, *};
use crate::base::{HostPath, Overlay, Planned};

const UNIT_FILE: &str = "/usr/lib/systemd/system/case.service";
const DROP_IN: &str = "/etc/systemd/system/case.service.d/10.conf";

fn path(text: &str) -> HostPath {
    HostPath::clean(text)
}

fn tree(files: &[(&str, &str)]) -> Overlay<'static> {
    let mut tree = Overlay::default();
    for (name, text) in files {
        let link = text
            .strip_prefix("-> ")
            .map(|target| Planned::Link(target.into()));
        tree.put(path(name), link.unwrap_or(Planned::File((*text).into())));
    }
    tree
}

fn command_line(lines: &str, files: &[(&str, &str)]) -> Result<CommandLine, Unknown> {
    let unit = format!("[Service]\n{lines}");
    let tree = tree(&[files, &[(UNIT_FILE, &unit)]].concat());
    load(&tree, "case.service")
        .unwrap()
        .unwrap()
        .command_line(&tree)
}

fn check(text: &str) -> Vec<crate::base::Diagnostic> {
    check_drop_in(&path(DROP_IN), "case.service", text.as_bytes())
}

fn merged(drop_in: &str) -> Vec<crate::base::Diagnostic> {
    check_merged(
        &tree(&[(UNIT_FILE, cases::PLAIN_UNIT), (DROP_IN, drop_in)]),
        "case.service",
    )
}

#[test]
fn a_change_is_blamed_only_for_the_faults_that_it_adds() {
    let with = |drop_in| tree(&[(UNIT_FILE, cases::PLAIN_UNIT), (DROP_IN, drop_in)]);
    let before = with("[Service]\nType=dbus\n");
    let moved = with("[Service]\nNice=1\nType=dbus\n");
    assert_eq!(check_merged_change(&before, &moved, "case.service"), []);
    let worse = with("[Service]\nType=dbus\nExecStart=/bin/true\n");
    let found = check_merged_change(&before, &worse, "case.service");
    assert_eq!(found.len(), 1);
    assert!(found[0].message.contains("more than one ExecStart="));
}

#[test]
fn names_need_a_type_and_plain_characters() {
    for name in [
        "a.service",
        "a@.service",
        "a@b@c.socket",
        "-.slice",
        r"a\x2db:c.d.mount",
    ] {
        assert_eq!(check_name(name), Ok(()), "{name}");
    }
    let long = format!("{}.service", "a".repeat(248));
    for name in [
        "",
        "kubelet",
        "a.conf",
        ".service",
        "@a.service",
        "../a.service",
        "a b.service",
        "é.service",
        &long,
    ] {
        assert!(check_name(name).is_err(), "{name}");
    }
}

#[test]
fn command_lines_are_built_as_systemd_builds_them() {
    for (lines, variables, arguments) in cases::COMMANDS {
        let line = command_line(lines, &[("/etc/case/a.env", variables)]).unwrap();
        assert_eq!(&line.argv[1..], *arguments, "{lines:?} with {variables:?}");
    }
}

#[test]
fn each_argument_knows_its_file() {
    let files = [
        (
            "/etc/systemd/system.conf.d/a.conf",
            "[Manager]\nDefaultEnvironment=A=manager B=manager",
        ),
        ("/etc/env/2", "B='two words'"),
        ("/etc/env/1", "B=first"),
        ("/etc/env/.3", "B=hidden"),
        ("/etc/hostname", "# comment\nnode.example\n"),
    ];
    let line = command_line(
        "EnvironmentFile=/etc/env/*\nExecStart=@/bin/show %l $A $B %H",
        &files,
    )
    .unwrap();
    assert_eq!(line.program, "/bin/show");
    assert_eq!(
        line.argv,
        ["node", "manager", "two", "words", "node.example"]
    );
    assert_eq!(
        line.sources,
        [UNIT_FILE, files[0].0, files[1].0, files[1].0, UNIT_FILE].map(path)
    );
}

#[test]
fn instances_fill_in_specifiers() {
    let tree = tree(&[(
        "/etc/systemd/system/a-b@.service",
        "[Service]\nExecStart=/bin/show %i %I %f %j %P",
    )]);
    let line = load(&tree, r"a-b@c-d\x2de.service")
        .unwrap()
        .unwrap()
        .command_line(&tree)
        .unwrap();
    assert_eq!(line.argv[1..], [r"c-d\x2de", "c/d-e", "/c/d-e", "b", "a/b"]);
}

#[test]
fn what_files_do_not_tell_is_unknown() {
    let files = [("/binary", "A=\0"), ("/comment", "# a\\\nA=1")];
    let bomb = format!(
        "Environment=A={}\nExecStart=/bin/a {}",
        "a".repeat(50_000),
        "${A}".repeat(50_000)
    );
    for (lines, why) in [
        ("", Unknown::NoCommand),
        ("ExecStart=/bin/a ; /bin/b", Unknown::SeveralCommands),
        ("ExecStart=/bin/a %b", Unknown::Specifier('b')),
        (
            "Environment=A=%v\nExecStart=/bin/a $A",
            Unknown::Specifier('v'),
        ),
        (
            "ExecStart=/bin/a ${INVOCATION_ID}",
            Unknown::Variable("INVOCATION_ID".into()),
        ),
        (
            "PassEnvironment=A\nExecStart=/bin/a $A",
            Unknown::Variable("A".into()),
        ),
        (
            "EnvironmentFile=/none\nExecStart=/bin/a",
            Unknown::MissingFile(path("/none")),
        ),
        (
            "EnvironmentFile=/binary\nExecStart=/bin/a",
            Unknown::NotText(path("/binary")),
        ),
        (
            "EnvironmentFile=/comment\nExecStart=/bin/a $A",
            Unknown::Ambiguous(path("/comment")),
        ),
        (&bomb, Unknown::TooLong),
    ] {
        assert_eq!(command_line(lines, &files).err(), Some(why));
    }
    assert!(
        command_line(
            "Environment=A=%v\nEnvironmentFile=/comment\nExecStart=/bin/a",
            &files
        )
        .is_ok()
    );
}

#[test]
fn files_are_found_and_ordered_as_by_systemd() {
    for (name, files, order) in cases::ORDERS {
        // A setting in each file shows where it came in the order. A link to /dev/null can have none.
        let marked = files.iter().map(|(file, text)| {
            (
                *file,
                if text.is_empty() {
                    "[Unit]\nX-Mark=1"
                } else {
                    text
                },
            )
        });
        let unit = load(&tree(&Vec::from_iter(marked)), name).unwrap().unwrap();
        let read = unit.directives.iter().map(|setting| setting.file.as_str());
        let unmasked = order
            .iter()
            .filter(|file| !files.contains(&(file, "-> /dev/null")));
        assert_eq!(Vec::from_iter(read), Vec::from_iter(unmasked.copied()));
    }
}

#[test]
fn dangling_and_circular_links_are_no_units() {
    let files = [
        ("/etc/systemd/system/a.service", "-> b.service"),
        ("/etc/systemd/system/b.service", "-> a.service"),
        ("/etc/systemd/system/c.service", "-> /opt/none"),
        ("/etc/systemd/system/d.service.d/a.conf", ""),
    ];
    for name in ["a.service", "c.service", "d.service", "no name"] {
        assert_eq!(
            install_state(&tree(&files), name).unwrap(),
            InstallState::Missing,
            "{name}"
        );
    }
}

#[test]
fn a_discarded_command_knows_which_file_reset_it() {
    let tree = tree(&[
        (UNIT_FILE, cases::PLAIN_UNIT),
        (DROP_IN, "[Service]\nExecStart=\n ExecStart=/bin/a \\\n$B"),
    ]);
    let unit = load(&tree, "case.service").unwrap().unwrap();
    let [old, new] = &unit.all_exec_starts()[..] else {
        panic!("not two lines")
    };
    assert_eq!(
        old.reset_by.as_ref().unwrap().to_string(),
        format!("{DROP_IN}:2:1")
    );
    assert_eq!(
        (new.text.as_str(), new.place.to_string()),
        ("/bin/a  $B", format!("{DROP_IN}:3:2"))
    );
    assert!(unit.exec_starts() == [new.clone()]);
    assert_eq!(unit.service_type(), "simple");
}

#[test]
fn inputs_cover_what_is_not_there_yet() {
    let unit = "[Service]\nEnvironmentFile=-/etc/default/case\nEnvironmentFile=-/opt/env/*.env\nExecStart=/bin/a";
    let tree = tree(&[(UNIT_FILE, unit), ("/opt", "-> var/opt")]);
    let covers = |name, file| {
        inputs(&tree, name)
            .unwrap()
            .iter()
            .any(|input| path(file).is_within(input.as_str()))
    };
    for file in [
        DROP_IN,
        UNIT_FILE,
        "/etc/default/case",
        "/var/opt/env/a.env",
        "/run/systemd/system/service.d/a.conf",
    ] {
        assert!(covers("case.service", file), "{file}");
    }
    assert!(!covers(
        "case.service",
        "/etc/systemd/system/other.service.d/a.conf"
    ));
    assert!(covers("other.service", "/etc/systemd/system/other.service"));
}

#[test]
fn install_states_are_those_of_systemctl() {
    for (files, state) in cases::INSTALL_STATES {
        assert_eq!(
            install_state(&tree(files), "case.service")
                .unwrap()
                .to_string(),
            *state,
            "{files:?}"
        );
    }
}

#[test]
fn sound_drop_ins_pass() {
    for text in cases::SOUND {
        assert_eq!([check(text), merged(text)].concat(), [], "{text:?}");
    }
}

#[test]
fn a_fault_is_reported_once_with_its_line_and_without_its_value() {
    for (text, line, part) in cases::FAULTY {
        let [fault] = &check(text)[..] else {
            panic!("{text:?} gave {:?}", check(text))
        };
        assert!(
            fault.is_error() && fault.places[0].line == *line,
            "{text:?} gave {fault}"
        );
        assert!(
            fault.to_string().contains(part) && !fault.to_string().contains("hunter2"),
            "{text:?} gave {fault}"
        );
    }
    assert!(check("[\0S\0")[0].message.contains("NUL"));
}

#[test]
fn what_may_be_right_on_some_node_is_only_a_warning() {
    for text in [
        "[Service]\nTeleportMode=yes",
        "[Service]\nEnvironment=\"A=a #b\" # it's ours",
        "[Unit]\nAfter=a.service # why",
        "[Install]\nWantedBy=multi-user.target",
        "[Service]\nExecStartPre=/bin/grep \\d",
    ] {
        assert!(
            matches!(&check(text)[..], [only] if !only.is_error()),
            "{text:?}"
        );
    }
}

#[test]
fn a_unit_that_would_not_load_is_refused() {
    for (text, part) in cases::UNLOADABLE {
        assert_eq!(check(text), [], "{text:?}");
        let [fault] = &merged(text)[..] else {
            panic!("{text:?} gave {:?}", merged(text))
        };
        assert!(
            fault.message.contains(part) && *fault.places[0].file == *DROP_IN,
            "{text:?} gave {fault}"
        );
    }
    assert_eq!(
        check_merged(&tree(&[(DROP_IN, "[Service]\nExecStart=")]), "case.service"),
        []
    );
}

#[test]
fn with_no_unit_at_hand_an_added_command_is_a_warning() {
    let warnings =
        |text: &str| check_without_unit(&path(DROP_IN), "case.service", text.as_bytes()).len();
    assert_eq!(warnings("[Service]\nExecStart=/bin/a"), 1);
    assert_eq!(warnings("[Service]\nExecStart=\nExecStart=/bin/a"), 0);
    assert_eq!(warnings("[Service]\nExecStart=/bin/a\nType=oneshot"), 0);
}

#[test]
fn a_shared_folder_is_checked_against_each_unit_that_it_reaches() {
    for (shared, reached) in [
        ("service", 2),
        ("a-.service", 1),
        ("b-.service", 0),
        ("socket", 0),
    ] {
        let drop_in = format!("/etc/systemd/system/{shared}.d/a.conf");
        let files = [
            (UNIT_FILE, cases::PLAIN_UNIT),
            ("/lib/systemd/system/a-b.service", cases::PLAIN_UNIT),
            (&drop_in, cases::PLAIN_UNIT),
        ];
        assert_eq!(
            check_merged(&tree(&files), shared).len(),
            reached,
            "{shared}"
        );
    }
}
