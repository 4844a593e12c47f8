//! The trial pod and the watch on running pods, on one node.

use serde_json::json;

use super::{DROP_IN, NO_RUNC, no_trial_remains, pod, pods, starts_a_pod};
use crate::{
    harness::{Lab, wait_for},
    objects::{files, policy, snippet},
};

const SETTINGS: &str = "/etc/mcfgd/config.yaml";

fn containerd_drop_in(text: &str) -> String {
    files("runtime", &[(DROP_IN, text)])
        + &policy("runtime", DROP_IN, &["Restart containerd.service"])
}

/// Starts pods that finish, crash, run into their deadline or are deleted, without end.
fn churn() -> String {
    let command = |script: &str| json!([{"name": "main", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never", "command": ["/bin/busybox", "sh", "-c", script]}]);
    let kinds = [
        json!({"restartPolicy": "Never", "containers": command("/bin/busybox sleep 4")}),
        json!({"restartPolicy": "Never", "containers": command("/bin/busybox sleep 4; exit 1")}),
        json!({"containers": command("/bin/busybox sleep 2; exit 1")}),
        json!({"activeDeadlineSeconds": 5}),
        json!({}),
    ];
    let create = |(index, spec)| {
        let more = json!({"metadata": {"labels": {"round": "ROUND"}}, "spec": spec});
        format!(
            "sed s/ROUND/r$round/g <<'JSON' | kubectl create -f -\n{}\nJSON\n",
            pod(1, &format!("churn-{index}-ROUND"), &more)
        )
    };
    let all: String = kinds.into_iter().enumerate().map(create).collect();
    format!(
        "for ((round = 1; ; round++)); do\n{all}sleep 4; kubectl delete pods -l round=r$((round - 2)) --grace-period 1 --wait=false\ndone"
    )
}

/// `GOOD_CHANGES` sets how many changes are made.
#[test]
#[ignore = "needs the lab"]
fn good_changes_cause_no_rollback_while_pods_come_and_go() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.enable_snippets();
    lab.pod(1, "steady", &["--labels", "steady=yes"]);
    let running = pods(&lab, "steady");
    let mut churn = lab.hub(&churn());
    wait_for("a pod to end by itself", || {
        pods(&lab, "round").contains("Failed")
    });

    for n in 0..std::env::var("GOOD_CHANGES").map_or(4, |text| text.parse().unwrap()) {
        let change = match n % 2 {
            0 => snippet("good", &format!("kubeAPIQPS: {}", 60 + n)),
            _ => containerd_drop_in(&format!("[Service]\nEnvironment=CHANGE={n}\n")),
        };
        node.apply(&change).exits(0);
        assert_eq!(node.status()["verified"], true, "change {n}");
        assert_eq!(node.status()["rollbacks"], 0, "{:#?}", node.history());
    }
    assert!(churn.is_running(), "{}", churn.printed());
    assert_eq!(
        (pods(&lab, "steady"), &node.status()["rollbacks"]),
        (running, &0.into())
    );
    no_trial_remains(&node);
}

#[test]
#[ignore = "needs the lab"]
fn the_trial_disturbs_no_pod_and_outlives_no_crash() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.write(SETTINGS, "settleTime: 3s\nstartTimeout: 20s\n");
    node.enable_snippets();

    // At its pod limit only a bare sandbox is tried.
    lab.pod(1, "first", &["--labels", "work=yes"]);
    lab.pod(1, "second", &["--labels", "work=yes"]);
    no_trial_remains(&node);
    let running = pods(&lab, "work");
    node.apply(&snippet("limit", "maxPods: 2")).exits(0);
    assert_eq!(node.status()["verified"], true);
    node.apply(&snippet("limit", "maxPods: 2\nkubeAPIQPS: 60"))
        .exits(0)
        .says("Not checked: the kubelet's part in starting a pod")
        .says("a limit of 2");
    assert_eq!(node.status()["verified"], true);
    node.apply(&containerd_drop_in(NO_RUNC))
        .exits(3)
        .says("a trial pod did not start");
    assert_eq!(pods(&lab, "work"), running);
    node.mcfgd("delete limit").exits(0);

    // The process dies, and then the machine, while the trial pod cannot start.
    let apply = node.feed("exec mcfgd apply -f -", &containerd_drop_in(NO_RUNC));
    let is_trying = || {
        node.exists(DROP_IN)
            && node
                .sh("ls /etc/kubernetes/manifests")
                .contains("mcfgd-trial")
    };
    wait_for("the trial", || {
        node.status()["reason"]
            .to_string()
            .contains("checking health")
            && is_trying()
    });
    drop(apply);
    assert!(is_trying());
    node.crash();
    node.mcfgd("boot").exits(0);
    assert!(!is_trying());
    node.mcfgd("apply")
        .exits(3)
        .says("a trial pod did not start");
    no_trial_remains(&node);
    starts_a_pod(&lab, 1);

    // The kubelet admits its pods anew at each start, and this one no longer matches the node.
    lab.kubectl("label node node1 picked=yes");
    let picky = pod(
        1,
        "picky",
        &json!({"spec": {"nodeSelector": {"picked": "yes"}}}),
    );
    node.sh("systemctl restart kubelet");
    lab.try_kubectl("create -f -", &picky).success();
    lab.kubectl("wait --for=condition=Ready --timeout=3m pod/picky");
    // The label goes only after the plan is made, or the change would be refused.
    node.write(
        "/run/systemd/system/kubelet.service.d/hold.conf",
        "[Service]\nExecStartPre=/bin/sh -c 'touch /run/held; until test -e /run/go; do sleep 0.1; done'\n",
    );
    node.sh("systemctl daemon-reload");
    let any = snippet("any", "kubeAPIQPS: 60");
    node.write(SETTINGS, "settleTime: 3s\n");
    let apply = node.feed("mcfgd apply -f -", &any);
    wait_for("the kubelet's restart", || node.exists("/run/held"));
    lab.kubectl("label node node1 picked-");
    node.sh("touch /run/go");
    apply
        .wait()
        .exits(3)
        .says("the kubelet rejected the running pod default/picky (NodeAffinity");

    no_trial_remains(&node);
    node.write(SETTINGS, "settleTime: 3s\ntrialPod: false\n");
    let trials = || node.sh("journalctl -u kubelet | grep -oP 'mcfgd-trial-\\w+' | sort -u");
    let before = trials();
    node.apply(&any).exits(0);
    assert_eq!(
        (trials(), &node.status()["verified"]),
        (before, &true.into())
    );
}
