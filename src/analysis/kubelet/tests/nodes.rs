//! Verdicts that depend on the node: its command line, its own files and its size.

use super::*;

const LATER: &str = "/etc/systemd/system/kubelet.service.d/90-later.conf";
const THEIRS: &str = "/etc/kubernetes/kubelet.conf.d/90-theirs.conf";

fn command(flags: &str) -> Files {
    vec![(
        DROP_IN,
        exec_start(&format!(
            "/usr/bin/kubelet {ARGS} {SNIPPETS_ON} $KUBELET_EXTRA_ARGS {flags}"
        )),
    )]
}

fn without_snippets() -> TestNode {
    TestNode::new().has(
        VENDOR,
        exec_start(&format!("/usr/bin/kubelet {ARGS} $KUBELET_EXTRA_ARGS")),
    )
}

#[test]
fn platform_keys_are_guarded_on_every_route() {
    let node = TestNode::new().has(
        "/etc/other.yaml",
        config("staticPodPath: /etc/kubernetes/manifests/"),
    );
    let variable = |flags| format!("KUBELET_EXTRA_ARGS={flags}\n");
    for files in [
        command("--cluster_domain other"),
        command("--config=/etc/other.yaml"),
        vec![("/etc/default/kubelet", variable("--cluster-domain=other"))],
        vec![(
            DROP_IN,
            format!("[Service]\nEnvironment={}", variable("--cluster-domain=")),
        )],
        vec![(
            DROP_IN,
            exec_start(&format!(
                "/usr/bin/env A=b kubelet {ARGS} --cluster-domain=other"
            )),
        )],
        vec![(
            DROP_IN,
            exec_start("/bin/sh -c 'exec kubelet --cluster-domain=other'"),
        )],
        vec![
            (DROP_IN, exec_start("/opt/start")),
            ("/opt/start", "exec kubelet --cluster-domain other".into()),
        ],
    ] {
        let verdict = node.change(files);
        verdict.refuses("`clusterDomain` is managed by the platform");
        assert!(verdict.found.errors().all(|error| error.object.is_some()));
    }
    node.change(command(
        "--cluster-domain=cluster.local --pod-manifest-path=/etc/kubernetes/manifests/",
    ))
    .is_clean();
    without_snippets()
        .has(THEIRS, config("clusterdomain: x"))
        .change(command(""))
        .refuses("90-theirs.conf sets it");
    let lossy = vec![(DROP_IN, exec_start(&format!("/usr/bin/kubelet {ARGS}")))];
    TestNode::new()
        .flags("--cgroup-driver=systemd")
        .change(lossy)
        .refuses("no longer given");
}

#[test]
fn a_node_that_has_not_joined_is_guarded_too() {
    let mut node = TestNode::new();
    node.own.retain(|(path, _)| *path != BASE);
    node.change(command("--cgroup-driver=cgroupfs"))
        .refuses("managed by the platform");
    node.snippet("imageGCHighThresholdPercent: 70")
        .warns("unless the node's base file mends it");
}

#[test]
fn a_platform_value_that_moved_beneath_our_files_is_a_warning_and_may_be_undone() {
    let files = command("--cluster-domain=old");
    let node = TestNode {
        before: files.clone(),
        ..TestNode::new()
    };
    node.change(files).warns("mcfgd's files now change it");
    node.change(Vec::new()).is_clean();
}

#[test]
fn the_nodes_own_faults_block_only_a_change_that_brings_them_out() {
    let node = TestNode::new().has(THEIRS, config("imageGCHighThresholdPercent: 70"));
    node.snippet("maxPods: 200")
        .warns("with or without this change");
    node.snippet("imageGCLowThresholdPercent: 75")
        .refuses("must be below");
    node.change(vec![("/etc/motd", String::new())]).is_clean();
    let mended = TestNode {
        before: vec![(SNIPPET, config("imageGCLowThresholdPercent: 60"))],
        ..node
    };
    mended.change(Vec::new()).refuses("90-theirs.conf:3:1");
    without_snippets()
        .has(THEIRS, "junk")
        .change(command(""))
        .refuses("90-theirs.conf");
}

#[test]
fn a_standing_fault_in_our_own_snippet_is_an_error() {
    let files = vec![(SNIPPET, config("imageGCHighThresholdPercent: 70"))];
    TestNode {
        before: files.clone(),
        ..TestNode::new()
    }
    .change(files)
    .refuses("must be below");
}

#[test]
fn flags_are_checked_too() {
    let node = TestNode::new();
    node.change(command("--max-pod=200"))
        .refuses("did you mean `--max-pods`?");
    node.change(command("--max-pods=many"))
        .refuses("cannot read the value of `--max-pods`");
    node.change(command("--max-pods=-1")).refuses("at least 0");
    node.change(command("--fail-swap-on false"))
        .refuses("a word that is no flag");
    node.change(command("--register-schedulable"))
        .refuses("this release has no flag");
    node.change(command("--pod-infra-container-image=pause"))
        .is_clean();
    TestNode::new()
        .version("1.35")
        .change(command("--pod-infra-container-image=pause"))
        .refuses("this release has no flag");
    node.change(command("--from-a-distribution=1"))
        .warns("does not know the flag");
    node.change(command(
        "--kubeconfig= --authentication-token-webhook=false",
    ))
    .refuses("no API server");
}

