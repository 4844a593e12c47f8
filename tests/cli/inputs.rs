//! The manifest folder, and files as people save them.

use serde_json::json;

use crate::support::*;

const MOTD: &str = "\
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: motd
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/motd
          mode: 0640
          contents:
            source: data:,hello
";

#[test]
fn no_accident_strips_the_node_and_mending_it_heals() {
    const FILE: &str = "/etc/mcfgd/manifests/a.yaml";
    let accidents: [(&str, Mishap); 11] = [
        ("is missing", |host| host.remove(MANIFESTS)),
        ("is missing", |host| {
            host.remove(MANIFESTS).link(MANIFESTS, "absent")
        }),
        ("not a folder", |host| {
            host.remove(MANIFESTS).write(MANIFESTS, "")
        }),
        ("has no manifests", |host| {
            host.remove(MANIFESTS).mkdir(MANIFESTS)
        }),
        ("a.yaml is empty", |host| host.write(FILE, "")),
        ("a.yaml is empty", |host| {
            host.write(FILE, "\u{feff}---\r\n")
        }),
        ("U+0000", |host| host.write(FILE, [0; 100])),
        ("invalid YAML", |host| host.write(FILE, "{")),
        ("link to nothing", |host| {
            host.remove(FILE).link(FILE, "absent")
        }),
        ("not a regular file", |host| host.remove(FILE).mkdir(FILE)),
        ("two MachineConfigs named motd", |host| {
            host.manifest("copy.yaml", MOTD)
        }),
    ];
    for (cause, befall) in accidents {
        let host = Host::new();
        let fill = || {
            host.manifest("a.yaml", MOTD)
                .manifest("b.yaml", config("b", [file("/etc/b", "")]))
        };
        fill().run("apply").exits(0);
        let untouched = befall(&host).stamps();
        for (arguments, code) in [("plan", 1), ("apply", 1), ("status", 4)] {
            host.run(arguments).exits(code).says(cause);
        }
        host.apply(config("c", [file("/etc/c", "")])).exits(1);
        assert_same(&host.stamps(), &untouched);
        host.remove("/etc/mcfgd");
        assert_eq!(fill().json("status")["state"], "Done");
    }
}

#[test]
fn a_file_that_is_removed_or_commented_out_beside_others_is_meant() {
    let host = Host::new();
    host.manifest("a.yaml", MOTD)
        .manifest("b.yaml", config("b", [file("/etc/b", "")]))
        .manifest("c.yaml", config("c", []));
    host.run("apply").exits(0);
    host.manifest("a.yaml", "# not now\n")
        .remove("/etc/mcfgd/manifests/b.yaml")
        .run("apply")
        .exits(0);
    assert!(!host.exists("/etc/motd") && !host.exists("/etc/b"));
}

#[test]
fn only_manifests_are_read_and_near_misses_are_named() {
    let host = Host::new();
    for name in [
        ".a.yaml.swp",
        ".#a.yaml",
        "#a.yaml#",
        "a.yaml~",
        "a.yaml.bak",
        "README.md",
        "b.YAML",
        "c.yaml.txt",
        "d/e.yaml",
    ] {
        host.manifest(name, "{");
    }
    host.manifest("..data/a.yml", MOTD)
        .link("/etc/mcfgd/manifests/a.yml", "..data/a.yml");
    for arguments in ["apply", "validate root/etc/mcfgd/manifests"] {
        let messages = column(&host.json(arguments)["diagnostics"], "message");
        let names = Vec::from_iter(
            messages
                .iter()
                .map(|message| message.rsplit('/').next().unwrap()),
        );
        assert_eq!(
            names,
            [
                "b.YAML is not read",
                "c.yaml.txt is not read",
                "d is not read"
            ]
        );
    }
    assert_eq!(host.read("/etc/motd"), "hello");
}

#[test]
fn commands_edit_only_the_files_that_they_made() {
    let host = Host::new();
    host.manifest("git.yaml", MOTD)
        .manifest("b.machineconfig.yaml", "# mine\n")
        .run("apply")
        .exits(0);
    let untouched = host.stamps();
    host.apply(MOTD).exits(0).says("Nothing to do");
    host.apply(MOTD.replace("hello", "other"))
        .exits(1)
        .says("/etc/mcfgd/manifests/git.yaml");
    host.run("delete motd")
        .exits(1)
        .says("/etc/mcfgd/manifests/git.yaml");
    host.apply(config("b", []))
        .exits(1)
        .says("b.machineconfig.yaml");
    host.apply(config("c", []) + &config("c", []))
        .exits(1)
        .says("two MachineConfigs");
    assert_same(&host.stamps(), &untouched);

    let untouched = host.write(SETTINGS, "source: cluster\n").stamps();
    host.apply(config("c", [])).exits(1).says("kubectl");
    host.run("delete motd").exits(1).says("kubectl");
    host.run("apply").exits(0).says("no rendering");
    assert_same(&host.stamps(), &untouched);
}

