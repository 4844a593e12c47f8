//! Secrets and templates on two real workers, under the real Node authorizer. node3 is only a Node object, in a pool
//! of its own, and has a kubelet's credentials.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Cluster, WORKER, config, file, object};
use crate::harness::{Lab, Node, Output, Process, wait_for};

const TOKEN: &str = "/etc/token";
const PLACE: &str = "/etc/place";
const FIRST: &str = "first-4f1d9c";
const SECOND: &str = "second-77ab02";

fn from_secret(name: &str, role: &str, path: &str) -> Value {
    let contents = json!({"secretKeyRef": {"name": "token", "key": "k"}});
    config(name, role, &[json!({"path": path, "contents": contents})])
}

impl Cluster {
    fn put_secret(&self, value: &str) {
        let metadata = json!({"name": "token", "namespace": "mcfgd"});
        self.apply(&[
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": value}}),
        ]);
    }

    fn kubectl_of(&self, node: &str, args: &str) -> Output {
        let kubeconfig = format!("--kubeconfig \"$(dirname \"$KUBECONFIG\")/{node}.conf\"");
        self.lab.try_kubectl(&format!("{kubeconfig} {args}"), "")
    }

    #[track_caller]
    fn is_forbidden(&self, node: &str, args: &str) {
        self.kubectl_of(node, args).exits(1).says("Forbidden");
    }

    /// Returns the workers' rendering.
    #[track_caller]
    fn goes_live(&self) -> String {
        self.mcfgd("cluster wait --timeout 3m").exits(0);
        self.target_after("")
    }
}

#[track_caller]
fn all_have(nodes: &[Node], path: &str, text: &str) {
    for node in nodes {
        assert_eq!(node.read(path), text);
    }
}

/// Returns the rendering with the first value, and that with the second.
fn a_secret_arrives_and_is_rotated_through_the_canary(
    cluster: &Cluster,
    nodes: &[Node],
) -> [String; 2] {
    cluster.apply(&[from_secret("token", "worker", TOKEN)]);
    let refusal = cluster.mcfgd("cluster wait").exits(1);
    refusal.says("needs the Secret token, which is not in the namespace mcfgd");
    cluster.put_secret(FIRST);
    let first = cluster.goes_live();
    all_have(nodes, TOKEN, FIRST);
    assert_eq!(nodes[0].sh(&format!("stat -c %a {TOKEN}")), "600\n");

    cluster.patch_pool(json!({"soakTime": "1h"}));
    cluster.put_secret(SECOND);
    cluster.wait_for_condition("mcp/worker", "Updating", "True", "must stay well");
    let mut values = Vec::from_iter(nodes.iter().map(|node| node.read(TOKEN)));
    values.sort();
    assert_eq!(values, [FIRST, SECOND]);
    cluster.patch_pool(json!({"soakTime": null}));
    let second = cluster.goes_live();

    cluster.lab.kubectl("-n mcfgd delete secret token");
    cluster
        .mcfgd("cluster wait")
        .exits(1)
        .says("needs the Secret");
    all_have(nodes, TOKEN, SECOND);
    cluster.put_secret(SECOND);
    assert_eq!(cluster.goes_live(), second);
    [first, second]
}

fn the_pool_goes_back_to_the_earlier_value(cluster: &Cluster, nodes: &[Node], first: &str) {
    cluster
        .mcfgd("cluster rollback worker")
        .exits(0)
        .says(first);
    cluster.wait_for_condition("mcp/worker", "RolledBack", "True", first);
    all_have(nodes, TOKEN, FIRST);
    cluster.mcfgd("cluster release worker").exits(0);
    cluster.goes_live();
    all_have(nodes, TOKEN, SECOND);
}

fn a_node_reads_only_what_its_pool_is_assigned(cluster: &Cluster, [first, second]: &[String; 2]) {
    let secret = |name: &str| format!("-n mcfgd get secret {name}");
    let other = cluster.target_of("other", "");
    cluster.kubectl_of("node1", &secret(second)).success();
    cluster.kubectl_of("node3", &secret(&other)).success();
    cluster.is_forbidden("node1", &secret(&other));
    cluster.is_forbidden("node3", &secret(second));
    for node in ["node1", "node3"] {
        for name in [first, "token", "mcfgd-hash-key", ""] {
            cluster.is_forbidden(node, &secret(name));
        }
        cluster.is_forbidden(node, &format!("get mc {second}"));
    }
    // The pool master has no node.
    assert!(cluster.get("-n mcfgd role/mcfgd-pool-master")["rules"].is_null());
    for right in [
        "get secrets -n kube-system",
        "escalate roles -n mcfgd",
        "bind roles -n mcfgd",
        "create clusterrolebindings",
        "patch clusterroles",
    ] {
        let question = format!("auth can-i {right} --as mcfgd-controller");
        cluster.lab.try_kubectl(&question, "").exits(1).says("no");
    }
}

