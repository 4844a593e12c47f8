//! Hosts that are not kubeadm's, each laid out as its sources have it.

use super::{HEADER, generate_and_apply, shown, stock};
use crate::support::{Host, SETTINGS, config, file};

const EKS_FOLDER: &str = "/etc/kubernetes/kubelet/config.json.d";
const RKE2_FOLDER: &str = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d";

fn with_unit(name: &str, lines: &str) -> Host {
    let host = Host::new();
    add_unit(&host, name, lines);
    host
}

fn add_unit(host: &Host, name: &str, lines: &str) {
    let text = format!("[Install]\nWantedBy=multi-user.target\n[Service]\n{lines}\n");
    host.write(&format!("/etc/systemd/system/{name}.service"), text);
}

/// RKE2 ships both units, and the operator enables one.
fn rke2(enabled: &str) -> Host {
    let host = with_unit("rke2-agent", "ExecStart=/usr/local/bin/rke2 agent");
    add_unit(&host, "rke2-server", "ExecStart=/usr/local/bin/rke2 server");
    let link = format!("/etc/systemd/system/multi-user.target.wants/{enabled}.service");
    host.link(&link, &format!("../{enabled}.service"));
    host.write(
        &format!("{RKE2_FOLDER}/00-rke2-defaults.conf"),
        format!("{HEADER}clusterDomain: cluster.local\n"),
    );
    host
}

fn eks(more_flags: &str) -> Host {
    let host = with_unit(
        "kubelet",
        "EnvironmentFile=/etc/eks/kubelet/environment\nExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS",
    );
    let flags = format!(
        "--config=/etc/kubernetes/kubelet/config.json --kubeconfig=/var/lib/kubelet/kubeconfig {more_flags}"
    );
    host.write(
        "/etc/eks/kubelet/environment",
        format!("NODEADM_KUBELET_ARGS=\"{flags}\"\n"),
    );
    host.write("/etc/kubernetes/kubelet/config.json", HEADER);
    host
}

fn openshift() -> Host {
    let host = with_unit(
        "kubelet",
        "ExecStart=/usr/local/bin/kubenswrapper /usr/bin/kubelet --config=/etc/kubernetes/kubelet.conf \
         --config-dir=/etc/openshift/kubelet.conf.d --kubeconfig=/var/lib/kubelet/kubeconfig",
    );
    host.write("/usr/bin/kubelet", "");
    host.write(
        "/etc/kubernetes/kubelet.conf",
        format!("{HEADER}featureGates: {{OpenShiftPodSecurityAdmission: true}}\n"),
    );
    host
}

fn k0s() -> Host {
    let host = with_unit(
        "k0sworker",
        "ExecStart=/usr/local/bin/k0s worker --data-dir=/srv/k0s \"--kubelet-extra-args=--max-pods=150 -v=2\"",
    );
    host.write("/run/k0s/kubelet/config.yaml", HEADER);
    host
}

fn one_file(path: &str, text: &str) -> String {
    config("one", [file(path, text)])
}

#[track_caller]
fn assert_recognised(host: &Host, kind: &str, unit: &str) {
    let status = host.json("status");
    assert_eq!(
        [&status["host"]["kind"], &status["host"]["kubeletUnit"]],
        [kind, unit]
    );
    host.run("status").says(&format!("{kind} ({unit})"));
}

#[test]
fn each_kind_is_recognised_and_gets_its_own_folder_unit_and_protected_files() {
    assert_recognised(&stock(), "kubeadm", "kubelet.service");
    assert!(Host::new().json("status")["host"].is_null());
    let k3s = with_unit("k3s", "ExecStart=/usr/local/bin/k3s server -d /srv/k3s");
    for (host, kind, unit, folder, kubeconfig) in [
        (
            openshift(),
            "OpenShift",
            "kubelet.service",
            "/etc/openshift/kubelet.conf.d",
            "/var/lib/kubelet/kubeconfig",
        ),
        (
            eks(&format!("--config-dir={EKS_FOLDER}")),
            "EKS",
            "kubelet.service",
            EKS_FOLDER,
            "/var/lib/kubelet/kubeconfig",
        ),
        (
            k3s,
            "k3s",
            "k3s.service",
            "/srv/k3s/agent/etc/kubelet.conf.d",
            "/srv/k3s/agent/kubelet.kubeconfig",
        ),
        (
            rke2("rke2-agent"),
            "RKE2",
            "rke2-agent.service",
            RKE2_FOLDER,
            "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
        ),
        (
            rke2("rke2-server"),
            "RKE2",
            "rke2-server.service",
            RKE2_FOLDER,
            "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
        ),
    ] {
        assert_recognised(&host, kind, unit);
        host.run("kubelet set maxPods=200")
            .says(&format!("serviceName: {unit}"));
        generate_and_apply(&host, "kubelet set maxPods=200");
        assert!(host.exists(&format!("{folder}/60-maxpods.conf")));
        assert_eq!(shown(&host)["maxPods"], 200);
        let snippet = |body| one_file(&format!("{folder}/70-a.conf"), &format!("{HEADER}{body}\n"));
        host.apply(snippet("clusterDomain: other"))
            .exits(1)
            .says("managed by the platform");
        host.apply(snippet("imageGCHighThresholdPercent: 70"))
            .exits(1)
            .says("must be below");
        host.apply(one_file(kubeconfig, "x"))
            .exits(1)
            .says("the kubelet's kubeconfig");
    }
}

