use std::time::Duration;

use super::*;
use crate::{
    base::Digest,
    manifest::tests::{clean, config, document, files, gzipped},
    model::{Account, Action, Body},
};

fn rendered(documents: &[String], role: &str) -> (Rendered, Diagnostics) {
    let mut found = Diagnostics::default();
    (render(&clean(&documents.concat()), role, &mut found), found)
}

fn rendering(documents: &[String]) -> Rendering {
    let (rendered, found) = rendered(documents, WORKER);
    assert_eq!(found, Diagnostics::default());
    rendered.rendering
}

fn labelled(name: &str, role: &str) -> String {
    files(
        &format!("{name}, labels: {{machineconfiguration.alauda.io/role: {role}}}"),
        "",
    )
}

fn policies(name: &str, spec: &str) -> String {
    document("MachineConfiguration", &format!("name: {name}"), spec)
}

fn file(contents: Option<&str>, append: &str) -> Body {
    Body::File {
        contents: contents.map(Into::into),
        append: append.into(),
    }
}

#[test]
fn roles_select_and_worker_objects_go_first() {
    let documents = [
        labelled("z", "worker"),
        labelled("m", "master"),
        labelled("a", "gpu"),
        files("b", ""),
        labelled("w", "worker"),
    ];
    for (role, merged, skipped) in [
        ("worker", "wzb", "am"),
        ("gpu", "wzab", "m"),
        ("master", "bm", "awz"),
    ] {
        let (rendered, _) = rendered(&documents, role);
        assert_eq!(rendered.rendering.objects.concat(), merged);
        assert_eq!(
            rendered
                .skipped
                .iter()
                .map(|skipped| &*skipped.name)
                .collect::<String>(),
            skipped
        );
    }
    assert_eq!(
        Vec::from_iter(roles(&clean(&documents.concat()))),
        ["gpu", "master", "worker"]
    );
    assert_eq!(Vec::from_iter(roles(&[])), ["worker"]);
}

#[test]
fn pools_and_renderings_are_ignored_with_a_warning() {
    let documents = [
        document("MachineConfigPool", "name: a", ""),
        files(&rendering(&[]).name, "{path: /a}"),
    ];
    let (rendered, found) = rendered(&documents, WORKER);
    assert_eq!(
        (
            rendered.rendering.objects.len(),
            found.warnings().count(),
            found.has_errors()
        ),
        (0, 2, false)
    );
}

#[test]
fn the_later_object_wins_field_by_field() {
    let first = "{path: /a, mode: 0600, user: {id: 7}, overwrite: false, contents: {source: 'data:,old'}, \
                 append: [{source: 'data:,1'}, {source: 'data:,2'}]}, {path: /b, mode: 0600}";
    let rendering = rendering(&[
        files(
            "c",
            "{path: /a, mode: 0640, group: {name: adm}, append: [{source: 'data:,3'}]}",
        ),
        files("a", first),
        config(
            "b",
            "3.0.0",
            "storage: {files: [{path: /a, contents: {source: 'data:,new'}}], directories: [{path: /b}]}",
        ),
    ]);
    let (a, b) = (&rendering.entries["/a"], &rendering.entries["/b"]);
    assert_eq!(
        (&a.body, a.mode, a.overwrite),
        (&file(Some("new"), "123"), Some(0o640), false)
    );
    assert_eq!(
        (&a.user, &a.group),
        (&Some(Account::Id(7)), &Some(Account::Name("adm".into())))
    );
    assert_eq!((&*a.origin.object, &*a.overrides.concat()), ("c", "ab"));
    assert_eq!(
        (&b.body, b.mode, b.overwrite, &*b.overrides.concat()),
        (&Body::Folder, None, true, "a")
    );
}

#[test]
fn version_two_has_its_own_spelling() {
    let body = "storage: {files: [{filesystem: root, path: /a, append: false, contents: {source: 'data:,a'}}, \
                {path: /a, append: true, contents: {source: 'data:,b'}}, \
                {path: /b, append: true, contents: {source: 'data:,c'}}]}, \
                systemd: {units: [{name: a.service, enable: true}, {name: b.service, enable: false}]}";
    let rendering = rendering(&[config("a", "2.2.0", body)]);
    assert_eq!(rendering.entries["/a"].body, file(Some("a"), "b"));
    assert_eq!(rendering.entries["/b"].body, file(None, "c"));
    assert!(rendering.entries["/a"].overrides.is_empty());
    assert_eq!(
        (rendering.units.len(), rendering.units["a.service"].enabled),
        (1, Some(true))
    );
}

