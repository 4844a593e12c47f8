//! Changes that would cost pods which no rollback brings back. They are refused, or they wait.

use serde_json::{Value, json};

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{files, object, policy, snippet},
};

const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/50-test.conf";
const STATIC_POD: &str = "/etc/kubernetes/manifests/big.yaml";
const RESTART_RUNTIME: &str = "Restart containerd.service";
const PINNING: &str = "memoryManagerPolicy: Static
evictionHard: {memory.available: 100Mi}
reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
allowedUnsafeSysctls: [kernel.msgmax]";

#[test]
#[ignore = "needs the lab"]
fn no_change_costs_a_pod_that_could_be_foreseen() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.offline(&format!("echo '{PINNING}' >>/var/lib/kubelet/config.yaml"));
    node.start();
    node.enable_snippets();
    lab.kubectl("label node node1 disk=ssd");
    let half = format!("{}m", allocatable(&lab, "cpu") * 500);
    let web = container("web", json!({"requests": {"cpu": half}}));
    let sysctls = json!([{"name": "kernel.msgmax", "value": "8192"}]);
    let spec = json!({"containers": [web], "nodeSelector": {"disk": "ssd"}, "securityContext": {"sysctls": sysctls}});
    start_pod(&lab, "web", spec);
    let before = containers(&lab, &node);

    for case in [
        the_runtime_keeps_its_containers,
        a_static_pod_preempts_none,
        a_sysctl_in_use_stays_allowed,
        pinned_memory_holds_a_restart_up,
        a_removed_label_holds_a_restart_up,
        less_room_waits_for_the_api_server,
    ] {
        case(&lab, &node);
        assert_eq!(containers(&lab, &node), before);
    }

    node.apply(&(kill_mode() + &policy("mixed", DROP_IN, &["Drain", RESTART_RUNTIME])))
        .exits(0)
        .says("drain the node before each restart");
    assert_eq!(lab.kubectl("get pods -o name"), "");
}

fn container(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": "lab.invalid/idle:1", "imagePullPolicy": "Never", "resources": resources})
}

/// Its containers are never started again, so that a loss shows.
fn start_pod(lab: &Lab, name: &str, spec: Value) {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});
    pod["spec"]["nodeName"] = "node1".into();
    pod["spec"]["hostNetwork"] = true.into();
    pod["spec"]["restartPolicy"] = "Never".into();
    lab.try_kubectl("create -f -", &pod.to_string()).success();
    lab.kubectl(&format!(
        "wait --for=condition=Ready --timeout=3m pod/{name}"
    ));
}

/// In CPUs or KiB.
fn allocatable(lab: &Lab, resource: &str) -> u64 {
    let text = lab.kubectl(&format!(
        "get node node1 -o jsonpath={{.status.allocatable.{resource}}}"
    ));
    text.trim_end_matches("Ki").parse().unwrap()
}

/// The web pod as the API server has it, and its container's task with its process.
fn containers(lab: &Lab, node: &Node) -> (String, String) {
    let id = lab.kubectl("get pod web -o jsonpath={.status.containerStatuses[0].containerID}");
    let id = id.trim_start_matches("containerd://");
    let task = node.sh(&format!(
        "ctr -n k8s.io tasks list | grep '{id}.*RUNNING' | xargs"
    ));
    (lab.kubectl("get pod web -o jsonpath={.status.phase}"), task)
}

fn kill_mode() -> String {
    let dropins = json!([{"name": "50-test.conf", "contents": "[Service]\nKillMode=mixed\n"}]);
    let units = json!([{"name": "containerd.service", "dropins": dropins}]);
    let config = json!({"ignition": {"version": "3.4.0"}, "systemd": {"units": units}});
    object("MachineConfig", "mixed", json!({ "config": config }))
}

fn the_runtime_keeps_its_containers(_: &Lab, node: &Node) {
    let kills =
        "KillMode=mixed, so a restart of containerd.service would kill 1 running pod: default/web";
    let restart = policy("mixed", DROP_IN, &[RESTART_RUNTIME]);
    node.apply(&(kill_mode() + &restart)).exits(1).says(kills);
    node.apply(&kill_mode()).exits(1).says(kills);

    let path = "/etc/containerd/config.toml";
    let config = |top: &str| {
        files("runtime", &[(path, &format!("{top}\n{}", node.read(path)))])
            + &policy("runtime", path, &[RESTART_RUNTIME])
    };
    for moved in ["root = '/var/lib/other'", "state = '/run/other'"] {
        node.apply(&config(moved))
            .exits(1)
            .says("would lose track of 1 running pod: default/web")
            .says("type: Reboot");
    }
    let flags = [(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--root-dir=/var/lib/other\n",
    )];
    node.apply(&files("flags", &flags))
        .exits(1)
        .says("the kubelet's root directory moves");

    // A hand has laid this one, and a harmless change would set it off.
    let harmless = config("state = '/var/run/containerd'");
    node.write(DROP_IN, "[Service]\nKillMode=mixed\n");
    node.apply(&harmless).exits(1).says(kills);
    node.sh(&format!("rm {DROP_IN}; systemctl daemon-reload"));
    node.apply(&harmless).exits(0);
}