#[test]
fn the_setting_names_a_unit_that_would_not_be_found() {
    let host = with_unit("k3s-edge", "ExecStart=/usr/local/bin/k3s agent");
    host.write(SETTINGS, "kubeletUnit: k3s-edge.service\n");
    assert_recognised(&host, "k3s", "k3s-edge.service");
    host.run("kubelet set maxPods=200")
        .says("serviceName: k3s-edge.service");
    host.write(SETTINGS, "kubeletUnit: k3s-edge\n");
    host.run("plan").exits(1).says("kubeletUnit");
}

#[test]
fn a_supervisors_options_reach_the_kubelet() {
    const OPTIONS: &str = "/etc/rancher/rke2/config.yaml";
    let host = rke2("rke2-agent");
    host.write(OPTIONS, "token: secret\nkubelet-arg: [max-pods=150]\n");
    host.write(
        &format!("{OPTIONS}.d/a.yaml"),
        "kubelet-arg+: --pods-per-core=9\n",
    );
    assert_eq!(
        [&shown(&host)["maxPods"], &shown(&host)["podsPerCore"]],
        [150, 9]
    );
    host.run("kubelet set maxPods=200")
        .exits(0)
        .says("--max-pods from /etc/rancher/rke2/config.yaml overrides it");
    let options = |text| one_file(&format!("{OPTIONS}.d/b.yaml"), text);
    host.apply(options("kubelet-arg+: [cluster-domain=other]"))
        .exits(1)
        .says("managed by the platform");
    host.apply(options("kubelet-arg+: [max-pod=1]"))
        .exits(1)
        .says("did you mean `--max-pods`?");
    host.apply(options("kubelet-arg: [v=2]"))
        .exits(0)
        .says("loses --max-pods, --pods-per-core");
    host.apply(one_file(
        &format!("{RKE2_FOLDER}/00-rke2-defaults.conf"),
        HEADER,
    ))
    .exits(1)
    .says("the platform writes");
}

#[test]
fn k0s_has_no_snippet_folder_and_says_what_to_do() {
    let host = k0s();
    assert_recognised(&host, "k0s", "k0sworker.service");
    assert_eq!(shown(&host)["maxPods"], 150);
    host.apply(one_file("/srv/k0s/kubelet.conf", "x"))
        .exits(1)
        .says("the kubelet's kubeconfig");
    for command in ["kubelet enable", "kubelet set maxPods=200"] {
        host.run(command).exits(1).says("workerProfiles");
        Host::new()
            .run(&format!("{command} --host k0s"))
            .exits(1)
            .says("workerProfiles");
    }
    let snippet = one_file("/etc/kubernetes/kubelet.conf.d/a.conf", HEADER);
    host.apply(snippet)
        .exits(0)
        .says("will have no effect")
        .says("workerProfiles");
}

