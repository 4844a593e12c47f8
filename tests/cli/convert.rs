//! `convert`, and the errors that lead to it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::Host;

const WORKERS: &str =
    "{matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}";
const BUTANE: &str = "variant: fcos\nversion: 1.5.0\n";

fn openshift(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: machineconfiguration.openshift.io/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

fn kubelet_config(name: &str, selector: &str, rest: &str) -> String {
    openshift(
        "KubeletConfig",
        name,
        &format!("{{machineConfigPoolSelector: {selector}, {rest}}}"),
    )
}

fn runtime_config(settings: &str) -> String {
    let spec =
        format!("{{machineConfigPoolSelector: {WORKERS}, containerRuntimeConfig: {settings}}}");
    openshift("ContainerRuntimeConfig", "runtime", &spec)
}

/// The output, which a cluster must accept.
#[track_caller]
fn convert(options: &str, source: &str) -> String {
    let host = Host::new();
    let yaml = host
        .pipe(&format!("convert {options} -"), source)
        .exits(0)
        .stdout
        .clone();
    host.pipe("validate --cluster -", &yaml).exits(0);
    yaml
}

/// The actions by path, of all policies that `convert` prints.
fn policies(options: &str, source: &str) -> Value {
    let list = Host::new()
        .pipe(&format!("convert -o json {options} -"), source)
        .exits(0)
        .json();
    let objects = list["items"].as_array().unwrap().iter();
    let files = objects.filter_map(|it| it["spec"]["nodeDisruptionPolicy"]["files"].as_array());
    let word = |action: &Value| {
        let unit = action["restart"]["serviceName"].as_str();
        unit.unwrap_or(action["type"].as_str().unwrap()).to_owned()
    };
    let entry = |policy: &Value| {
        let actions = Vec::from_iter(policy["actions"].as_array().unwrap().iter().map(word));
        (
            policy["path"].as_str().unwrap().to_owned(),
            actions.join(" "),
        )
    };
    files.flatten().map(entry).collect()
}

#[test]
fn butane_gives_its_files_keys_and_unit_states() {
    let source = format!(
        "{BUTANE}
storage:
  files:
    - {{path: /etc/sysctl.d/a.conf, mode: 0600, contents: {{inline: \"vm.swappiness=1\\n\"}}}}
    - {{path: /etc/empty}}
systemd:
  units:
    - {{name: a.timer, enabled: true}}
    - {{name: b.service, enabled: true, mask: true, dropins: [{{name: own.conf, contents: ''}}]}}
passwd:
  users:
    - name: core
      ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f]
"
    );
    let host = Host::new();
    host.write("/etc/passwd", "core:x:1000:1000::/home/core:/bin/sh\n");
    host.apply(convert("--role worker", &source)).exits(0);
    assert_eq!(host.mode("/etc/sysctl.d/a.conf"), 0o600);
    assert_eq!(host.read("/etc/empty"), "");
    assert!(
        host.read("/home/core/.ssh/authorized_keys")
            .contains("ssh-ed25519")
    );
    let enable = "/etc/systemd/system/multi-user.target.d/50-enable-a.timer.conf";
    let mask = "/etc/systemd/system/b.service.d/zz-mask.conf";
    assert_eq!(host.read(enable), "[Unit]\nWants=a.timer\n");
    assert_eq!(host.read(mask), "[Unit]\nConditionPathExists=!/\n");
    let expected = json!({
        "/etc/sysctl.d/a.conf": "systemd-sysctl.service",
        "/etc/systemd/system/b.service.d/own.conf": "b.service",
        enable: "DaemonReload a.timer",
        mask: "DaemonReload b.service",
    });
    assert_eq!(policies("--role worker", &source), expected);
}

#[test]
fn an_ignition_file_of_version_2_in_a_folder_is_named_after_the_file() {
    let file = |text: &str, append: bool| {
        let contents = json!({"source": format!("data:,{text}"), "verification": {}});
        json!({"filesystem": "root", "path": "/etc/a", "append": append, "contents": contents, "user": {}})
    };
    let config = json!({
        "ignition": {"version": "2.2.0", "config": {}, "timeouts": {}},
        "networkd": {},
        "storage": {"files": [file("one", false), file("two", true)]},
        "systemd": {"units": [{"name": "a.service", "enable": true}]},
    });
    let host = Host::new();
    host.write("/in/My_Node.ign", config.to_string());
    host.run("convert root/in").exits(1).says("give --role");
    let output = host.run("convert --role worker root/in");
    output
        .exits(0)
        .says("name: my-node")
        .says("Wants=a.service");
    host.pipe("validate --cluster -", &output.stdout).exits(0);
    host.apply(&output.stdout).exits(0);
    assert_eq!(host.read("/etc/a"), "onetwo");
}

#[test]
fn a_kubelet_config_suits_the_host() {
    let source = kubelet_config(
        "cpu",
        WORKERS,
        "autoSizingReserved: true, logLevel: 4, kubeletConfig: {cpuManagerPolicy: static, systemReserved: {cpu: 1500m}}",
    );
    let yaml = convert("", &source);
    for text in [
        "cpu: 1500m",
        "memory: auto",
        "verbosity: 4",
        "--config-dir=",
    ] {
        assert!(yaml.contains(text), "{text}: {yaml}");
    }
    let snippet = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/55-cpu.conf";
    assert_eq!(
        policies("--host rke2", &source),
        json!({snippet: "Drain rke2-agent.service"})
    );
    Host::new()
        .pipe("convert --host k0s -", &source)
        .exits(1)
        .says("worker profile");
}

#[test]
fn the_role_comes_from_the_selector_and_then_from_the_option() {
    let pool = openshift(
        "MachineConfigPool",
        "infra, labels: {size: big}",
        "{nodeSelector: {matchLabels: {infra: ''}}, machineConfigSelector: \
         {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [worker, infra]}]}}",
    );
    let built_in = "{matchExpressions: [{key: machineconfiguration.openshift.io/mco-built-in, operator: Exists}]}";
    for (selector, roles) in [
        (WORKERS, "worker"),
        (
            "{matchLabels: {pools.operator.machineconfiguration.openshift.io/gpu: ''}}",
            "gpu",
        ),
        ("{matchLabels: {size: big}}", "infra"),
        (built_in, "master worker"),
        ("{matchLabels: {size: small}}", "spare"),
    ] {
        let source = kubelet_config("a", selector, "kubeletConfig: {maxPods: 50}") + &pool;
        let yaml = convert("--role spare --host openshift", &source);
        let mut found = Vec::from_iter(
            yaml.lines()
                .filter_map(|line| Some(line.split_once("/role: ")?.1)),
        );
        found.dedup();
        assert_eq!(found.join(" "), roles, "{yaml}");
        assert!(!yaml.contains("openshift.io"), "{yaml}");
    }
}

#[test]
fn a_selector_that_matches_nothing_never_passes_in_silence() {
    let source = kubelet_config(
        "a",
        "{matchLabels: {size: small}}",
        "kubeletConfig: {maxPods: 50}",
    );
    let host = Host::new();
    let run = |source: &str| host.pipe("convert --role worker -", source);
    run(&source).exits(0).says("so it gets the role worker");
    let pool = openshift(
        "MachineConfigPool",
        "worker",
        "{nodeSelector: {matchLabels: {worker: ''}}}",
    );
    for selector in [
        "{matchLabels: {size: small}}",
        "{}",
        &WORKERS.replace("/worker", "/wroker"),
    ] {
        let output = run(&(kubelet_config("a", selector, "kubeletConfig: {maxPods: 50}") + &pool));
        output.exits(1).says("selects no pool");
        assert!(!output.stdout.contains("maxPods"), "{selector}");
    }
}

#[test]
fn a_custom_pools_file_wins_and_then_the_one_that_openshift_numbered_highest() {
    let gpu = WORKERS.replace("/worker", "/gpu");
    let numbered = |name, number| {
        format!(
            "{name}, annotations: {{machineconfiguration.openshift.io/mc-name-suffix: '{number}'}}"
        )
    };
    for (kind, settings) in [
        ("KubeletConfig", "kubeletConfig: {maxPods: 50}"),
        (
            "ContainerRuntimeConfig",
            "containerRuntimeConfig: {logLevel: warn}",
        ),
    ] {
        let object = |name: &str, selector: &str| {
            openshift(
                kind,
                name,
                &format!("{{machineConfigPoolSelector: {selector}, {settings}}}"),
            )
        };
        let source = object("a", &gpu)
            + &object(&numbered("b", "2"), WORKERS)
            + &object(&numbered("c", "1"), WORKERS)
            + &object(&numbered("d", ""), WORKERS);
        let policies = policies("--host openshift", &source);
        let paths = BTreeSet::from_iter(policies.as_object().unwrap().keys());
        let names = Vec::from_iter(paths.iter().map(|path| path.rsplit('-').next().unwrap()));
        assert_eq!(
            names,
            ["d.conf", "c.conf", "b.conf", "a.conf"],
            "{policies}"
        );
    }
}

#[test]
fn objects_of_two_kinds_may_share_a_name_and_stand_in_a_json_array() {
    let object = |kind: &str, spec: Value| json!({"kind": kind, "metadata": {"name": "limits"}, "spec": spec});
    let source = json!([
        object("KubeletConfig", json!({"kubeletConfig": {"maxPods": 50}})),
        object(
            "ContainerRuntimeConfig",
            json!({"containerRuntimeConfig": {"logSizeMax": "50Mi"}})
        ),
    ]);
    let yaml = convert("--role worker", &source.to_string());
    assert!(
        yaml.contains("maxPods: 50") && yaml.contains("containerLogMaxSize: 50Mi"),
        "{yaml}"
    );
}

#[test]
fn the_later_object_decides_whether_a_unit_is_masked() {
    let config = |name: &str, mask: bool| {
        let units = json!([{"name": "a.service", "mask": mask}]);
        let spec =
            json!({"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}});
        openshift("MachineConfig", name, &spec.to_string())
    };
    for is_masked in [false, true] {
        let source = config("b", is_masked) + &config("a", !is_masked);
        let host = Host::new();
        host.apply(convert("--role worker", &source)).exits(0);
        let drop_in = host.read("/etc/systemd/system/a.service.d/zz-mask.conf");
        assert_eq!(drop_in.contains("ConditionPathExists"), is_masked);
    }
    let for_masters = "a, labels: {machineconfiguration.openshift.io/role: master}";
    let yaml = convert(
        "--role worker",
        &(config(for_masters, true) + &config("b", false)),
    );
    assert!(!yaml.contains("Not masked"), "{yaml}");
}

#[test]
fn a_node_refuses_a_drop_in_that_masks_a_unit_it_needs() {
    for unit in ["kubelet.service", "mcfgd.service", "dbus.socket"] {
        let drop_in = json!({"name": "off.conf", "contents": "[Unit]\nConditionPathExists=!/\n"});
        let units = json!([{"name": unit, "dropins": [drop_in]}]);
        let spec =
            json!({"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}});
        let source = openshift("MachineConfig", "a", &spec.to_string());
        for command in ["validate -", "apply -f -"] {
            Host::new()
                .pipe(command, &source)
                .exits(1)
                .says("the node needs it");
        }
    }
}

#[test]
fn the_usual_policies_name_only_units_that_the_host_has() {
    let secret = "/var/lib/kubelet/config.json";
    let mirrors = "/etc/containers/registries.conf.d/a.conf";
    let files = json!([
        {"path": secret, "mode": 0o600, "contents": {"inline": "{\"auths\": {}}"}},
        {"path": mirrors, "contents": {"inline": ""}},
    ]);
    let source = format!("{BUTANE}storage: {{files: {files}}}");
    for (host, expected) in [
        (
            "kubeadm",
            json!({secret: "kubelet.service", mirrors: "None"}),
        ),
        ("k3s", json!({secret: "k3s-agent.service", mirrors: "None"})),
        (
            "openshift",
            json!({secret: "kubelet.service", mirrors: "Reload"}),
        ),
    ] {
        assert_eq!(
            policies(&format!("--role worker --host {host}"), &source),
            expected
        );
    }
    Host::new()
        .pipe("convert --role worker -", &source)
        .exits(0)
        .says("is for crio.service");
}

#[test]
fn a_runtime_config_goes_to_the_kubelet_and_to_the_hosts_runtime() {
    let source =
        runtime_config("{pidsLimit: 2048, logSizeMax: 50Mi, logLevel: debug, overlaySize: '0'}")
            + &kubelet_config("pods", WORKERS, "kubeletConfig: {maxPods: 50}");
    let yaml = convert("", &source);
    for text in ["podPidsLimit: 2048", "containerLogMaxSize: 50Mi", "[debug]"] {
        assert!(yaml.contains(text), "{text}: {yaml}");
    }
    assert_eq!(
        policies("", &source)["/etc/containerd/config.toml"],
        "containerd.service"
    );
    let source = runtime_config("{defaultRuntime: crun, logSizeMax: '-1'}");
    assert!(convert("--host openshift", &source).contains("default_runtime = \"crun\""));
    Host::new()
        .pipe("convert --host openshift -", &source)
        .exits(0)
        .says("always rotates logs");
    let expected = json!({"/etc/crio/crio.conf.d/55-runtime.conf": "crio.service"});
    assert_eq!(policies("--host openshift", &source), expected);
}

#[test]
fn an_export_keeps_its_own_policies_and_loses_what_openshift_generated() {
    let spec = "{config: {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/sysctl.d/a.conf, contents: {source: 'data:,'}}]}}}";
    let generated =
        "b, annotations: {machineconfiguration.openshift.io/generated-by-controller-version: x}";
    let own = "{managementState: Managed, nodeDisruptionPolicy: {files: [{path: /etc/sysctl.d, actions: [{type: Reboot}]}]}}";
    let source = openshift("MachineConfig", "a", spec)
        + &openshift("MachineConfig", generated, "{fips: true}")
        + &openshift("MachineConfiguration", "cluster", own);
    convert("--role master", &source);
    assert_eq!(
        policies("--role master", &source),
        json!({"/etc/sysctl.d": "Reboot"})
    );
}

#[test]
fn what_cannot_move_is_named_and_only_its_source_is_left_out() {
    let butane = |text: &str| format!("---\n{BUTANE}{text}\n");
    let unit = |fields: &str| butane(&format!("systemd: {{units: [{{{fields}}}]}}"));
    let good = kubelet_config("good", WORKERS, "kubeletConfig: {maxPods: 50}");
    let alone = convert("--host kubeadm", &good);
    for (source, words) in [
        (
            unit("name: a.service, contents: x, enabled: true"),
            "before-kubelet.yaml",
        ),
        (unit("name: a.mount, contents: x"), "mount.yaml"),
        (unit("name: a.timer, contents: x"), "unit-on.yaml"),
        (
            unit("name: a.service, enabled: false"),
            "write `mask: true`",
        ),
        (unit("name: a@.service, enabled: true"), "is a template"),
        (unit("name: a.service, enabled: 'yes'"), "must be a boolean"),
        (
            unit("name: \"a.service\\nb.service\", enabled: true"),
            "is not a unit's name",
        ),
        (butane("openshift: {kernel_arguments: [a]}"), "sysctl.yaml"),
        (butane("openshift: {extensions: [a]}"), "OS image"),
        (butane("grub: {users: [a]}"), "`grub` cannot move"),
        (
            butane("storage: {filesystems: [{device: /dev/a}]}"),
            "mount.yaml",
        ),
        (
            butane("storage: {files: [{path: /a, contents: {local: a}}]}"),
            "--files-dir",
        ),
        (
            butane("storage: {files: [{path: /a, content: {inline: a}}]}"),
            "did you mean `contents`",
        ),
        (
            butane("storage: {files: [{path: /a, contents: {source: ''}}]}"),
            "empty or missing",
        ),
        (
            kubelet_config("a", WORKERS, "kubeletConfig: {maxPod: 5}"),
            "maxPods",
        ),
        (
            kubelet_config("a", WORKERS, "kubeletConfig: {clusterDomain: a}"),
            "clusterDomain",
        ),
        (
            kubelet_config("a", WORKERS, "tlsSecurityProfile: {type: Old}"),
            "tlsMinVersion",
        ),
        (runtime_config("{overlaySize: 8G}"), "ephemeral-storage"),
        (
            runtime_config("{defaultRuntime: crun}"),
            "runtime-handler.yaml",
        ),
        (
            unit("name: kubelet.service, mask: true"),
            "the node needs it",
        ),
        (
            unit("name: containerd.service, mask: true"),
            "the node needs it",
        ),
        (unit("name: dbus.socket, mask: true"), "the node needs it"),
        ("---\nvariant: fcso\nversion: 1.5.0\n".to_owned(), "fcos"),
        (
            openshift(
                "MachineConfig",
                "a, annotations: {machineconfiguration.openshift.io/role: master}",
                "{}",
            ),
            "move it to `labels`",
        ),
        (
            openshift(
                "MachineConfiguration",
                "cluster",
                "{managementState: Unmanaged}",
            ),
            "managementState",
        ),
        (
            kubelet_config(
                "a",
                "{matchLabels: {pools.operator.machineconfiguration.openshift.io/master: 'true'}}",
                "kubeletConfig: {maxPods: 5}",
            ),
            "selects no pool",
        ),
        ("---\nkind: Pod\n".to_owned(), "nothing that corresponds"),
    ] {
        let host = Host::new();
        let output = host.pipe("convert --role worker --host kubeadm -", source + &good);
        output
            .exits(1)
            .says(words)
            .says("<stdin>:")
            .says("Converted 1 of 2");
        assert_eq!(output.stdout, alone, "{words}");
    }
}

#[test]
fn sources_that_clash_give_no_output() {
    let config =
        |pods| kubelet_config("a", WORKERS, &format!("kubeletConfig: {{maxPods: {pods}}}"));
    let output = Host::new().pipe("convert -", config(50) + &config(60));
    output.exits(1).says("two MachineConfigs named a");
    assert_eq!(output.stdout, "");
}

#[test]
fn validate_names_the_command() {
    let host = Host::new();
    let masks =
        "{config: {ignition: {version: 3.2.0}, systemd: {units: [{name: a.service, mask: true}]}}}";
    let masks = openshift("MachineConfig", "a", masks);
    host.pipe("validate -", &masks)
        .exits(0)
        .says("warning")
        .says("mcfgd convert");
    host.pipe("validate --cluster -", &masks)
        .exits(1)
        .says("mcfgd convert");
    for source in [
        kubelet_config("a", WORKERS, "kubeletConfig: {}"),
        runtime_config("{}"),
        BUTANE.to_owned(),
        "{\"ignition\": {\"version\": \"3.2.0\"}}".to_owned(),
    ] {
        for command in ["validate -", "validate --cluster -", "apply -f -"] {
            host.pipe(command, &source).exits(1).says("mcfgd convert");
        }
    }
}
