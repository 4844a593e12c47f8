//! The Helm chart. Only helm and kubectl change anything here; a node's shell is for looking.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, GROUP, WORKER, config, file, foreign_crd, object},
    gate::pod,
    harness::{BINARY, Containerd, Kubeadm, Node, Process, source, wait_for},
};

const INSTALLED: &str = "/opt/mcfgd/bin/mcfgd";
const UPGRADE: &str = "upgrade mcfgd packaging/chart -n mcfgd --reset-then-reuse-values --wait";
const PULL_SECRET: &str = "/var/lib/kubelet/config.json";
const PLACE: &str = "/etc/place";
const SETTINGS: &str = "/etc/mcfgd/config.yaml";

/// The arguments of the page's first helm command that has `words`, for the image with the tag 1.
fn documented(page: &str, words: &str) -> String {
    let text = fs::read_to_string(source(page))
        .unwrap()
        .replace("\\\n", "");
    let mut commands = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("helm "));
    let command = commands.find(|command| command.contains(words)).unwrap();
    let version = format!("image.tag={}", env!("CARGO_PKG_VERSION"));
    command
        .replace("registry.example.com", "registry.lab.invalid")
        .replace(&version, "image.tag=1")
}

fn api(kubeadm: &Kubeadm) -> Cluster {
    let lab = kubeadm.control_plane.lab().clone();
    Cluster { lab }
}

#[track_caller]
fn wait_for_room(cluster: &Cluster, pods: &str) {
    wait_for(&format!("node2 to take {pods} pods"), || {
        cluster.get("node/node2")["status"]["capacity"]["pods"] == pods
    });
}

#[track_caller]
fn wait_until_done(cluster: &Cluster, pool: &str) {
    cluster.wait_for_condition(&format!("mcp/{pool}"), "Updated", "True", "on 1 of 1");
}

#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster, node: &Node, name: &str) {
    let places = "/opt /etc /var/lib /run /etc/systemd/system /etc/systemd/system/*.wants";
    assert_eq!(
        node.sh(&format!("find {places} -maxdepth 1 -name '*mcfgd*'")),
        ""
    );
    assert_eq!(
        node.unit_property("mcfgd.service", "LoadState"),
        "not-found"
    );
    let annotations = &cluster.get(&format!("node/{name}"))["metadata"]["annotations"];
    assert!(!annotations.to_string().contains(GROUP), "{annotations}");
}

#[test]
#[ignore = "needs the lab"]
fn helm_sets_a_cluster_up_and_takes_everything_back() {
    let kubeadm = Kubeadm::init_bare(Containerd::V1);
    let cluster = api(&kubeadm);
    kubeadm.push(Path::new(BINARY), "1");
    let install = documented("README.md", "install");

    kubeadm.try_kubectl("create -f -", &foreign_crd()).success();
    let refusal = kubeadm.helm(&format!("{install} --take-ownership"));
    refusal.exits(1).says("belongs to another operator");
    kubeadm.try_kubectl("delete -f -", &foreign_crd()).success();

    kubeadm.helm(&install).success();
    wait_until_done(&cluster, "master");

    // This node joins later, gets no label, and has a read-only /usr.
    kubeadm.kubectl(&format!(
        "apply -f '{}'",
        source("examples/kubelet").display()
    ));
    let worker = kubeadm.join_bare(2, Containerd::V2, |node| {
        // kube-proxy mounts it.
        fs::create_dir_all(node.path("/usr/lib/modules")).unwrap();
        node.protect_usr();
    });
    wait_for_room(&cluster, "200");
    wait_until_done(&cluster, "worker");
    assert!(worker.try_sh("touch /usr/a").stderr.contains("Read-only"));
    assert_eq!(
        worker.unit_property("mcfgd-boot.service", "UnitFileState"),
        "enabled"
    );
    a_pull_secret_and_a_template_arrive(&kubeadm, &cluster, &worker);

    kubeadm
        .helm(&documented("docs/chart.md", "uninstall=true"))
        .success();
    kubeadm
        .helm(&documented("docs/chart.md", "uninstall mcfgd"))
        .success();
    wait_for_room(&cluster, "110");
    for path in ["/etc/kubernetes/kubelet.conf.d", PULL_SECRET, PLACE] {
        assert!(!worker.exists(path), "{path}");
    }
    assert_nothing_is_left(&cluster, &worker, "node2");
    assert_nothing_is_left(&cluster, &kubeadm.control_plane, "node1");
    assert!(cluster.get("mc/50-worker-kubelet-max-pods").is_object());
}