#[test]
fn snippets_with_no_effect_are_named() {
    without_snippets()
        .snippet("maxPods: 200")
        .warns("has no --config-dir");
    TestNode {
        own: Vec::new(),
        ..TestNode::new()
    }
    .snippet("maxPods: 200")
    .warns("there is no kubelet.service");
    TestNode::new()
        .flags("--config-dir=/etc/own.d")
        .snippet("maxPods: 200")
        .warns("--config-dir is /etc/own.d");
    TestNode::new()
        .flags("--max-pods=150")
        .snippet("maxPods: 200")
        .warns("--max-pods from /etc/default/kubelet");
    TestNode::new()
        .flags("--eviction-hard=pid.available<1%")
        .snippet("evictionHard: {memory.available: 1Gi}")
        .warns("flag");
    TestNode::new()
        .flags("--seccomp-default")
        .snippet("seccompDefault: false")
        .warns("--seccomp-default");
    TestNode::new()
        .has(THEIRS, config("maxPods: 150"))
        .snippet("maxPods: 200")
        .warns("90-theirs.conf is read later");
    TestNode::new()
        .snippet("reservedSystemCPUs: '0'\nkubeReserved: {cpu: '1'}")
        .warns("takes its place");
    TestNode::new()
        .has(VENDOR, exec_start("/opt/kubelet.sh"))
        .snippet("maxPods: 200")
        .warns("is not known");

    let files = [command(""), vec![(SNIPPET, config("maxPods: 200"))]].concat();
    let node = TestNode {
        before: files.clone(),
        ..without_snippets()
    };
    let verdict = node
        .has(LATER, exec_start(&format!("/usr/bin/kubelet {ARGS}")))
        .change(files);
    verdict.warns(&format!(
        "every snippet is off: {LATER} replaces the ExecStart of {DROP_IN}"
    ));
}

#[test]
fn a_config_dir_that_is_a_link_is_read_only_with_a_trailing_slash() {
    let read = |folder: &str| {
        let empty = Overlay::default();
        let node = TestNode::new().flags(&format!("--config-dir={folder}"));
        let mut tree = with(&empty, &node.has("/real/a.conf", config("")).own);
        tree.put(HostPath::clean("/link"), Planned::Link("real".into()));
        inspect(&tree).snippets()
    };
    assert_eq!(read("/link"), []);
    assert_eq!(read("/link/"), [HostPath::clean("/real/a.conf")]);
}

#[test]
fn an_unread_snippet_is_named_once() {
    let empty = Overlay::default();
    let files = vec![("/real/a.conf", config("")), ("/real/b.conf", config(""))];
    let mut tree = with(&empty, &[TestNode::new().own, files.clone()].concat());
    tree.put(
        HostPath::clean(SNIPPET_FOLDER),
        Planned::Link("/real".into()),
    );
    let view = View {
        tree: &tree,
        kubelet: &inspect(&tree),
    };
    let mut found = Diagnostics::default();
    let views = Views {
        stock: view,
        before: view,
        after: view,
    };
    let review = review(
        &views,
        &managed(&files),
        &Rules::default(),
        &Facts::default(),
        &mut found,
    );
    let verdict = Verdict { found, review };
    verdict.warns(&format!(
        "{SNIPPET_FOLDER}/a.conf, {SNIPPET_FOLDER}/b.conf will have no effect"
    ));
    assert_eq!(
        verdict
            .found
            .iter()
            .map(|warning| warning.message.matches("a.conf").count())
            .sum::<usize>(),
        1
    );
}

fn extra_flags(flags: &str) -> Files {
    vec![(
        "/etc/default/kubelet",
        format!("KUBELET_EXTRA_ARGS={flags}"),
    )]
}

#[test]
fn labels_that_a_registered_node_will_not_get_are_named() {
    let labels =
        || extra_flags("--node-labels=a=1,topology.kubernetes.io/zone=z --node-labels=b=2");
    TestNode::new().change(labels()).is_clean();
    let mut node = TestNode::new().has("/etc/kubernetes/kubelet.conf", "");
    node.change(labels())
        .warns("no effect for a, b: the Node is registered");
    node.before = labels();
    node.change(labels()).is_clean();

    let object = |b| serde_json::json!({"metadata": {"labels": {"a": "1", "b": b}}});
    node.facts.node = serde_json::from_value(object("2")).ok();
    node.change(labels()).is_clean();
    node.facts.node = serde_json::from_value(object("1")).ok();
    let verdict = node.change(labels());
    verdict.warns("no effect for b:");
    assert!(
        verdict
            .found
            .iter()
            .all(|warning| warning.without_effect.len() == 1)
    );
}