fn static_pod(cpu: &str) -> String {
    let spec = json!({"hostNetwork": true, "containers": [container("big", json!({"limits": {"cpu": cpu}}))]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": spec});
    files("big", &[(STATIC_POD, &pod.to_string())])
}

fn a_static_pod_preempts_none(lab: &Lab, node: &Node) {
    let share = |permille| static_pod(&format!("{}m", allocatable(lab, "cpu") * permille));
    let preempts = "the kubelet would preempt the running pod default/web";
    node.apply(&share(600)).exits(1).says(preempts);
    node.apply(&share(400)).exits(0);
    lab.kubectl("wait --for=create --timeout=3m pod/big-node1");
    // The old pod's share is free for the new one.
    node.feed("mcfgd plan -f - -o json", &share(500))
        .wait()
        .says(r#""update""#);
    node.apply(&share(600)).exits(1).says(preempts);
    node.mcfgd("delete big").exits(0);
    lab.kubectl("wait --for=delete --timeout=3m pod/big-node1");
}

fn a_sysctl_in_use_stays_allowed(_: &Lab, node: &Node) {
    node.apply(&snippet("sysctls", "allowedUnsafeSysctls: []"))
        .exits(1)
        .says("would reject 1 running pod: default/web (kernel.msgmax)");
}

fn pinned_memory_holds_a_restart_up(lab: &Lab, node: &Node) {
    let memory = format!("{}Ki", allocatable(lab, "memory") / 10 * 6);
    let limits = json!({"limits": {"cpu": "10m", "memory": memory}});
    let mut init = container("init", limits.clone());
    init["command"] = json!(["/bin/busybox", "true"]);
    let spec = json!({"initContainers": [init], "containers": [container("main", limits)]});
    start_pod(lab, "pinned", spec);
    node.apply(&snippet("any", "kubeAPIQPS: 60"))
        .exits(1)
        .says("would then reject 1 running pod: default/pinned (too little memory is free");

    // The forecast is true.
    node.sh("systemctl restart kubelet");
    lab.kubectl(
        "wait --for=jsonpath={.status.reason}=UnexpectedAdmissionError --timeout=3m pod/pinned",
    );
    lab.kubectl("delete pod pinned");
}

fn a_removed_label_holds_a_restart_up(lab: &Lab, node: &Node) {
    let rejects = "default/web (it selects the label disk=ssd, which the Node lacks)";
    let invocation = node.invocation("kubelet");
    lab.kubectl("label node node1 disk-");
    let change = snippet("any", "kubeAPIQPS: 60");
    node.apply(&change)
        .exits(1)
        .says(rejects)
        .says("put a Drain");
    node.feed("mcfgd plan -f -", &change)
        .wait()
        .exits(1)
        .says(rejects);

    // systemd passes a restart of the runtime on.
    let requires = "/etc/systemd/system/kubelet.service.d/requires.conf";
    node.write(requires, "[Unit]\nRequires=containerd.service\n");
    node.sh("systemctl daemon-reload");
    node.apply(&(files("a", &[("/etc/a", "a")]) + &policy("a", "/etc/a", &[RESTART_RUNTIME])))
        .exits(1)
        .says(rejects);
    node.sh(&format!("rm {requires}; systemctl daemon-reload"));

    node.install_daemon();
    node.drop_manifest("any", &change);
    wait_until_it_waits(node, rejects);
    assert_eq!(node.invocation("kubelet"), invocation);
    lab.kubectl("label node node1 disk=ssd");
    node.wait_for_status("Done", "");
    assert_eq!(node.configz()["kubeAPIQPS"], 60);
}

fn less_room_waits_for_the_api_server(lab: &Lab, node: &Node) {
    let unknown = "less room, and which pods run here is not known";
    node.apply(&snippet("more", "maxPods: 120")).exits(0);
    let invocation = node.invocation("kubelet");
    lab.without_api(|| {
        node.apply(&snippet("more", "maxPods: 50"))
            .exits(1)
            .says(unknown);
        node.apply(&static_pod("100m")).exits(1).says(unknown);
        node.drop_manifest("room", &snippet("room", "kubeReserved: {cpu: 100m}"));
        wait_until_it_waits(node, unknown);
        assert_eq!(node.invocation("kubelet"), invocation);
    });
    node.wait_for_status("Done", "");
    assert_eq!(node.configz()["kubeReserved"]["cpu"], "100m");

    // The way back is open, although it leaves less room too.
    node.sh("systemctl stop mcfgd");
    node.apply(&snippet("more", "maxPods: 130")).exits(0);
    lab.without_api(|| node.mcfgd("rollback").exits(0).says(unknown));
    assert_eq!(node.configz()["maxPods"], 120);
    node.mcfgd("resume").exits(0);
}

/// Until the daemon itself says so.
fn wait_until_it_waits(node: &Node, words: &str) {
    wait_for("the daemon to wait", || {
        let text = node.unit_property("mcfgd.service", "StatusText");
        text.starts_with("Working") && text.contains("waiting, because")
    });
    node.wait_for_status("Working", words);
}
