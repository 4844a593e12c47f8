//! Drain, Reboot, manager policies and static pods, against the real API server.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{FATAL, SNIPPETS, files, object, policy, snippet},
};

fn is_cordoned(lab: &Lab) -> bool {
    lab.kubectl("get node node1 -o jsonpath={.spec.unschedulable}") == "true"
}

fn pods(lab: &Lab) -> String {
    lab.kubectl("get pods -o jsonpath='{.items[*].metadata.name}'")
}

/// Runs a pod that a controller of `kind` would make again.
fn owned_pod(lab: &Lab, name: &str, kind: &str, arguments: &[&str]) {
    lab.pod(1, name, arguments);
    let owner = json!({ "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true });
    lab.kubectl(&format!(
        "patch pod {name} -p '{}'",
        json!({ "metadata": { "ownerReferences": [owner] } })
    ));
}

fn drain_settings(settings: Value) -> String {
    object(
        "MachineConfiguration",
        "cluster",
        json!({ "drain": settings }),
    )
}

fn blocker<'a>(status: &'a Value, pod: &str) -> &'a Value {
    let blockers = status["blockingPods"].as_array().unwrap();
    blockers
        .iter()
        .find(|blocker| blocker["pod"] == format!("default/{pod}"))
        .unwrap_or(&Value::Null)
}

#[test]
#[ignore = "needs the lab"]
fn a_drain_waits_for_protected_pods_until_the_administrator_overrules_them() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.install_daemon();
    owned_pod(&lab, "agent", "DaemonSet", &[]);
    owned_pod(&lab, "plain", "ReplicaSet", &[]);
    owned_pod(&lab, "guarded", "ReplicaSet", &["--labels", "app=guarded"]);
    owned_pod(
        &lab,
        "marked",
        "ReplicaSet",
        &["--annotations", "karpenter.sh/do-not-disrupt=true"],
    );
    lab.kubectl("create pdb keep-one --selector app=guarded --min-available 1");

    // One push to a shared folder drains nothing until someone says so.
    node.drop_manifest(
        "change",
        &(files("a", &[("/etc/a", "1")]) + &policy("a", "/etc/a", &["Drain"])),
    );
    node.wait_for_status("Working", "waits for `mcfgd apply`");
    assert!(!is_cordoned(&lab));
    let apply = node.spawn("exec mcfgd apply");
    wait_for("the plain pod to go", || {
        pods(&lab) == "agent guarded marked"
    });
    let status = node.wait_for_status("Working", "keep-one");
    assert!(
        blocker(&status, "marked")["reason"]
            .as_str()
            .unwrap()
            .contains("do-not-disrupt")
    );
    assert!(is_cordoned(&lab) && !node.exists("/etc/a"));

    // The daemon takes the drain over, clock and all, and an outage only delays it.
    apply.signal("KILL");
    let since = status["reasons"][0].as_str().unwrap().to_owned();
    node.sh("systemctl restart mcfgd");
    lab.without_api(|| node.wait_for_status("Working", "cannot"));
    node.drop_manifest(
        "drain",
        &drain_settings(json!({ "doNotDisruptToleration": "1d" })),
    );
    wait_for("the mark's end to be told", || {
        blocker(&node.status(), "marked")["until"].is_string()
    });
    node.drop_manifest(
        "drain",
        &drain_settings(json!({ "doNotDisruptToleration": "1s" })),
    );
    wait_for("the marked pod to go", || pods(&lab) == "agent guarded");
    assert!(
        node.wait_for_status("Working", "keep-one")["reason"]
            .as_str()
            .unwrap()
            .contains(&since)
    );

    node.drop_manifest("drain", &drain_settings(json!({ "forceAfter": "1s" })));
    node.wait_for_status("Done", "");
    assert_eq!(
        (
            pods(&lab).as_str(),
            node.read("/etc/a").as_str(),
            is_cordoned(&lab)
        ),
        ("agent", "1", false)
    );
    let overrides: String = node
        .history()
        .iter()
        .filter(|entry| entry["kind"] == "override")
        .map(Value::to_string)
        .collect();
    let events = lab
        .kubectl("get events -A -o jsonpath='{.items[?(@.source.component==\"mcfgd\")].message}'");
    for pod in ["default/marked", "default/guarded"] {
        assert!(
            overrides.contains(pod) && events.contains(pod),
            "{pod}: {overrides} {events}"
        );
    }

    // A drain whose reason goes away is called off.
    node.sh("rm /etc/mcfgd/manifests/drain.yaml");
    lab.pod(1, "bare", &[]);
    let apply = node.feed(
        "mcfgd apply -f -",
        &(files("b", &[("/etc/b", "1")]) + &policy("b", "/etc/b", &["Drain"])),
    );
    node.wait_for_status("Working", "default/bare");
    node.mcfgd("delete b").exits(0);
    apply.wait().exits(1).says("called off");
    assert!(!is_cordoned(&lab) && !node.exists("/etc/b"));

    lab.kubectl("delete pod bare");
    lab.kubectl("cordon node1");
    node.apply(&(files("b", &[("/etc/b", "1")]) + &policy("b", "/etc/b", &["Drain"])))
        .exits(0);
    assert!(is_cordoned(&lab) && node.exists("/etc/b"));

    // The clocks do not run before the cordon.
    lab.kubectl("uncordon node1");
    owned_pod(&lab, "plain", "ReplicaSet", &[]);
    owned_pod(&lab, "guarded", "ReplicaSet", &["--labels", "app=guarded"]);
    let change = files("b", &[("/etc/b", "2")]) + &drain_settings(json!({ "forceAfter": "1h" }));
    let (apply, back) = lab.without_api(|| {
        let apply = node.feed("mcfgd apply -f -", &change);
        node.wait_for_status("Working", "cannot");
        (apply, Timestamp::now())
    });
    let mut until = None;
    wait_for("only the budget to hold the drain", || {
        let status = node.status();
        until = blocker(&status, "guarded")["until"]
            .as_str()
            .map(|until| until.parse::<Timestamp>().unwrap());
        until.is_some() && blocker(&status, "plain").is_null()
    });
    assert!(
        until.unwrap() >= back + SignedDuration::from_hours(1),
        "{until:?} {back}"
    );

    // A pod that comes in spite of the cordon would come again after each eviction.
    owned_pod(&lab, "pinned", "ReplicaSet", &[]);
    lab.kubectl("delete pdb keep-one");
    apply.wait().exits(0);
    assert_eq!(
        (pods(&lab).as_str(), node.read("/etc/b").as_str()),
        ("agent pinned", "2")
    );
    assert!(
        lab.kubectl("get events --field-selector reason=DrainLeftPods")
            .contains("default/pinned")
    );
}