/// Starts a pod on node2 from the private registry, and waits until its container's state has `words`.
#[track_caller]
fn pull(kubeadm: &Kubeadm, name: &str, secrets: &[Value], words: &str) {
    let image = "private.lab.invalid/private/idle:1";
    let container = json!({"name": "main", "image": image, "imagePullPolicy": "Always"});
    let spec = json!({"containers": [container], "imagePullSecrets": secrets});
    let pod = pod(2, name, &json!({"spec": spec}));
    kubeadm.try_kubectl("create -f -", &pod).success();
    let state = format!("get pod {name} -o jsonpath={{.status.containerStatuses[0].state}}");
    wait_for(&format!("{name} to say {words:?}"), || {
        kubeadm.kubectl(&state).contains(words)
    });
}

fn put_pull_secret(kubeadm: &Kubeadm, namespace: &str, password: &str) {
    kubeadm.kubectl(&format!(
        "create secret docker-registry pull-secret -n {namespace} --docker-server private.lab.invalid \
         --docker-username lab --docker-password {password} --dry-run=client -o yaml | kubectl apply -f -"
    ));
}

fn apply_the_recipe(kubeadm: &Kubeadm) {
    let recipe = source("examples/pull-secret.yaml");
    kubeadm.kubectl(&format!("apply -f '{}'", recipe.display()));
}

fn a_pull_secret_and_a_template_arrive(kubeadm: &Kubeadm, cluster: &Cluster, worker: &Node) {
    let roll_out = |password: &str| {
        let before = cluster.target_after("");
        put_pull_secret(kubeadm, "mcfgd", password);
        cluster.converges_after(&before, 1);
    };
    pull(kubeadm, "with-none", &[], "authorization failed");

    // Until the Secret exists, neither object reaches the node.
    apply_the_recipe(kubeadm);
    let template = r#"{{ node.name }} {{ node.ip }} {{ node.labels["kubernetes.io/os"] }}"#;
    let place = json!({"path": PLACE, "contents": {"template": template}});
    cluster.apply(&[config("place", "worker", &[place])]);
    roll_out("secret");
    assert_eq!(worker.read(PLACE), "node2 192.0.2.2 linux");
    pull(kubeadm, "with-the-first", &[], "running");

    kubeadm.set_password("rotated");
    pull(kubeadm, "with-a-stale-one", &[], "401 Unauthorized");
    roll_out("rotated");
    pull(kubeadm, "with-the-second", &[], "running");
}

fn a_pull_secret_may_go_once_the_pods_have_their_own(kubeadm: &Kubeadm, cluster: &Cluster) {
    let without = cluster.target_after("");
    put_pull_secret(kubeadm, "mcfgd", "secret");
    put_pull_secret(kubeadm, "default", "secret");
    apply_the_recipe(kubeadm);
    cluster.converges_after(&without, 1);
    pull(kubeadm, "relies-on-the-node", &[], "running");
    pull(
        kubeadm,
        "has-its-own",
        &[json!({"name": "pull-secret"})],
        "running",
    );

    kubeadm.kubectl("delete mc 50-pull-secret");
    cluster.wait_for_condition(
        "mcp/worker",
        "Stalled",
        "True",
        "a pull from private.lab.invalid fails",
    );
    kubeadm.kubectl("delete pod relies-on-the-node");
    cluster.mcfgd("cluster retry worker").exits(0);
    wait_until_done(cluster, "worker");
}

/// Pushes another version: the binary under test, with one text in it replaced by another of the same length.
fn push_edited(kubeadm: &Kubeadm, tag: &str, old: &str, new: &str) {
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("mcfgd");
    fs::copy(BINARY, &binary).unwrap();
    let mut sed = Command::new("sed");
    sed.env("LC_ALL", "C")
        .arg("-i")
        .arg(format!("s|{old}|{new}|"));
    sed.arg(&binary);
    Process::start(sed, "").wait().success();
    kubeadm.push(&binary, tag);
}

fn checksum(node: &Node) -> String {
    node.sh(&format!("cksum {INSTALLED}"))
}

/// Each pod of the DaemonSet as `NODE IMAGE READY`.
fn node_pods(kubeadm: &Kubeadm) -> String {
    let columns =
        "A:.spec.nodeName,B:.spec.containers[0].image,C:.status.containerStatuses[0].ready";
    kubeadm.kubectl(&format!(
        "get pods -n mcfgd -l app.kubernetes.io/name=mcfgd-node --no-headers -o 'custom-columns={columns}' | tr -s ' '"
    ))
}