#[test]
fn validate_checks_snippets_in_every_hosts_folder() {
    let host = Host::new();
    for folder in [
        "/etc/openshift/kubelet.conf.d",
        EKS_FOLDER,
        "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d",
        RKE2_FOLDER,
    ] {
        let snippet = one_file(
            &format!("{folder}/a.conf"),
            &format!("{HEADER}clusterDNS: []\n"),
        );
        host.pipe("validate -", snippet)
            .exits(1)
            .says("managed by the platform");
    }
    host.pipe(
        "validate -",
        one_file("/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "x"),
    )
    .exits(1);
}

#[test]
fn enable_switches_off_no_folder_that_some_nodes_have() {
    let theirs = format!("{HEADER}podsPerCore: 9\n");
    let customised = eks(&format!("--config-dir={EKS_FOLDER}"));
    customised.write(&format!("{EKS_FOLDER}/40-nodeadm.conf"), &theirs);
    let objects = eks("").run("kubelet enable").stdout;
    assert_eq!(customised.run("kubelet enable").exits(0).stdout, objects);
    customised.apply(objects).exits(0).omits("warning");
    assert_eq!(shown(&customised)["podsPerCore"], 9);

    let customised = stock();
    customised.write("/etc/default/kubelet", "EXTRA=--config-dir=/etc/own.d\n");
    customised.write("/etc/own.d/a.conf", &theirs);
    let objects = stock().run("kubelet enable").stdout;
    customised
        .apply(objects)
        .exits(1)
        .says("snippets in /etc/own.d would be switched off");
}

#[test]
fn enable_and_set_work_with_no_node() {
    let laptop = Host::new();
    assert_eq!(
        laptop.run("kubelet enable --host eks").exits(0).stdout,
        eks("").run("kubelet enable").stdout
    );
    laptop
        .run("kubelet enable")
        .exits(0)
        .says("$KUBELET_KUBEADM_ARGS")
        .says("--host");
    laptop
        .run("kubelet enable --host RKE2")
        .exits(1)
        .says("nothing to enable");
    laptop
        .run("kubelet enable --host talos")
        .exits(2)
        .says("kubeadm");
    let objects = laptop.run("kubelet set --host rke2 --role master maxPods=200");
    objects
        .exits(0)
        .says(RKE2_FOLDER)
        .says("rke2-server.service")
        .omits("warning");
}

#[test]
fn a_kubelet_arg_on_the_command_line_adds_to_those_in_the_file() {
    for (unit, program) in [("k3s", "k3s"), ("rke2-agent", "rke2")] {
        let host = with_unit(
            unit,
            &format!("ExecStart=/usr/local/bin/{program} agent --kubelet-arg max-pods=120"),
        );
        let options = format!("/etc/rancher/{program}/config.yaml");
        host.write(&options, "kubelet-arg: [max-pods=150, pods-per-core=9]\n");
        assert_eq!(
            [&shown(&host)["maxPods"], &shown(&host)["podsPerCore"]],
            [120, 9]
        );
        host.apply(one_file(&options, "kubelet-arg: [max-pod=1]"))
            .exits(1)
            .says("did you mean `--max-pods`?");
    }
}

#[test]
fn what_a_supervisor_copies_is_checked_and_goes_with_a_rollback() {
    for (argument, source, copy) in [
        (
            "config=/etc/own.yaml",
            "/etc/own.yaml",
            "10-cli-config.conf",
        ),
        (
            "config-dir=/etc/own",
            "/etc/own/a.conf",
            "20-cli-config-dir/a.conf",
        ),
    ] {
        let host = rke2("rke2-agent");
        let copy = format!("{RKE2_FOLDER}/{copy}");
        let option = || {
            file(
                "/etc/rancher/rke2/config.yaml",
                format!("kubelet-arg: ['{argument}']"),
            )
        };
        let with =
            |body: &str| config("own", [option(), file(source, format!("{HEADER}{body}\n"))]);
        host.apply(one_file("/etc/motd", "")).exits(0);
        host.apply(config("own", [option()]))
            .exits(1)
            .says("which is missing");
        host.apply(with("maxPod: 150"))
            .exits(1)
            .says("did you mean `maxPods`?");
        host.apply(with("clusterDomain: other"))
            .exits(1)
            .says("managed by the platform");
        host.apply(with("maxPods: 150")).exits(0);
        host.apply(with("maxPods: 160")).exits(0);
        assert_eq!(host.read(&copy), host.read(source));
        assert_eq!(shown(&host)["maxPods"], 160);
        host.run("rollback").exits(0);
        assert_eq!(shown(&host)["maxPods"], 150);
        host.run("rollback").exits(0);
        assert!(!host.exists(&copy));
    }
}

#[test]
fn an_rke2_server_is_a_master_before_its_api_server_has_a_manifest() {
    for (unit, role) in [("rke2-server", "master"), ("rke2-agent", "worker")] {
        let host = rke2(unit);
        host.apply(one_file("/etc/a", "")).exits(0);
        assert_eq!(host.json("status")["role"], role);
    }
}

#[test]
fn an_rke2_server_is_a_master_from_the_start_or_once_that_costs_it_nothing() {
    let role = |host: &Host| host.json("status")["role"].take();
    let new = rke2("rke2-server");
    new.apply(one_file("/etc/a", "")).exits(0);
    assert_eq!(role(&new), "master");

    let old = rke2("rke2-server");
    old.write(SETTINGS, "role: worker\n");
    old.apply(config("worker/a", [file("/etc/a", "")])).exits(0);
    old.remove(SETTINGS)
        .run("apply")
        .exits(0)
        .says("keeps the role `worker`");
    old.apply(config("a", [file("/etc/a", "")])).exits(0);
    old.run("apply").exits(0).omits("keeps the role");
    assert_eq!(role(&old), "master");
    assert!(old.exists("/etc/a"));
}