/// Makes a claim that is bound to the CSI volume `name`. Returns the volume as a Node's status lists it.
fn bound_claim(lab: &Lab, name: &str) -> Value {
    let size = json!({ "storage": "1Gi" });
    let modes = json!(["ReadWriteOnce"]);
    let volume = json!({
        "capacity": size, "accessModes": modes, "claimRef": { "namespace": "default", "name": name },
        "csi": { "driver": "disk.example.com", "volumeHandle": name },
    });
    let claim =
        json!({ "resources": { "requests": size }, "accessModes": modes, "volumeName": name });
    for (kind, spec) in [
        ("PersistentVolume", volume),
        ("PersistentVolumeClaim", claim),
    ] {
        let object =
            json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": name }, "spec": spec });
        lab.try_kubectl("create -f -", &object.to_string()).exits(0);
    }
    json!({ "name": format!("kubernetes.io/csi/disk.example.com^{name}"), "devicePath": "" })
}

#[test]
#[ignore = "needs the lab"]
fn critical_pods_go_last_and_a_reboot_waits_for_volumes_but_not_for_a_stuck_pod() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.install_daemon();
    let create = |name: &str, kind: &str, changes: Value| {
        let owner = json!({ "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true });
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": { "name": name, "ownerReferences": [owner] },
            "spec": { "nodeName": "node1", "hostNetwork": true, "containers": [{ "name": "a", "image": "absent", "imagePullPolicy": "Never" }] },
        });
        json_patch::merge(&mut pod, &changes);
        lab.try_kubectl("create -f -", &pod.to_string()).exits(0);
    };
    // With no driver, the test does the attach controller's part.
    let attach = |volumes: &[&Value]| {
        let patch = json!({ "status": { "volumesAttached": volumes } });
        lab.kubectl(&format!(
            "patch node node1 --subresource status --type merge -p '{patch}'"
        ));
    };
    let (kept, moving) = (bound_claim(&lab, "kept"), bound_claim(&lab, "moving"));
    attach(&[&kept, &moving]);
    let claim = json!({ "name": "a", "persistentVolumeClaim": { "claimName": "kept" } });
    create(
        "agent",
        "DaemonSet",
        json!({ "spec": { "volumes": [claim] } }),
    );
    create(
        "dns",
        "ReplicaSet",
        json!({ "spec": { "priorityClassName": "system-cluster-critical" } }),
    );
    // The kubelet is stopped below, so that the test decides when each pod ends. This one never does.
    owned_pod(&lab, "stuck", "ReplicaSet", &[]);
    owned_pod(&lab, "guarded", "ReplicaSet", &["--labels", "app=guarded"]);
    lab.kubectl(r#"patch pod stuck -p '{"metadata": {"finalizers": ["example.com/never"]}}'"#);
    lab.kubectl("create pdb keep-one --selector app=guarded --min-available 1");
    node.sh("systemctl stop kubelet");
    lab.kubectl("delete pod stuck --grace-period 1 --wait=false");

    let boot = node.boot_id();
    let apply = node.feed(
        "mcfgd apply -f -",
        &(files("a", &[("/etc/a", "1")]) + &policy("a", "/etc/a", &["Reboot"])),
    );
    let status = node.wait_for_status("Working", "keep-one");
    assert!(
        blocker(&status, "dns")["reason"]
            .to_string()
            .contains("critical"),
        "{status}"
    );
    lab.kubectl("delete pod guarded --force");
    wait_for("the critical pod to be evicted", || {
        blocker(&node.status(), "dns")["reason"] == "it is terminating"
    });
    assert_eq!(pods(&lab), "agent dns stuck");
    lab.kubectl("delete pod dns --force");

    let status = node.wait_for_status("Working", "to detach").to_string();
    assert!(
        status.contains("^moving") && !status.contains("^kept"),
        "{status}"
    );
    assert!(!node.exists("/etc/a"));
    attach(&[&kept]);
    node.wait_for_boot(&boot);
    drop(apply);
    node.wait_for_status("Done", "");
    let events = lab.kubectl("get events --field-selector reason=DrainLeftPods");
    assert!(events.contains("deadline: default/stuck"), "{events}");
}

