//! Reservations that are `auto` or a percentage of the node.

use serde_json::json;

use super::{enabled, generate_and_apply, shown};
use crate::support::{Host, SETTINGS};

fn resize(host: &Host, cpus: u32, gibibytes: u32) {
    host.write(
        "/sys/devices/system/cpu/online",
        format!("0-{}\n", cpus - 1),
    );
    host.write(
        "/proc/meminfo",
        format!("MemTotal: {} kB\n", gibibytes << 20),
    );
}

#[test]
fn each_node_computes_its_own_snippet_from_one_rendering() {
    let (small, large) = (enabled(), enabled());
    resize(&small, 2, 4);
    resize(&large, 16, 64);
    let set = "kubelet set kubeReserved.cpu=auto kubeReserved.memory=auto systemReserved.memory=5%";
    assert_eq!(small.run(set).exits(0).stdout, large.run(set).stdout);
    generate_and_apply(&small, set);
    generate_and_apply(&large, set);
    assert_eq!(small.json("plan")["config"], large.json("plan")["config"]);
    assert_eq!(
        shown(&small)["kubeReserved"],
        json!({"cpu": "70m", "memory": "1024Mi"})
    );
    assert_eq!(
        shown(&large)["kubeReserved"],
        json!({"cpu": "110m", "memory": "5612Mi"})
    );
    assert_eq!(shown(&large)["systemReserved"], json!({"memory": "3277Mi"}));
}

#[test]
fn a_resize_is_followed_and_is_no_drift() {
    let host = enabled();
    host.write(SETTINGS, "drift: report\n");
    resize(&host, 2, 4);
    generate_and_apply(&host, "kubelet set kubeReserved.memory=auto");
    resize(&host, 2, 8);
    assert_eq!(host.json("status")["drift"], json!([]));

    host.run("apply")
        .exits(0)
        .says("the node's size changed")
        .omits("drift");
    assert_eq!(shown(&host)["kubeReserved"]["memory"], "1844Mi");
}

#[test]
fn a_root_with_no_size_refuses_it() {
    let host = enabled();
    let manifests = host.run("kubelet set kubeReserved.cpu=5%").stdout;
    host.apply(manifests)
        .exits(1)
        .says("do not tell the node's size");
}

#[test]
fn it_is_checked_with_no_node() {
    let host = Host::new();
    let manifests = host
        .run("kubelet set cpuManagerPolicy=static kubeReserved.cpu=auto systemReserved.memory=10%");
    host.pipe("validate -", &manifests.exits(0).stdout)
        .exits(0)
        .omits("warning");
    for (arguments, words) in [
        ("kubeReserved.cpu=100%", "a percentage below 100%"),
        ("kubeReserved.pid=auto", "`cpu` and `memory` may also be"),
        (
            "kubeReserved.memory=60% systemReserved.memory=40%",
            "reserve all of a node's memory",
        ),
    ] {
        host.run(&format!("kubelet set {arguments}"))
            .exits(1)
            .says(words);
    }
}