fn a_pool_that_a_node_could_join_draws_a_warning(cluster: &Cluster) {
    let selector = json!({"nodeSelector": {"matchLabels": {"team": "a"}}});
    cluster.apply(&[object("MachineConfigPool", "team", selector)]);
    cluster.wait_for_condition(
        "mc/token",
        "Valid",
        "True",
        "selects by team, which any node",
    );
    cluster.lab.kubectl("delete mcp team");
    wait_for("its Role to go", || {
        cluster.get("-n mcfgd role/mcfgd-pool-team").is_null()
    });
}

fn a_refusal_does_not_quote_the_value(cluster: &Cluster) {
    let drop_in = "/etc/systemd/system/kubelet.service.d/50-a.conf";
    cluster.apply(&[from_secret("bad", "worker", drop_in)]);
    cluster.wait_for_condition("mc/bad", "Valid", "False", drop_in);
}

fn nothing_else_has_the_value(cluster: &Cluster, nodes: &[Node], controller: &Process) {
    let script = r#"kinds=$(kubectl api-resources --verbs list -o name | grep -vx 'secrets\|componentstatuses' | paste -sd,)
        kubectl get "$kinds" -A -o json --show-managed-fields
        kubectl get mc -o jsonpath='{range .items[*]}{.spec.rendered.data}{"\n"}{end}' |
          while read -r data; do [[ -z $data ]] || base64 -d <<<"$data" | gunzip; done"#;
    let mut text = cluster.lab.hub(script).wait().success() + &controller.printed();
    assert!(text.contains("ConfigDone") && text.contains(r#""filling":{"secret""#));
    let state: Value = serde_json::from_str(&nodes[0].read("/var/lib/mcfgd/state.json")).unwrap();
    assert!(!text.contains(state["current"]["sha256"].as_str().unwrap()));
    for node in nodes {
        text += &node.sh("journalctl -q; mcfgd status -o json || true; mcfgd history");
    }
    for value in [FIRST, SECOND] {
        let hash = nodes[0].sh(&format!("printf {value} | sha256sum | cut -c-16"));
        for form in [value, &BASE64_STANDARD.encode(value), hash.trim()] {
            assert!(!text.contains(form), "{form}");
        }
    }
    cluster.lab.kubectl("delete mc bad");
}

fn a_reset_leaves_no_copy(cluster: &Cluster, node: &Node) {
    let copies = || {
        let forms = [FIRST, SECOND].map(|it| format!("-e {it} -e {}", BASE64_STANDARD.encode(it)));
        node.sh(&format!(
            "find /etc /var/lib/mcfgd /run/mcfgd -type f -newer /etc/mcfgd/config.yaml -exec zgrep -al {} {{}} + || true",
            forms.join(" ")
        ))
    };
    assert!(copies().contains("assignment.json"));
    node.mcfgd("reset").exits(0);
    assert_eq!(copies(), "");
    node.sh("systemctl restart mcfgd");
    wait_for("the daemon to report again", || {
        let agent = cluster.annotation("node1", "agent");
        agent.as_str().unwrap().contains(r#""stopped":false"#)
    });
    assert_eq!(copies(), "");
    node.mcfgd("resume").exits(0);
    node.wait_for_file(TOKEN, SECOND);
}

fn a_node_that_lacks_a_value_waits_and_the_pool_goes_on(
    cluster: &Cluster,
    nodes: &[Node],
) -> String {
    let template = r#"{{ node.name }} {{ node.ip }} {{ node.labels["rack"] }}"#;
    let file = json!({"path": PLACE, "contents": {"template": template}});
    let place = config("place", "worker", &[file]);
    cluster.lab.kubectl("label node node2 rack=a");
    let preview = cluster.mcfgd(&format!("cluster pools -f - <<'END'\n{place}\nEND"));
    let preview = preview.exits(0).says("node1 has no label rack");
    cluster.apply(&[place]);
    let stuck = cluster.mcfgd("cluster wait --timeout 3m");
    assert_ne!(
        stuck.says("on 1 of 2 nodes; node1 has no label rack").code,
        0
    );
    assert_eq!(nodes[1].read(PLACE), "node2 192.0.2.2 a");
    assert!(!nodes[0].exists(PLACE));

    cluster.lab.kubectl("label node node1 rack=b");
    nodes[0].wait_for_file(PLACE, "node1 192.0.2.1 b");
    cluster.wait_for_condition("mcp/worker", "Updated", "True", "2 of 2");
    let rendering = cluster.target_after("");
    preview.says(&rendering);
    for node in ["node1", "node2"] {
        assert_eq!(cluster.annotation(node, "currentConfig"), rendering);
    }
    rendering
}

fn a_changed_label_waits_its_turn(cluster: &Cluster, nodes: &[Node], rendering: &str) {
    nodes[0].mcfgd("pause").exits(0);
    cluster
        .lab
        .kubectl("label --overwrite nodes node1 node2 rack=c");
    cluster.wait_for_condition("mcp/worker", "Updating", "True", "on 0 of 2");
    assert!(
        cluster
            .annotation("node2", "values")
            .to_string()
            .contains(r#"\"a\""#)
    );
    assert_eq!(nodes[1].read(PLACE), "node2 192.0.2.2 a");
    nodes[0].mcfgd("resume").exits(0);
    cluster.wait_for_condition("mcp/worker", "Updated", "True", rendering);
    assert_eq!(nodes[0].read(PLACE), "node1 192.0.2.1 c");
    assert_eq!(nodes[1].read(PLACE), "node2 192.0.2.2 c");
}

/// It is just below the limit of a MachineConfig, and above that of a Secret.
fn a_large_rendering_comes_in_parts(cluster: &Cluster, nodes: &[Node]) {
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["large-1", "large-2"] {
        let noise = String::from_iter((0..576_000).map(|_| random.alphanumeric()));
        let large = config(name, "worker", &[file(&format!("/etc/{name}"), &noise)]);
        cluster
            .lab
            .try_kubectl("create -f -", &large.to_string())
            .success();
    }
    let rendering = cluster.goes_live();
    assert_eq!(nodes[1].sh("cat /etc/large-? | wc -c"), "1152000\n");
    let sizes = format!(
        "-n mcfgd get secret {rendering} {rendering}.1 -o jsonpath='{{.items[*].data.*}}' | wc -c"
    );
    let encoded: usize = cluster.lab.kubectl(&sizes).trim().parse().unwrap();
    assert!(encoded / 4 * 3 > 1 << 20, "{encoded}");
}

#[test]
#[ignore = "needs the lab"]
fn secrets_and_values_reach_only_their_own_nodes() {
    let cluster = Cluster::new(Lab::with_api());
    let controller = cluster.start_controller();
    let nodes = [1, 2].map(|n| {
        let node = cluster.lab.boot(n);
        let settings = "settleTime: 1s\nsource: cluster\ntrialPod: false\n";
        node.write("/etc/mcfgd/config.yaml", settings);
        node.install_daemon();
        node
    });
    cluster.lab.kubectl(&format!("label nodes --all {WORKER}="));
    cluster.add_node("node3", &[]);
    let selector = json!({"matchLabels": {"for": "other"}});
    let spec = json!({"nodeNames": ["node3"], "machineConfigSelector": selector});
    cluster.apply(&[object("MachineConfigPool", "other", spec)]);
    cluster.finish("node3", &cluster.target_of("other", ""));
    cluster.goes_live();

    let renderings = a_secret_arrives_and_is_rotated_through_the_canary(&cluster, &nodes);
    the_pool_goes_back_to_the_earlier_value(&cluster, &nodes, &renderings[0]);
    a_node_reads_only_what_its_pool_is_assigned(&cluster, &renderings);
    a_pool_that_a_node_could_join_draws_a_warning(&cluster);
    a_refusal_does_not_quote_the_value(&cluster);
    nothing_else_has_the_value(&cluster, &nodes, &controller);
    a_reset_leaves_no_copy(&cluster, &nodes[0]);
    let templated = a_node_that_lacks_a_value_waits_and_the_pool_goes_on(&cluster, &nodes);
    a_changed_label_waits_its_turn(&cluster, &nodes, &templated);
    a_large_rendering_comes_in_parts(&cluster, &nodes);
    assert!(!controller.printed().contains("forbidden"));
}