#[test]
fn units_give_drop_ins_and_expectations() {
    let first = "systemd: {units: [{name: a.service, enabled: true, mask: true, dropins: [{name: 1.conf, contents: x}]}]}";
    let second = "systemd: {units: [{name: a.service, mask: false}]}";
    let documents = [config("a", "3.6.0", first), config("b", "3.1.0", second)];
    let rendering = rendering(&documents);
    let (entry, unit) = (
        &rendering.entries["/etc/systemd/system/a.service.d/1.conf"],
        &rendering.units["a.service"],
    );
    assert_eq!(
        (&entry.body, entry.unit.as_deref()),
        (&file(Some("x"), ""), Some("a.service"))
    );
    assert_eq!(
        (unit.enabled, unit.masked, &*unit.origin.object),
        (Some(true), Some(false), "b")
    );
    let place = entry.origin.place.as_ref().unwrap();
    let line = documents[0].lines().nth(place.line as usize - 1).unwrap();
    assert!(line[place.column as usize - 1..].starts_with("1.conf"));
}

#[test]
fn policies_merge_where_they_agree() {
    let both = |a: &str, b: &str| {
        format!("nodeDisruptionPolicy: {{files: [{{path: /a, actions: [{a}, {b}]}}]}}")
    };
    let (drain, restart) = (
        "{type: Drain}",
        "{type: Restart, restart: {serviceName: a.service}}",
    );
    let cluster = "drain: {doNotDisruptToleration: 0s, forceAfter: 1d}, \
                   defaultNodeDisruptionPolicySpecAction: {units: [{type: Reboot}]}, \
                   nodeDisruptionPolicy: {units: [{name: a.service, actions: [{type: None}]}]}";
    let documents = [
        policies("z", &both(restart, drain)),
        policies("cluster", cluster),
        policies("a", &both(drain, restart)),
    ];
    let merged = rendering(&documents).policies;
    assert_eq!(
        merged.files["/a"].actions,
        [Action::Drain, Action::Restart("a.service".into())]
    );
    assert_eq!(merged.units["a.service"].actions, [Action::None]);
    assert_eq!(
        (merged.default_files, merged.default_units.unwrap().actions),
        (None, vec![Action::Reboot])
    );
    assert_eq!(merged.drain.do_not_disrupt_toleration, Some(Duration::ZERO));
    assert_eq!(merged.drain.force_after, Some(Duration::from_secs(86_400)));
}

#[test]
fn objects_that_clash_are_refused_with_both_places() {
    let on = |action: &str| {
        format!("nodeDisruptionPolicy: {{files: [{{path: /a, actions: [{{type: {action}}}]}}]}}")
    };
    let link = config("a", "3.2.0", "storage: {links: [{path: /a, target: /b}]}");
    for (documents, words) in [
        (
            [files("a", ""), labelled("a", "master")],
            "two MachineConfigs named a",
        ),
        (
            [files("a", "{path: /a}"), files("b", "{path: /a/b/c}")],
            "/a/b/c lies below /a, which a declares as a file",
        ),
        ([link, files("b", "{path: /a/b}")], "declares as a link"),
        (
            [policies("a", &on("None")), policies("b", &on("Drain"))],
            "a says None; b says Drain",
        ),
    ] {
        let (_, found) = rendered(&documents, WORKER);
        assert!(found.summary().contains(words), "{found:?}");
        assert_eq!(
            found
                .errors()
                .map(|fault| fault.places.len())
                .collect::<Vec<_>>(),
            [2]
        );
    }
}

#[test]
fn overwriting_needs_contents_from_some_object() {
    let bare = files("b", "{path: /a, overwrite: true, contents: {}}");
    assert!(
        rendered(std::slice::from_ref(&bare), WORKER)
            .1
            .summary()
            .contains("no contents")
    );
    let whole = rendering(&[
        files("a", "{path: /a, contents: {source: 'data:,a'}}"),
        bare,
    ]);
    assert_eq!(whole.entries["/a"].body, file(Some("a"), ""));
}

#[test]
fn limits_hold_across_files() {
    let big = gzipped(&vec![0; 1 << 20], 30);
    let spread = (0..5).map(|n| {
        files(
            &format!("a{n}"),
            &format!("{{path: /{n}, contents: {{{big}}}}}"),
        )
    });
    let stacked = (0..2).map(|n| {
        files(
            &format!("a{n}"),
            &format!("{{path: /a, append: [{{{big}}}]}}"),
        )
    });
    let many = files(
        "a",
        &(0..=entries::MAX_ENTRIES)
            .map(|n| format!("{{path: /{n}}},"))
            .collect::<String>(),
    );
    for (texts, words) in [
        (spread.collect(), "128 MiB in all"),
        (stacked.collect(), "32 MiB"),
        (vec![many], "50000 paths"),
    ] {
        let objects: Vec<_> = texts.iter().flat_map(|text| clean(text)).collect();
        let mut found = Diagnostics::default();
        assert!(
            render(&objects, WORKER, &mut found)
                .rendering
                .entries
                .is_empty()
        );
        assert!(found.summary().contains(words), "{found:?}");
    }
}

