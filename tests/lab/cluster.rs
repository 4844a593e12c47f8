//! Cluster mode on three real nodes, each on its kubelet's credentials, with the controller on its own.

mod canary;
mod controller;
mod pipeline;
mod played;
mod pools;
mod secrets;
mod upgrade;
mod week;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{BINARY, Lab, Node, Process, wait_for};

pub use self::controller::foreign_crd;

pub const GROUP: &str = "machineconfiguration.alauda.io";
pub const WORKER: &str = "node-role.kubernetes.io/worker";
const SNIPPETS: &str = "/etc/kubernetes/kubelet.conf.d";

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn file(path: &str, text: &str) -> Value {
    let escape = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_string()
        } else {
            format!("%{:02X}", u32::from(c))
        }
    };
    json!({"path": path, "contents": {"source": format!("data:,{}", String::from_iter(text.chars().map(escape)))}})
}

pub fn config(name: &str, role: &str, files: &[Value]) -> Value {
    let spec = json!({"config": {"ignition": {"version": "3.4.0"}, "storage": {"files": files}}});
    let mut config = object("MachineConfig", name, spec);
    config["metadata"]["labels"] = json!({format!("{GROUP}/role"): role});
    config
}

pub fn snippet(name: &str, setting: &str) -> Value {
    let text = format!(
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{setting}\n"
    );
    config(
        name,
        "worker",
        &[file(&format!("{SNIPPETS}/{name}.conf"), &text)],
    )
}

/// A lab with mcfgd's CRDs and roles.
pub struct Cluster {
    pub lab: Lab,
}

impl Cluster {
    pub fn new(lab: Lab) -> Self {
        lab.hub(&format!(
            "'{BINARY}' cluster manifests | kubectl apply -f -"
        ))
        .wait()
        .success();
        lab.kubectl("wait --for condition=Established crd --all");
        Self { lab }
    }

    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.lab
            .try_kubectl("apply -f -", &list.to_string())
            .success();
    }

    /// Null while there is no such object.
    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(
            &self
                .lab
                .try_kubectl(&format!("get {object} -o json"), "")
                .stdout,
        )
        .unwrap_or_default()
    }

    pub fn annotation(&self, node: &str, name: &str) -> Value {
        self.get(&format!("node/{node}"))["metadata"]["annotations"][format!("{GROUP}/{name}")]
            .take()
    }

    pub fn patch_pool(&self, spec: Value) {
        self.lab.kubectl(&format!(
            "patch mcp worker --type merge -p '{}'",
            json!({"spec": spec})
        ));
    }

    /// Waits for the worker pool to want another rendering than `old`.
    #[track_caller]
    pub fn target_after(&self, old: &str) -> String {
        self.target_of("worker", old)
    }

    #[track_caller]
    fn target_of(&self, pool: &str, old: &str) -> String {
        let mut name = String::new();
        wait_for(&format!("a new rendering of {pool}"), || {
            name = self.get(&format!("mcp/{pool}"))["status"]["desiredConfiguration"]["name"]
                .as_str()
                .unwrap_or(old)
                .to_owned();
            name != old
        });
        name
    }

    #[track_caller]
    pub fn wait_for_condition(&self, object: &str, name: &str, status: &str, words: &str) {
        let mut seen = Value::Null;
        wait_for(
            &format!("{object} to have {name}={status}: {words}"),
            || {
                let conditions = self.get(object)["status"]["conditions"].take();
                let found = conditions
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|condition| condition["type"] == name);
                if found.is_some_and(|found| *found != seen) {
                    seen = found.unwrap().clone();
                    eprintln!("{object}: {seen}");
                }
                seen["status"] == status && seen["message"].as_str().unwrap().contains(words)
            },
        );
    }

    /// Waits until `nodes` nodes have the rendering that follows `old`.
    #[track_caller]
    pub fn converges_after(&self, old: &str, nodes: usize) -> String {
        let name = self.target_after(old);
        self.wait_for_condition(
            "mcp/worker",
            "Updated",
            "True",
            &format!("{name} is on {nodes} of {nodes}"),
        );
        name
    }
}

/// Every change of every Node's annotations, in order.
struct Recording(Process);

