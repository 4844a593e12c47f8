//! Which objects a node takes, and which policy a path takes.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_role_picks_the_objects_and_the_later_wins() {
    let named = |name: &str| config(name, [file("/etc/a", name)]);
    let manifests = [
        "worker/90-worker",
        "master/10-master",
        "gpu/10-gpu",
        "00-any",
    ]
    .map(named)
    .concat();
    for (settings, arguments, winner, overridden, skipped) in [
        (
            "",
            "",
            "00-any",
            vec!["90-worker"],
            vec!["10-gpu", "10-master"],
        ),
        (
            "role: master",
            "",
            "master/10-master",
            vec!["00-any"],
            vec!["10-gpu", "90-worker"],
        ),
        (
            "role: master",
            "--role gpu",
            "gpu/10-gpu",
            vec!["90-worker", "00-any"],
            vec!["10-master"],
        ),
    ] {
        let host = Host::new();
        host.write(SETTINGS, settings)
            .manifest("all.yaml", &manifests);
        host.run(&format!("plan {arguments}"))
            .exits(0)
            .says("Skipped: 10-")
            .says(&format!("overrides {}", overridden.join(", ")));
        assert_eq!(
            column(&host.json(&format!("apply {arguments}"))["skipped"], "name"),
            skipped
        );
        assert_eq!(host.read("/etc/a"), winner);
    }
    let validated = Host::new()
        .pipe("validate - -o json", manifests)
        .exits(0)
        .json();
    assert_eq!(
        column(&validated["roles"], "role"),
        ["gpu", "master", "worker"]
    );
}

#[test]
fn a_node_that_has_run_an_api_server_stays_a_master() {
    const POD: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
    let host = Host::new();
    host.write(
        POD,
        "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-apiserver, namespace: kube-system}\n",
    );
    host.apply(config("master/a", [file("/etc/a", "")]))
        .exits(0);
    host.remove(POD).run("apply").exits(0).says("Nothing to do");
    assert!(host.exists("/etc/a"));
}

fn planned(report: &Value) -> String {
    let describe = |action: &Value| {
        let kind = action["type"].as_str().unwrap();
        format!("{kind} {}", action["unit"].as_str().unwrap_or_default())
            .trim()
            .to_owned()
    };
    Vec::from_iter(report["actions"].as_array().unwrap().iter().map(describe)).join(", ")
}

#[test]
fn policies_match_and_combine() {
    let host = Host::new();
    let rules = [
        ("/etc/a", "Restart a.service"),
        ("/etc/a/quiet", "None"),
        ("/etc/a/reload", "Reload a.service"),
        ("/etc/drain", "Restart b.service, Drain"),
        ("/etc/reboot", "Reboot"),
        ("/etc/systemd/system", "Restart c.service"),
        ("b.service", "Restart b.service"),
    ];
    host.link("/etc/alias", "a")
        .mkdir("/etc/a")
        .apply(policy("p", &rules))
        .exits(0);
    let files =
        |paths: &[&str]| Vec::from_iter(paths.iter().map(|path| file(&format!("/etc/{path}"), "")));
    let nice = |unit| vec![drop_in(unit, "10-a.conf", "[Service]\nNice=1\n")];
    let plan = |entries| {
        planned(
            &host
                .pipe("plan -f - -o json", config("a", entries))
                .exits(0)
                .json(),
        )
    };
    for (entries, expected) in [
        (files(&["a/1", "a/2", "a/deep/3"]), "Restart a.service"),
        (files(&["alias/1"]), "Restart a.service"),
        (files(&["ab"]), ""),
        (files(&["a/quiet"]), ""),
        (files(&["a/reload"]), "Reload a.service"),
        (
            files(&["a/reload", "a/1", "drain"]),
            "Drain, Restart a.service, Restart b.service",
        ),
        (files(&["a/1", "reboot"]), "Drain, Reboot"),
        (nice("b.service"), "DaemonReload, Restart b.service"),
        (nice("c.service"), "DaemonReload, Restart c.service"),
    ] {
        assert_eq!(plan(entries.clone()), expected, "{entries:?}");
    }

    let defaults = json!({ "defaultNodeDisruptionPolicySpecAction": { "files": actions("Restart d.service") } });
    let named = |name| {
        object(
            "MachineConfiguration",
            json!({ "name": name }),
            defaults.clone(),
        )
    };
    host.apply(named("other")).exits(1).says("`cluster`");
    host.apply(named("cluster")).exits(0);
    assert_eq!(
        [plan(files(&["ab"])), plan(files(&["a/quiet"]))],
        ["Restart d.service", ""]
    );
    host.apply(policy("q", &[("/etc/a", "Reboot")]))
        .exits(1)
        .says("p.machineconfiguration.yaml")
        .says("<stdin>");
}

#[test]
fn a_removal_takes_the_recorded_policy_unless_one_as_close_remains() {
    for (later, expected) in [
        ("/other", "Restart a.service"),
        ("/etc", "Restart a.service"),
        ("/etc/a", "Restart b.service"),
    ] {
        let host = Host::new();
        host.apply(
            config("a", [file("/etc/a", "")]) + &policy("a", &[("/etc/a", "Restart a.service")]),
        )
        .exits(0);
        host.manifest("b.yaml", policy("b", &[(later, "Restart b.service")]));
        assert_eq!(planned(&host.json("delete a")), expected);
        assert_eq!(host.json("status")["pendingActions"], json!([]));
    }
}

#[test]
fn an_empty_rendering_from_the_cluster_is_recorded_and_gives_the_role() {
    let (host, other) = (Host::new(), Host::new());
    other.apply(config("a", [file("/etc/a", "")])).exits(0);
    let revision: Value = serde_json::from_str(&other.revision(1)).unwrap();
    let mut rendering = revision["ledger"]["rendering"].clone();
    json_patch::merge(
        &mut rendering,
        &json!({ "name": "rendered-gpu-0", "role": "gpu", "objects": [], "entries": { "/etc/a": null } }),
    );
    host.write("/etc/mcfgd/config.yaml", "source: cluster\n");
    host.write(
        &format!("{STATE}/assignment.json"),
        json!({ "format": 1, "rendering": rendering }).to_string(),
    );
    host.run("apply").exits(0);
    assert_eq!(host.json("status")["currentConfig"], "rendered-gpu-0");
    host.run("kubelet set maxPods=30")
        .exits(0)
        .says("role: gpu");
    host.run("kubelet set maxPods=30 --role edge")
        .exits(0)
        .says("role: edge");
}

#[test]
fn a_node_in_cluster_mode_says_that_it_ignores_its_folder() {
    let host = Host::new();
    host.write(SETTINGS, "source: cluster\n")
        .run("status")
        .omits("ignored");
    host.manifest("a.yaml", config("a", [file("/etc/a", "")]));
    host.run("status")
        .says("are ignored, as this node has `source: cluster`");
    host.run("plan").says("are ignored");
}