#[test]
fn the_name_ignores_spelling() {
    let name = |object: &str, fields: &str| {
        rendering(&[files(object, &format!("{{path: /a, {fields}}}"))]).name
    };
    let plain = name("a", "contents: {source: 'data:,hihi'}");
    let sum = Digest::of(b"hihi");
    for fields in [
        "contents: {source: 'data:text/plain;base64,aGloaQ=='}",
        "contents: {source: 'data:,hihi'}, mode: 420, overwrite: true, user: {id: 0}, group: {name: root}",
        "contents: {source: 'data:,hi'}, append: [{source: 'data:,hi'}]",
        &format!(
            "contents: {{{}, verification: {{hash: sha256-{}}}}}",
            gzipped(b"hi", 2),
            sum.short(64).to_uppercase()
        ),
    ] {
        assert_eq!(name("other", fields), plain, "{fields}");
    }
}

#[test]
fn the_name_follows_meaning() {
    let entry = |list: &str, fields: &str| {
        config(
            "a",
            "3.6.0",
            &format!("storage: {{{list}: [{{path: /a, {fields}}}]}}"),
        )
    };
    let unit = |fields: &str| {
        config(
            "a",
            "3.6.0",
            &format!("systemd: {{units: [{{name: a.service, {fields}}}]}}"),
        )
    };
    let patch = |content: &str| {
        let spec = format!(
            "staticPodPatches: [{{target: {{name: a}}, patch: {{type: MergePatch, content: {content}}}}}]"
        );
        document("MachineConfig", "name: a", &spec)
    };
    let documents = [
        files("a", ""),
        entry("files", ""),
        entry("files", "mode: 0644"),
        entry("files", "user: {id: 0}"),
        entry("files", "group: {id: 0}"),
        entry("files", "overwrite: false"),
        entry("files", "contents: {source: 'data:,'}"),
        entry("files", "contents: {source: 'data:,a'}"),
        entry("files", "contents: {source: 'data:,a'}, mode: 0600"),
        entry("files", "append: [{source: 'data:,a'}]"),
        entry("directories", ""),
        entry("directories", "mode: 0755"),
        entry("links", "target: a"),
        unit("enabled: true"),
        unit("mask: true"),
        patch("{a: 1}"),
        patch("{a: '1'}"),
        policies("cluster", "drain: {forceAfter: 0s}"),
        policies("cluster", "drain: {doNotDisruptToleration: 0s}"),
        policies(
            "cluster",
            "defaultNodeDisruptionPolicySpecAction: {files: [{type: None}]}",
        ),
        policies(
            "cluster",
            "defaultNodeDisruptionPolicySpecAction: {units: [{type: None}]}",
        ),
        policies(
            "a",
            "nodeDisruptionPolicy: {files: [{path: /a, actions: [{type: None}]}]}",
        ),
        policies(
            "a",
            "nodeDisruptionPolicy: {files: [{path: /a, actions: [{type: Drain}]}]}",
        ),
    ];
    let names: BTreeSet<_> = documents
        .chunks(1)
        .map(|document| rendering(document).name)
        .collect();
    assert_eq!(names.len(), documents.len());
}

/// A new value here would roll every pool when mcfgd is upgraded.
#[test]
fn the_name_is_stable_across_releases() {
    let body = "storage: {files: [{path: /a, mode: 0600, user: {name: a}, group: {id: 1}, overwrite: false, \
                contents: {source: 'data:,a'}}, {path: /b, append: [{source: 'data:,b'}]}], \
                directories: [{path: /c}], links: [{path: /d, target: a}]}, \
                systemd: {units: [{name: a.service, enabled: true, mask: false, dropins: [{name: a.conf, contents: a}]}]}";
    let patches = "staticPodPatches: [{target: {name: a}, patch: {type: MergePatch, content: {b: [1, 0.5, null], a: true}}}, \
                   {target: {name: a}, patch: {type: JSON, content: [{op: remove, path: /a}]}}]";
    let cluster = "drain: {doNotDisruptToleration: 1h, forceAfter: 1d}, \
                   defaultNodeDisruptionPolicySpecAction: {files: [{type: None}], units: [{type: Reboot}]}, \
                   nodeDisruptionPolicy: {sshkey: {actions: [{type: None}]}, \
                   files: [{path: /a, actions: [{type: Drain}, {type: Restart, restart: {serviceName: a.service}}]}], \
                   units: [{name: a.service, actions: [{type: DaemonReload}, {type: Reload, reload: {serviceName: a.service}}]}]}";
    let documents = [
        config("a", "3.4.0", body),
        document("MachineConfig", "name: b", patches),
        policies("cluster", cluster),
    ];
    assert_eq!(
        rendering(&documents).name,
        "rendered-worker-8624bc8ba58d93b88867d4ef84f3a392"
    );
}
