//! No good change is rolled back on a busy node.

use std::time::Instant;

use super::{containers, drop_in};
use crate::{
    harness::{Containerd, Kubeadm},
    objects::{files, policy, snippet},
};

const PODS: u32 = 30;

fn change(n: u32) -> String {
    const BOTH: &str = "/etc/systemd/system/containerd.service.d/60-both.conf";
    let pod = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: own, labels: {{change: c{n}}}}}\nspec:\n  terminationGracePeriodSeconds: 1\n  \
         containers: [{{name: idle, image: 'registry.lab.invalid/public/idle:1'}}]\n"
    );
    let network = format!(
        r#"{{"cniVersion": "1.0.0", "name": "spare{n}", "plugins": [{{"type": "loopback"}}]}}"#
    );
    match n % 8 {
        0 => {
            files(
                "both",
                &[(BOTH, &format!("[Service]\nEnvironment=BOTH={n}\n"))],
            ) + &policy(
                "both",
                BOTH,
                &["Restart containerd.service", "Restart kubelet.service"],
            )
        }
        1 => files("note", &[("/etc/note", &n.to_string())]),
        2 => snippet("rate", &format!("kubeAPIQPS: {}", 60 + n)),
        3 => files("network", &[("/etc/cni/net.d/99-spare.conflist", &network)]),
        4 => drop_in("containerd", &format!("Environment=CHANGE={n}")),
        5 => files(
            "hosts",
            &[(
                "/etc/containerd/certs.d/other.invalid/ca.txt",
                &n.to_string(),
            )],
        ),
        6 => files("pod", &[("/etc/kubernetes/manifests/own.yaml", &pod)]),
        _ => files("script", &[("/usr/local/share/mcfgd-test", &n.to_string())]),
    }
}

/// `GOOD_CHANGES` sets how many changes each node gets.
#[test]
#[ignore = "needs the lab"]
fn good_changes_of_every_kind_are_verified_on_busy_nodes() {
    let cluster = Kubeadm::init(Containerd::V1);
    let worker = cluster.join(2, Containerd::V2);
    let count = std::env::var("GOOD_CHANGES").map_or(7, |text| text.parse().unwrap());
    std::thread::scope(|scope| {
        for (number, node) in [(1, &cluster.control_plane), (2, &worker)] {
            let cluster = &cluster;
            scope.spawn(move || {
                let app = format!("shop{number}");
                node.enable_snippets();
                cluster.web(number, &app, PODS);
                let running = containers(cluster, &app);
                for n in 0..count {
                    let began = Instant::now();
                    let result = node
                        .feed("mcfgd apply -o json -f -", &change(n))
                        .wait()
                        .exits(0)
                        .json();
                    println!(
                        "node{number}, change {n}: {:.1} s",
                        began.elapsed().as_secs_f32()
                    );
                    assert_eq!(result["verified"], true, "change {n}: {result}");
                }
                assert_eq!(node.status()["rollbacks"], 0, "{:#?}", node.history());
                assert_eq!(containers(cluster, &app), running);
            });
        }
    });
}