#[test]
#[ignore = "needs the lab"]
fn an_upgrade_goes_node_by_node_and_adopts_what_is_there() {
    let kubeadm = Kubeadm::init_bare(Containerd::V1);
    let cluster = api(&kubeadm);
    let worker = kubeadm.join_bare(2, Containerd::V1, |_| ());
    let nodes = [&kubeadm.control_plane, &worker];
    kubeadm.push(Path::new(BINARY), "1");

    the_first_releases_objects_are_adopted(&kubeadm, &cluster);
    a_new_control_plane_node_does_not_pass_for_a_worker(&kubeadm, &cluster);
    settings_reach_the_pool_and_spare_their_own_gate(&cluster, &worker);
    a_pull_secret_may_go_once_the_pods_have_their_own(&kubeadm, &cluster);
    assert!(!worker.exists(PULL_SECRET));

    let untouched = || {
        let kubelets = nodes.map(|node| node.invocation("kubelet.service"));
        let assigned = ["node1", "node2"].map(|node| cluster.annotation(node, "assignedAt"));
        (kubelets, assigned, kubeadm.kubectl("get mc -o name"))
    };
    let before = untouched();
    a_version_that_does_not_start_stops_at_one_node(&kubeadm, nodes);
    a_good_version_reaches_every_node(&kubeadm, nodes);
    assert_eq!(untouched(), before);

    // A pod is Ready only while its daemon works.
    worker.sh("systemctl stop mcfgd");
    wait_for("the pod to be unready", || {
        node_pods(&kubeadm).contains("false")
    });
    worker.sh("systemctl start mcfgd");
    wait_for("the pod to be Ready", || {
        !node_pods(&kubeadm).contains("false")
    });

    kubeadm.helm("uninstall mcfgd -n mcfgd --wait").success();
    assert!(cluster.get("mc/plain").is_object() && worker.exists("/etc/plain"));
    assert_eq!(
        worker.unit_property("mcfgd.service", "ActiveState"),
        "active"
    );
    a_package_is_kept(&kubeadm, &cluster, &worker);
}

fn the_first_releases_objects_are_adopted(kubeadm: &Kubeadm, cluster: &Cluster) {
    let first_release = source("tests/lab/cluster/first-release/crds.json");
    let first_release = fs::read_to_string(first_release).unwrap();
    kubeadm.try_kubectl("apply -f -", &first_release).success();
    kubeadm.kubectl("wait --for condition=Established crd --all");
    let selector = json!({"matchExpressions": [{"key": WORKER, "operator": "Exists"}]});
    let role = json!({"matchLabels": {format!("{GROUP}/role"): "worker"}});
    let spec = json!({"nodeSelector": selector, "machineConfigSelector": role});
    cluster.apply(&[object("MachineConfigPool", "worker", spec)]);
    kubeadm.kubectl("label node node1 node-role.kubernetes.io/control-plane-");

    kubeadm
        .helm(&documented("docs/chart.md", "--take-ownership"))
        .success();
    let crd = cluster.get(&format!("crd/machineconfigurations.{GROUP}"));
    assert!(crd["spec"].to_string().contains("trialPod"));
    cluster.target_after("");
    let pool = cluster.get("mcp/worker");
    assert_eq!(pool["spec"]["nodeSelector"], selector);
    assert_eq!(pool["status"]["machineCount"], 0);

    let places = "get pods -n mcfgd -l app.kubernetes.io/name=mcfgd-controller --sort-by .spec.nodeName \
                  -o jsonpath={.items[*].spec.nodeName}";
    assert_eq!(kubeadm.kubectl(places), "node1 node2");
    let plain = kubeadm.hub(&format!(
        "'{BINARY}' cluster manifests | kubectl apply -f -"
    ));
    plain.wait().success();
    kubeadm.kubectl("auth can-i patch nodes --as system:serviceaccount:mcfgd:mcfgd-controller");
}

/// node1 has no role label, as at the start of `kubeadm join --control-plane`.
fn a_new_control_plane_node_does_not_pass_for_a_worker(kubeadm: &Kubeadm, cluster: &Cluster) {
    let node = &kubeadm.control_plane;
    cluster.apply(&[config("plain", "worker", &[file("/etc/plain", "")])]);
    kubeadm.kubectl("delete mcp worker");
    wait_for("node1 to hold back", || {
        node.sh("journalctl -u mcfgd")
            .contains("this new node runs an API server")
    });
    kubeadm.kubectl("label node node1 node-role.kubernetes.io/control-plane=");
    wait_until_done(cluster, "master");
    wait_until_done(cluster, "worker");
    assert!(!node.sh("journalctl -u mcfgd").contains("/etc/plain"));
}