#[test]
fn files_as_people_save_them_give_one_result() {
    let served = "  namespace: default\n  uid: 1a\n  resourceVersion: \"7\"\n  creationTimestamp: \"2026-01-01T00:00:00Z\"\n  \
                  generation: 1\n  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: |\n      {}\nspec:";
    let got = MOTD.replace("spec:", served).replace("0640", "416") + "status: {}\n";
    let texts = [
        format!("\u{feff}{MOTD}"),
        MOTD.replace('\n', "\r\n"),
        format!("# comment\n---\n{MOTD}---\n...\n"),
        MOTD.trim_end().to_owned(),
        MOTD.replace("0640", "0o640"),
        MOTD.replace(
            "data:,hello",
            "data:text/plain;charset=utf-8;base64,aGVsbG8=",
        ),
        MOTD.replace("alauda.io/v1alpha1", "openshift.io/v1"),
        format!(
            "apiVersion: v1\nkind: List\nmetadata:\n  resourceVersion: \"\"\nitems:\n- {}",
            got.replace('\n', "\n  ")
        ),
        got,
        config(
            "motd",
            [bare("/etc/motd")
                .with("contents", gzipped(b"hello"))
                .with("mode", 416)],
        ),
    ];
    let utf16 = format!("\u{feff}{MOTD}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let clean = Host::new();
    let name = clean.pipe("apply -f - -o json", MOTD).exits(0).json()["config"].clone();
    assert_eq!(
        (clean.read("/etc/motd").as_str(), clean.mode("/etc/motd")),
        ("hello", 0o640)
    );
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let host = Host::new();
        host.apply(bytes).exits(0);
        assert_same(&host.tree(), &clean.tree());
        // The copy in the folder must read as the same.
        assert_eq!(host.json("status")["desiredConfig"], name);
    }
}

#[test]
fn what_copying_leaves_behind_is_named() {
    for (text, cause, place) in [
        (
            format!("```yaml\n{MOTD}```\n"),
            "Markdown code fence",
            ":1:1",
        ),
        (
            MOTD.replace("kind: ", "kind:\u{a0}"),
            "no-break space",
            ":2:6",
        ),
        (
            MOTD.replace(
                "  name: motd\n",
                "<<<<<<< HEAD\n  name: a\n=======\n  name: b\n>>>>>>> c\n",
            ),
            "merge conflict",
            ":4:1",
        ),
        (
            config("a", []).replacen("---", "// note", 1),
            "`//` comment",
            ":1:1",
        ),
        (
            format!("{{{{- if .Values.motd }}}}\n{MOTD}"),
            "template",
            ":1:1",
        ),
        (MOTD.replace("0640", "416.0"), "floating-point", ":12:17"),
    ] {
        Host::new()
            .pipe("validate -", text)
            .exits(1)
            .says(cause)
            .says(&format!("<stdin>{place}"));
    }
}

#[test]
fn input_beyond_a_limit_is_refused() {
    let laughs = (1..12).map(|n| format!("k{n}: &k{n} [{}]\n", format!("*k{}, ", n - 1).repeat(9)));
    // A gzip stream may have many members.
    let bomb = json!({ "source": source(gzip(&[0; 1 << 20]).repeat(1000))["source"], "compression": "gzip" });
    let host = Host::new();
    let untouched = host.stamps();
    for (text, limit) in [
        ("[".repeat(100_000), "limit of 64"),
        (
            "k0: &k0 text\n".to_owned() + &laughs.collect::<String>(),
            "aliases expand past the limit",
        ),
        (
            config("a", [bare("/etc/a").with("contents", bomb)]),
            "32 MiB",
        ),
        (
            policy(
                "p",
                &[(
                    "/etc",
                    &Vec::from_iter((0..11).map(|n| format!("Restart {n}.service"))).join(", "),
                )],
            ),
            "10",
        ),
    ] {
        host.apply(text).exits(1).says(limit);
    }
    host.run("apply -f /dev/zero").exits(1).says("128 MiB");
    assert_same(&host.stamps(), &untouched);

    std::fs::File::create(host.path("/etc/large"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    host.apply(config("a", [file("/etc/large", "")]))
        .exits(1)
        .says("larger than 64 MiB");

    let host = Host::in_memory();
    host.manifest("0.yaml", "");
    for n in 1..=20_000 {
        std::fs::hard_link(
            host.path("/etc/mcfgd/manifests/0.yaml"),
            host.path(&format!("{MANIFESTS}/{n}.yaml")),
        )
        .unwrap();
    }
    host.run("apply").exits(1).says("exceed 20000 files");
}