#[test]
fn a_node_ip_of_another_machine_is_named() {
    let mut node = TestNode::new();
    node.facts.foreign_ips = vec!["2001:db8::1".parse().unwrap()];
    node.change(extra_flags("--node-ip=192.0.2.1")).is_clean();
    node.change(extra_flags("--node-ip=192.0.2.1,2001:db8::1"))
        .warns("no effect: 2001:db8::1 is not");
    node.change(extra_flags("--node-ip=127.0.0.1"))
        .warns("no effect");
}

#[test]
fn lost_flags_are_named_for_as_long_as_they_are_lost() {
    let files = vec![(
        DROP_IN,
        exec_start(&format!("/usr/bin/kubelet {ARGS} {SNIPPETS_ON}")),
    )];
    let node = TestNode {
        before: files.clone(),
        ..TestNode::new().flags("--node-ip=192.0.2.1")
    };
    node.change(files).warns(&format!(
        "loses $KUBELET_EXTRA_ARGS, --node-ip, which the ExecStart of {VENDOR} has"
    ));
    node.change(vec![(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=-v2".into(),
    )])
    .warns("loses --node-ip");
}

#[test]
fn the_node_must_have_what_is_asked_of_it() {
    let mut node = TestNode::new().has("/sys/devices/system/node/online", "0\n");
    node.facts = Facts {
        cpus: Some(2),
        memory_bytes: Some(4 << 30),
        pids: Some(1000),
        storage_bytes: Some(100 << 30),
        pod_cidrs: vec!["2001:db8::/64".into(), "192.0.2.0/24".into()],
        live: true,
        ..node.facts
    };
    let node = node.has("/etc/resolv.conf", "");
    node.snippet(
        "systemReserved: {cpu: '1', memory: 3996Mi}\nkubeReserved: {cpu: '1'}\nmaxPods: 253",
    )
    .is_clean();
    node.snippet("systemReserved: {cpu: '1'}\nkubeReserved: {cpu: 1001m}")
        .refuses("more cpu");
    node.snippet("systemReserved: {memory: 3997Mi}")
        .refuses("than this node has (4Gi)");
    node.snippet("kubeReserved: {ephemeral-storage: 91Gi}")
        .refuses("more ephemeral-storage");
    node.snippet("kubeReserved: {pid: '1001'}")
        .refuses("more pid");
    node.snippet("reservedSystemCPUs: 1-2")
        .refuses("its CPUs are 0-1");
    node.snippet(
        "memoryManagerPolicy: Static\nreservedMemory: [{numaNode: 1, limits: {memory: 100Mi}}]",
    )
    .refuses("NUMA");
    node.snippet("authentication: {x509: {clientCAFile: /etc/ca.crt}}")
        .refuses("is not there");
    node.snippet("maxPods: 254")
        .warns("253 addresses of 192.0.2.0/24");
    node.snippet("maxPods: 11").warns("far outside");
}

#[test]
fn state_files_are_reset_where_they_contradict_the_change() {
    const CPU: &str = "/var/lib/kubelet/cpu_manager_state";
    const MEMORY: &str = "/var/lib/kubelet/memory_manager_state";
    let resets = |(file, held): (&'static str, &str), before: &str, after: &str| {
        let node = TestNode::new().has(file, format!(r#"{{"policyName":"{held}"}}"#));
        let verdict = TestNode {
            before: vec![(SNIPPET, config(before))],
            ..node
        }
        .snippet(after);
        assert!(
            verdict
                .is_clean()
                .review
                .resets
                .iter()
                .all(|path| path.as_str() == file)
        );
        verdict.review.resets.len() == 1
    };
    let cpu = |set| format!("cpuManagerPolicy: static\nreservedSystemCPUs: '{set}'\n");
    assert!(resets((CPU, "none"), "", &cpu(0)) && resets((CPU, "static"), &cpu(0), ""));
    assert!(
        !resets((CPU, "static"), &cpu(0), &cpu(1)) && !resets((CPU, "static"), "", "maxPods: 200")
    );
    assert!(!resets((MEMORY, "None"), "", &cpu(0)));
    assert!(resets(
        (CPU, "static"),
        &cpu(0),
        &(cpu(0) + "cpuManagerPolicyOptions: {strict-cpu-reservation: 'true'}")
    ));
    let memory = |size| {
        format!(
            "memoryManagerPolicy: Static\nevictionHard: {{memory.available: {size}}}\nreservedMemory: [{{limits: {{memory: {size}}}}}]"
        )
    };
    assert!(resets((MEMORY, "Static"), &memory("1Gi"), &memory("2Gi")));
    assert!(!resets(
        (MEMORY, "Static"),
        &memory("1Gi"),
        &memory("1024Mi")
    ));
}