#[test]
#[ignore = "needs the lab"]
fn a_reboot_happens_once_and_once_more_to_undo_a_bad_change() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 2s\nunattendedDisruption: true\n",
    );
    // Each boot adds an x.
    node.write("/etc/tmpfiles.d/count.conf", "w+ /var/boots - - - - x\n");
    node.write("/var/boots", "");
    node.install_daemon();
    node.enable_snippets();
    owned_pod(&lab, "plain", "ReplicaSet", &[]);

    let (boot, reboot) = (
        node.boot_id(),
        policy("reboot", &format!("{SNIPPETS}/a.conf"), &["Reboot"]),
    );
    node.drop_manifest("a", &(snippet("a", "maxPods: 150") + &reboot));
    node.wait_for_boot(&boot);
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
    assert_eq!(
        (
            node.read("/var/boots").as_str(),
            is_cordoned(&lab),
            pods(&lab).as_str()
        ),
        ("x", false, "")
    );
    assert_eq!(node.configz()["maxPods"], 150);

    node.drop_manifest("a", &(snippet("a", FATAL) + &reboot));
    node.wait_for_status("Degraded", "was rolled back");
    wait_for("the uncordon", || !is_cordoned(&lab));
    assert_eq!(
        (node.read("/var/boots").as_str(), &node.configz()["maxPods"]),
        ("xxx", &150.into())
    );
    assert!(
        node.kubelet_is_healthy()
            && node.history().last().unwrap()["log"]
                .to_string()
                .contains("missing.sock")
    );
}

#[test]
#[ignore = "needs the lab"]
fn manager_policies_change_with_no_manual_step() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.enable_snippets();
    let policy_in = |file: &str| {
        serde_json::from_str::<Value>(&node.read(&format!("/var/lib/kubelet/{file}"))).unwrap()["policyName"].take()
    };
    let cpu = "cpuManagerPolicy: static\nsystemReserved: {cpu: 500m}";
    node.apply(&snippet("cpu", cpu))
        .exits(1)
        .says("no policy allows a drain")
        .says("- type: Drain");

    owned_pod(&lab, "plain", "ReplicaSet", &[]);
    let drains = |name: &str| {
        policy(
            name,
            &format!("{SNIPPETS}/{name}.conf"),
            &["Drain", "Restart kubelet.service"],
        )
    };
    node.apply(&(snippet("cpu", &format!("{cpu}\n{FATAL}")) + &drains("cpu")))
        .exits(3);
    assert_eq!(
        (policy_in("cpu_manager_state"), pods(&lab).as_str()),
        ("none".into(), "")
    );
    node.apply(&(snippet("cpu", cpu) + &drains("cpu")))
        .exits(0)
        .says("cpu_manager_state is removed");
    assert_eq!(policy_in("cpu_manager_state"), "static");
    node.mcfgd("delete cpu").exits(0);
    assert_eq!(policy_in("cpu_manager_state"), "none");

    let memory = "memoryManagerPolicy: Static\nsystemReserved: {memory: 1Gi}\nreservedMemory: [{numaNode: 0, limits: {memory: 1124Mi}}]";
    node.apply(&(snippet("memory", memory) + &drains("memory")))
        .exits(0);
    assert_eq!(
        (policy_in("memory_manager_state"), is_cordoned(&lab)),
        ("Static".into(), false)
    );
}

