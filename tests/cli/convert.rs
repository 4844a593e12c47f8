//! `convert`, and the errors that lead to it.

mod masks;
mod pools;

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