fn settings_reach_the_pool_and_spare_their_own_gate(cluster: &Cluster, worker: &Node) {
    let trials =
        || worker.sh("journalctl -u containerd | grep -c 'RunPodSandbox.*mcfgd-trial' || true");
    let roll_out = |objects: &[Value]| {
        let before = cluster.target_after("");
        cluster.apply(objects);
        cluster.converges_after(&before, 1);
    };
    let spec = json!({"settings": {"trialPod": false, "metricsAddress": "127.0.0.1:9477"}});
    let mut settings = object("MachineConfiguration", "settings", spec);
    settings["metadata"]["labels"] = json!({format!("{GROUP}/role"): "worker"});

    let at_first = trials();
    roll_out(&[
        settings,
        config("plain", "worker", &[file("/etc/plain", "1")]),
    ]);
    let with_the_settings = trials();
    assert_ne!(with_the_settings, at_first);
    worker.sh("curl -sf --retry 20 --retry-connrefused 127.0.0.1:9477/metrics");
    roll_out(&[config("plain", "worker", &[file("/etc/plain", "2")])]);
    assert_eq!(trials(), with_the_settings);
    assert_eq!(worker.read(SETTINGS), "source: cluster\n");
}

fn a_version_that_does_not_start_stops_at_one_node(kubeadm: &Kubeadm, nodes: [&Node; 2]) {
    let before = nodes.map(checksum);
    push_edited(kubeadm, "2", "/usr/bin/mcfgd run", "/usr/bin/mcfgd rum");
    let mut helm = kubeadm.start_helm(&format!("{UPGRADE} --set image.tag=2"));
    wait_for("a node to go back", || {
        let events = kubeadm.kubectl("get events -n mcfgd");
        events.contains("the node has its previous one again")
    });
    let pods = node_pods(kubeadm);
    assert!(
        pods.contains(":2 false") && pods.contains(":1 true"),
        "{pods}"
    );
    assert_eq!(nodes.map(checksum), before);
    for node in nodes {
        assert_eq!(node.unit_property("mcfgd.service", "ActiveState"), "active");
    }
    assert!(helm.is_running());
    helm.signal("INT");
    helm.wait().exits(1);
}

fn a_good_version_reaches_every_node(kubeadm: &Kubeadm, nodes: [&Node; 2]) {
    let before = nodes.map(checksum);
    push_edited(kubeadm, "3", "Description=Host", "Description=Next");
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("chart").display().to_string();
    let edit = "s/How much the daemon logs/How much the next daemon logs/";
    let original = source("packaging/chart");
    let copy = format!(
        "cp -r '{}' {chart}; sed -i '{edit}' {chart}/objects.yaml",
        original.display()
    );
    kubeadm.hub(&copy).wait().success();

    let upgrade = UPGRADE.replace("packaging/chart", &chart);
    kubeadm
        .helm(&format!("{upgrade} --set image.tag=3"))
        .success();
    assert!(
        kubeadm
            .kubectl("get crd -o json")
            .contains("the next daemon logs")
    );
    for (node, before) in nodes.into_iter().zip(before) {
        assert_ne!(checksum(node), before);
        assert!(
            node.unit_property("mcfgd.service", "Description")
                .starts_with("Next")
        );
        assert_eq!(node.sh("ls /opt/mcfgd/bin"), "mcfgd\n");
    }
}

/// The worker gets the files of a package, and is taken out of cluster mode.
fn a_package_is_kept(kubeadm: &Kubeadm, cluster: &Cluster, worker: &Node) {
    worker.write("/usr/bin/mcfgd", "#!/bin/sh\necho mcfgd 0.1.0\n");
    worker.sh("chmod +x /usr/bin/mcfgd");
    worker.copy_in(source("systemd"), "/usr/lib/systemd/system");
    worker.write(SETTINGS, "# Ours\nsource: directory\n");
    let helm = kubeadm.start_helm(&documented("README.md", "install"));
    wait_for("the pod to refuse the old package", || {
        let pods = kubeadm.kubectl("get pods -n mcfgd -o json");
        pods.contains("too old for the chart")
    });
    assert_eq!(worker.read(SETTINGS), "# Ours\nsource: directory\n");
    worker.copy_in(BINARY, "/usr/bin/mcfgd");
    helm.wait().success();
    assert_eq!(worker.read(SETTINGS), "# Ours\nsource: cluster\n");
    let program = || worker.sh("readlink /proc/$(systemctl show --value -p MainPID mcfgd)/exe");
    assert_eq!(program(), "/usr/bin/mcfgd\n");
    assert!(!worker.exists(INSTALLED));
    wait_until_done(cluster, "worker");

    kubeadm
        .helm(&documented("docs/chart.md", "uninstall=true"))
        .success();
    assert!(!worker.exists("/etc/plain"));
    assert_eq!(worker.read(SETTINGS), "# Ours\n");
    assert_eq!(program(), "/usr/bin/mcfgd\n");
    assert_eq!(worker.status()["paused"], false);
    assert_nothing_is_left(cluster, &kubeadm.control_plane, "node1");
}
