//! Kubelets that systemd does not start directly.

use super::*;

const VARIABLES: &str = "/etc/default/kubelet";
const OTHER: &str = "/etc/other.yaml";
const DOMAIN: &str = "`clusterDomain` is managed by the platform";

fn started_by(command: &str) -> TestNode {
    TestNode::new().has(VENDOR, exec_start(command))
}

fn shell(flags: &str) -> Files {
    vec![(
        DROP_IN,
        exec_start(&format!("/bin/sh -c 'exec kubelet {flags}'")),
    )]
}

fn extra(flags: &str) -> Files {
    vec![(VARIABLES, format!("KUBELET_EXTRA_ARGS=\"{flags}\"\n"))]
}

fn other(domain: &str) -> String {
    config(&format!(
        "clusterDomain: {domain}\nstaticPodPath: /etc/kubernetes/manifests"
    ))
}

#[test]
fn only_a_word_that_is_run_is_taken_for_the_kubelet() {
    let binary = |command: &str| {
        started_by(command)
            .has("/usr/bin/kubelet", "")
            .kubelet()
            .binary()
            .map(|path| path.as_str().to_owned())
    };
    for command in [
        "/opt/start.sh --root-dir /var/lib/kubelet",
        "/opt/start.sh /var/lib/kubelet",
        "/usr/bin/podman run --name kubelet --rm image",
        "/usr/bin/podman run -v /usr/bin/kubelet image",
        "/usr/bin/env podman start kubelet",
        "/usr/bin/env -C /var/lib/kubelet",
    ] {
        assert_eq!(binary(command), None, "{command}");
    }
    for launcher in [
        "/usr/bin/env DIR=/var/lib/kubelet",
        "/usr/bin/env -iC /var/lib/kubelet",
        "nsenter -m --target 1 -- nice -n -5 taskset -c 0-1",
        "/usr/bin/systemd-cat -t kubelet",
        "/usr/local/bin/kubenswrapper",
    ] {
        assert_eq!(
            binary(&format!("{launcher} /usr/bin/kubelet {ARGS}")).unwrap(),
            "/usr/bin/kubelet",
            "{launcher}"
        );
    }
}

#[test]
fn another_base_file_behind_a_wrapper_is_compared() {
    let node = |domain| TestNode::new().has(OTHER, other(domain));
    node("other")
        .change(shell("--config=/etc/other.yaml"))
        .refuses(DOMAIN);
    node("cluster.local")
        .change(shell("--config /etc/other.yaml"))
        .warns("is not known");
    node("other").change(shell(ARGS)).warns("is not known");
    started_by("/opt/start.sh")
        .has(OTHER, other("other"))
        .change(extra("--config=/etc/other.yaml"))
        .refuses(DOMAIN);
    started_by("/opt/start.sh --config /etc/other.yaml")
        .has(OTHER, other("cluster.local"))
        .change(vec![(OTHER, other("other"))])
        .refuses(DOMAIN);
    let snippet = vec![("/etc/own.d/a.conf", config("clusterDomain: other"))];
    TestNode::new()
        .change([shell("--config-dir=/etc/own.d"), snippet].concat())
        .refuses(DOMAIN);
}

#[test]
fn variables_that_a_script_may_use_are_guarded() {
    let node = started_by("/opt/start.sh");
    node.change(extra("-v2 --cluster-domain=other"))
        .refuses(DOMAIN);
    node.change(vec![(
        DROP_IN,
        "[Service]\nEnvironment=A=1 \\\n  B=--cluster_domain=other\n".into(),
    )])
    .refuses(DOMAIN);
    node.change(extra("--cluster-domain=cluster.local --max-pods=200"))
        .is_clean();
    node.change(vec![(VARIABLES, "# A=--cluster-domain=other\n".into())])
        .is_clean();

    let node = node.flags("--cluster-dns=192.0.2.1");
    node.change(extra("--cluster-dns=192.0.2.1 -v2")).is_clean();
    node.change(extra("-v2")).refuses("no longer given");
}

#[test]
fn a_flag_behind_a_wrapper_is_compared_by_its_value() {
    let flags = |address| format!("{ARGS} --cluster-dns={address}");
    for own in [
        format!("/usr/bin/kubelet {}", flags("192.0.2.1")),
        format!("/opt/start.sh {}", flags("192.0.2.1")),
    ] {
        let node = started_by(&own);
        node.change(shell(&flags("192.0.2.2")))
            .refuses("`clusterDNS` is managed");
        node.change(shell(ARGS)).refuses("no longer given");
        assert!(!node.change(shell(&flags("192.0.2.1"))).found.has_errors());
    }
}

#[test]
fn a_managed_script_is_read_under_any_name() {
    let script = |flags| format!("#!/bin/sh\nexec /opt/real \"$@\" {flags}\n");
    let verdict = TestNode::new().change(vec![(
        "/usr/bin/kubelet",
        script("--cluster-domain=\"other\""),
    )]);
    verdict.refuses(DOMAIN);
    TestNode::new()
        .change(vec![("/usr/bin/kubelet", script("-v2"))])
        .warns("/usr/bin/kubelet is a script");

    let node =
        started_by("/bin/sh /opt/start.sh").has("/opt/start.sh", script("--cluster-dns=192.0.2.1"));
    assert!(
        node.kubelet()
            .inputs()
            .contains(&HostPath::clean("/opt/start.sh"))
    );
    node.change(vec![(
        "/opt/start.sh",
        script("--cluster-dns=192.0.2.1 -v2"),
    )])
    .is_clean();
    node.change(vec![("/opt/start.sh", script("--cluster-dns=192.0.2.2"))])
        .refuses("`clusterDNS` is managed");
    let branches = "if a; then kubelet --cluster-domain=other; else kubelet --cluster-domain=cluster.local; fi";
    started_by("/opt/start.sh")
        .change(vec![("/opt/start.sh", branches.into())])
        .refuses(DOMAIN);
}

#[test]
fn a_kubelet_that_is_a_script_is_said_to_be_one() {
    let mut node = started_by(&format!("/usr/bin/kubelet {ARGS} {SNIPPETS_ON}"));
    node.facts.is_script = true;
    node.snippet("maxPods: 200")
        .warns("/usr/bin/kubelet is a script");
    node.change(extra("--cluster-domain=other")).refuses(DOMAIN);
}