impl Recording {
    fn start(cluster: &Cluster) -> Self {
        let watch = cluster
            .lab
            .hub(r#"exec kubectl get nodes -w -o jsonpath='{.metadata.name} {.metadata.annotations}{"\n"}'"#);
        wait_for("the watch to start", || watch.printed().contains("node3"));
        Self(watch)
    }

    /// The node, and its state, current and desired rendering.
    fn changes(&self) -> Vec<(String, [Value; 3])> {
        let parse = |line: &str| {
            let (node, annotations) = line.split_once(' ')?;
            let annotations: Value = serde_json::from_str(annotations).ok()?;
            let read = |name| annotations[format!("{GROUP}/{name}")].clone();
            Some((
                node.to_owned(),
                ["state", "currentConfig", "desiredConfig"].map(read),
            ))
        };
        self.0.printed().lines().filter_map(parse).collect()
    }

    fn most_at_work(&self) -> usize {
        let mut at_work = BTreeMap::new();
        let counts = self
            .changes()
            .into_iter()
            .map(|(node, [state, current, desired])| {
                at_work.insert(
                    node,
                    !desired.is_null() && (state != "Done" || current != desired),
                );
                at_work.values().filter(|busy| **busy).count()
            });
        counts.max().unwrap()
    }

    fn reached_by(&self, rendering: &str) -> BTreeSet<String> {
        self.changes()
            .into_iter()
            .filter(|(_, [.., desired])| desired == rendering)
            .map(|(node, _)| node)
            .collect()
    }
}

fn kubelets(nodes: &[Node]) -> Vec<String> {
    nodes
        .iter()
        .map(|node| node.unit_property("kubelet.service", "InvocationID"))
        .collect()
}

fn set_source(node: &Node, more: &str) {
    node.write(
        "/etc/mcfgd/config.yaml",
        &format!("settleTime: 1s\nsource: cluster\nextraKubeletKeys: [someNewField]\n{more}"),
    );
}

/// Node 1 comes from the folder with a file of its own. Node 3's client certificate is no good until it is rotated.
fn nodes_move_in(cluster: &Cluster, nodes: &[Node]) -> String {
    let motd = config("motd", "worker", &[file("/etc/motd", "hello")]);
    nodes[0]
        .feed("mcfgd apply -f -", &motd.to_string())
        .wait()
        .success();
    let written = nodes[0].sh("stat -c %i /etc/motd");
    set_source(&nodes[0], "");
    set_source(&nodes[1], "drift: report\n");
    set_source(&nodes[2], "kubeconfig: /etc/rotating.conf\n");
    nodes[2].sh("sed 's|user: {token.*}}|user: {client-certificate: /etc/client.pem, client-key: /etc/client.pem}}|' \
                 /etc/kubernetes/kubelet.conf >/etc/rotating.conf");
    nodes[2].write("/etc/client.pem", &cluster.lab.certificate("/CN=nobody"));
    nodes.iter().for_each(Node::install_daemon);
    wait_for("node1 to report", || {
        !cluster.annotation("node1", "state").is_null()
    });
    assert_eq!(nodes[0].read("/etc/motd"), "hello");

    cluster.lab.kubectl(&format!("label node node2 {WORKER}="));
    nodes[0].write(
        "/etc/mcfgd/controller.kubeconfig",
        &cluster.lab.kubeconfig("mcfgd-controller"),
    );
    nodes[0].sh("systemctl start mcfgd-controller");
    // A fresh node is Done with a rendering that holds nothing.
    let empty = cluster.converges_after("", 1);
    assert_eq!(cluster.annotation("node2", "currentConfig"), empty);
    cluster
        .lab
        .kubectl(&format!("label nodes node1 node3 {WORKER}="));
    cluster.wait_for_condition("mcp/worker", "NodeDegraded", "True", "/etc/motd");
    assert!(cluster.annotation("node3", "state").is_null());
    nodes[2].write(
        "/etc/client.pem",
        &cluster
            .lab
            .certificate("/O=system:nodes/CN=system:node:node3"),
    );
    cluster.apply(&[motd]);
    let rendering = cluster.converges_after(&empty, 3);
    assert_eq!(nodes[0].sh("stat -c %i /etc/motd"), written);
    rendering
}

fn a_change_reaches_one_node_at_a_time(cluster: &Cluster, nodes: &[Node], before: &str) -> String {
    let recording = Recording::start(cluster);
    let drop_in = "/etc/systemd/system/kubelet.service.d/25-config-dir.conf";
    let start = format!(
        "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS --config-dir={SNIPPETS}\n"
    );
    let restart = json!([{"type": "DaemonReload"}, {"type": "Restart", "restart": {"serviceName": "kubelet.service"}}]);
    let files = [drop_in, SNIPPETS].map(|path| json!({"path": path, "actions": restart}));
    cluster.patch_pool(json!({"paused": true}));
    cluster.apply(&[
        config("config-dir", "worker", &[file(drop_in, &start)]),
        snippet("max-pods", "maxPods: 200\nsomeNewField: 1"),
        object(
            "MachineConfiguration",
            "cluster",
            json!({"nodeDisruptionPolicy": {"files": files}}),
        ),
    ]);
    cluster.wait_for_condition("mc/max-pods", "Valid", "True", "");
    wait_for("the policy", || {
        cluster.get("machineconfiguration/cluster")["status"]
            .to_string()
            .contains(SNIPPETS)
    });
    cluster.patch_pool(json!({"paused": false}));
    let rendering = cluster.converges_after(before, 3);
    nodes
        .iter()
        .for_each(|node| assert_eq!(node.configz()["maxPods"], 200));
    assert_eq!(
        (
            recording.most_at_work(),
            recording.reached_by(&rendering).len()
        ),
        (1, 3)
    );
    rendering
}

fn bad_changes_go_no_further(cluster: &Cluster, nodes: &[Node], good: &str) {
    // Drift that is left is reported from here on, but neither halts a rollout nor draws its trial.
    nodes[1].sh("echo drifted >/etc/motd");
    cluster.wait_for_condition(
        "mcp/worker",
        "NodeDegraded",
        "True",
        "node2: drift in /etc/motd",
    );
    cluster.wait_for_condition("mcp/worker", "Updated", "True", good);
    cluster.patch_pool(json!({"maxUnavailable": 3}));
    let (recording, started) = (Recording::start(cluster), kubelets(nodes));
    cluster.apply(&[snippet("domain", "clusterDomain: example.invalid")]);
    cluster.wait_for_condition("mc/domain", "Valid", "False", "clusterDomain");
    cluster.wait_for_condition("mcp/worker", "RenderDegraded", "True", "clusterDomain");
    wait_for("an event", || {
        cluster
            .lab
            .kubectl("get events --field-selector involvedObject.name=domain")
            .contains("Refused")
    });
    assert!(
        recording
            .changes()
            .iter()
            .all(|(_, [.., desired])| desired == good)
    );
    cluster.lab.kubectl("delete mc domain");

    // Only starting the kubelet tells that nothing listens there.
    cluster.apply(&[snippet(
        "socket",
        "containerRuntimeEndpoint: unix:///run/missing.sock",
    )]);
    let bad = cluster.target_after(good);
    cluster.wait_for_condition(
        "mcp/worker",
        "Updating",
        "False",
        &format!("{bad} failed on node1"),
    );
    assert!(nodes[0].kubelet_is_healthy() && !nodes[0].exists(&format!("{SNIPPETS}/socket.conf")));
    let healed = kubelets(nodes);
    assert!(healed[0] != started[0] && healed[1..] == started[1..]);
    cluster.lab.kubectl("delete mc socket");
    assert_eq!(cluster.converges_after(&bad, 3), good);
    assert_eq!(Vec::from_iter(recording.reached_by(&bad)), ["node1"]);
    assert_eq!(kubelets(nodes), healed);
    assert!(
        cluster
            .lab
            .kubectl("get events --field-selector involvedObject.name=node1")
            .contains("ConfigDegraded")
    );
    cluster.patch_pool(json!({"maxUnavailable": 1}));
}

fn a_rollout_outlives_its_controller_the_server_and_a_node(
    cluster: &Cluster,
    nodes: &[Node],
    before: &str,
) {
    // Node 2 will be assigned the change and never answer. Nothing signs off for it, as in a power cut.
    nodes[1].write(
        "/run/systemd/system/mcfgd.service.d/mute.conf",
        "[Service]\nExecStopPost=\n",
    );
    nodes[1].sh("systemctl daemon-reload; systemctl stop kubelet; systemctl kill -s KILL mcfgd; systemctl stop mcfgd");
    cluster.apply(&[snippet("max-pods", "maxPods: 150")]);
    let rendering = cluster.target_after(before);
    wait_for("node1 to start", || {
        cluster.annotation("node1", "desiredConfig") == rendering
    });
    nodes[0].sh("systemctl kill -s KILL mcfgd-controller");
    wait_for("node2's turn", || {
        cluster.annotation("node2", "desiredConfig") == rendering
    });
    cluster.lab.without_api(|| {
        nodes[2].sh("systemctl restart mcfgd; echo drifted >/etc/motd");
        wait_for("drift to be repaired with no server", || {
            nodes[2].read("/etc/motd") == "hello"
        });
        assert_eq!(nodes[2].configz()["maxPods"], 200);
    });
    cluster.lab.kubectl("delete node node2");
    cluster.converges_after(before, 2);
    [&nodes[0], &nodes[2]]
        .iter()
        .for_each(|node| assert_eq!(node.configz()["maxPods"], 150));

    // The kubelet registers a Node with no annotations, which joins like any other.
    nodes[1].sh("systemctl start kubelet mcfgd");
    wait_for("node2 to register", || {
        cluster
            .lab
            .try_kubectl(&format!("label node node2 {WORKER}="), "")
            .code
            == 0
    });
    cluster.converges_after(before, 3);
    assert_eq!(nodes[1].configz()["maxPods"], 150);
}

#[test]
#[ignore = "needs the lab"]
fn changes_roll_across_a_pool_and_bad_ones_stop() {
    let cluster = Cluster::new(Lab::with_api());
    let nodes = [1, 2, 3].map(|n| cluster.lab.boot(n));
    let first = nodes_move_in(&cluster, &nodes);
    let good = a_change_reaches_one_node_at_a_time(&cluster, &nodes, &first);
    bad_changes_go_no_further(&cluster, &nodes, &good);
    a_rollout_outlives_its_controller_the_server_and_a_node(&cluster, &nodes, &good);
}