const BALANCER: &str = "/etc/kubernetes/manifests/balancer.yaml";

/// Writes the manifest as the platform would.
fn generate_balancer(node: &Node, generation: u32) -> String {
    let container =
        json!({ "name": "main", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never" });
    let metadata = json!({ "name": "balancer", "namespace": "kube-system", "labels": { "generation": generation.to_string() } });
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": { "hostNetwork": true, "containers": [container] } });
    node.write(BALANCER, &pod.to_string());
    pod.to_string()
}

fn patch(kind: &str, content: Value) -> String {
    let patch = json!({ "target": { "name": "balancer" }, "patch": { "type": kind, "content": content.to_string() } });
    object(
        "MachineConfig",
        "balancer",
        json!({ "staticPodPatches": [patch] }),
    )
}

#[test]
#[ignore = "needs the lab"]
fn a_patched_static_pod_outlives_ordinary_pods_in_a_shutdown() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.offline("mkdir -p /var/log/journal; echo KUBELET_EXTRA_ARGS=-v=2 >/etc/default/kubelet");
    node.start();
    node.install_daemon();
    node.enable_snippets();
    let mirror = |path: &str| {
        lab.try_kubectl(
            &format!("-n kube-system get pod balancer-node1 -o jsonpath='{path}'"),
            "",
        )
        .stdout
    };
    let is_ready = || mirror("{.status.conditions[?(@.type==\"Ready\")].status}") == "True";

    generate_balancer(&node, 1);
    let shutdown = snippet(
        "shutdown",
        "shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 15s",
    );
    node.apply(&shutdown)
        .exits(0)
        .says("balancer is killed in the first phase")
        .says("terminationGracePeriodSeconds of 30");
    wait_for("the static pod", is_ready);
    let critical = patch(
        "MergePatch",
        json!({ "spec": { "priorityClassName": "system-node-critical", "terminationGracePeriodSeconds": 11 } }),
    );
    node.apply(&critical)
        .exits(0)
        .says("`priority: 2000001000` added");
    assert!(is_ready() && mirror("{.spec.terminationGracePeriodSeconds}") == "11");
    assert_eq!(node.status()["diagnostics"], json!([]));

    node.sh(&format!("rm {BALANCER}"));
    wait_for("the missing target to be reported", || {
        node.status()["diagnostics"]
            .to_string()
            .contains("staticPodURL")
    });
    generate_balancer(&node, 2);
    wait_for("the patch", || node.read(BALANCER).contains("2000001000"));
    node.wait_for_status("Done", "");
    let latest = generate_balancer(&node, 3);
    wait_for("the patch again", || {
        mirror("{.metadata.labels.generation} {.spec.priority}") == "3 2000001000" && is_ready()
    });
    node.wait_for_status("Done", "");

    lab.pod(1, "ordinary", &[]);
    let boot = node.boot_id();
    node.sh("busctl call org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager Reboot b false");
    node.wait_for_boot(&boot);
    let log = node.sh("journalctl -b -1 -u kubelet -o cat | grep 'Shutdown manager'");
    let at = |words: &str| {
        log.find(words)
            .unwrap_or_else(|| panic!("no {words:?} in:\n{log}"))
    };
    assert!(
        at("finished killing pod\" pod=\"default/ordinary\"")
            < at("pod=\"kube-system/balancer-node1\" gracePeriod=11")
    );

    wait_for("the static pod", is_ready);
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 2s\nstartTimeout: 40s\n",
    );
    let broken = patch(
        "JSON",
        json!([{ "op": "replace", "path": "/spec/containers/0/image", "value": "lab.invalid/none:1" }]),
    );
    node.apply(&broken)
        .exits(3)
        .says("balancer did not come back Ready");
    node.write("/etc/mcfgd/config.yaml", "settleTime: 2s\n");
    node.mcfgd("delete balancer").exits(0);
    assert_eq!(node.read(BALANCER), latest);
}

#[test]
#[ignore = "needs the lab"]
fn a_rollback_keeps_a_manifest_that_the_platform_rewrote_meanwhile() {
    let node = Lab::new().boot(1);
    node.add_app("");
    generate_balancer(&node, 1);
    // The app's restart stands in for the platform, and then fails.
    let regenerates = format!(
        "[ -e /run/done ] || sed -i.old 's/\"1\"/\"2\"/' {BALANCER}; touch /run/done; exit 1\n"
    );
    let app = files("app", &[("/etc/app/start", &regenerates)])
        + &policy("app", "/etc/app", &["Restart app.service"]);
    node.apply(&(app + &patch("MergePatch", json!({ "spec": { "priority": 5 } }))))
        .exits(3);
    assert!(node.read(BALANCER).contains("\"2\""));
}
