//! `kubelet show`, `kubelet enable`, `kubelet set`, `new`, and the kubelet's part of `validate`.

mod distributions;
mod reservations;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Host, SETTINGS, assert_same, config, file, unchecked};

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const VENDOR: &str = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";
const OURS: &str = "/etc/systemd/system/kubelet.service.d/90-mcfgd-config-dir.conf";
const SNIPPETS: &str = "/etc/kubernetes/kubelet.conf.d";

fn command(words: &str) -> String {
    let own = "--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml";
    format!(
        "[Service]\nEnvironment=\"OWN={own}\"\nEnvironmentFile=-/etc/default/kubelet\nExecStart=\nExecStart={words}\n"
    )
}

fn stock() -> Host {
    let host = Host::new();
    host.write(
        "/usr/lib/systemd/system/kubelet.service",
        "[Service]\nExecStart=/usr/bin/kubelet\n",
    );
    host.write(VENDOR, command("/usr/bin/kubelet $OWN $EXTRA"));
    host.write(
        "/var/lib/kubelet/config.yaml",
        format!("{HEADER}clusterDomain: cluster.local\n"),
    );
    host
}

fn enabled() -> Host {
    let host = stock();
    generate_and_apply(&host, "kubelet enable");
    host
}

/// Neither command may warn.
#[track_caller]
fn generate_and_apply(host: &Host, arguments: &str) {
    let manifests = host.run(arguments);
    host.apply(&manifests.exits(0).omits("warning").stdout)
        .exits(0)
        .omits("warning");
}

fn shown(host: &Host) -> Value {
    host.json("kubelet show")["config"].take()
}

#[test]
fn the_api_server_keeps_a_way_into_the_kubelet() {
    let host = enabled();
    let open = "authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}";
    host.write("/var/lib/kubelet/config.yaml", format!("{HEADER}{open}\n"));
    let path = format!("{SNIPPETS}/a.conf");
    let snippet = |more: &str| {
        let text = format!("{HEADER}authentication: {{anonymous: {{enabled: false}}, {more}}}\n");
        config("a", [file(&path, text)])
    };
    let flag = config(
        "a",
        [file(
            "/etc/default/kubelet",
            "EXTRA=--anonymous-auth=false\n",
        )],
    );
    for closed in [snippet(""), flag] {
        host.apply(closed)
            .exits(1)
            .says("would refuse every request");
    }
    let no_logs = format!("{HEADER}enableDebuggingHandlers: false\n");
    host.apply(config("a", [file(&path, no_logs)]))
        .exits(1)
        .says("`kubectl logs`, `exec` and `port-forward` would fail");
    for way_in in ["webhook: {enabled: true}", "x509: {clientCAFile: /ca.crt}"] {
        host.apply(snippet(way_in)).exits(0).omits("every request");
    }
    host.apply(unchecked(&snippet(""), &[&path]))
        .exits(0)
        .says("every request");
    host.apply(snippet("webhook: {cacheTTL: 10s}")).exits(0);
}

#[test]
fn settings_add_up_and_delete_unsets_one() {
    let host = stock();
    let (tree, defaults) = (host.tree(), shown(&host));
    generate_and_apply(&host, "kubelet enable");
    generate_and_apply(&host, "kubelet set maxPods=150 systemReserved.cpu=1");
    generate_and_apply(
        &host,
        "kubelet set maxPods=200 evictionHard.memory.available=500Mi systemReserved.memory=1Gi",
    );
    let config = shown(&host);
    assert_eq!(
        [&config["maxPods"], &config["systemReserved"]],
        [&json!(200), &json!({"cpu": "1", "memory": "1Gi"})]
    );
    assert_eq!(config["evictionHard"]["memory.available"], "500Mi");

    host.run("delete 60-worker-kubelet-maxpods")
        .exits(0)
        .says("maxPods: 200 → 110")
        .says("Restart kubelet.service");
    assert_eq!(shown(&host)["systemReserved"], config["systemReserved"]);
    let keys = [
        "systemreserved.cpu",
        "systemreserved.memory",
        "evictionhard.memory.available",
    ];
    let names = keys.map(|key| format!("60-worker-kubelet-{key}")).join(" ");
    host.run(&format!("delete {names} 50-worker-kubelet-enable"))
        .exits(0);
    assert_eq!(shown(&host), defaults);
    assert_same(&host.tree(), &tree);
}

#[test]
fn show_names_each_source() {
    let host = enabled();
    generate_and_apply(&host, "kubelet set maxPods=200");
    host.write("/etc/default/kubelet", "EXTRA=--port=10260\n");
    host.write(
        &format!("{SNIPPETS}/10-theirs.conf"),
        format!("{HEADER}providerID: \"a\\e[2Jb\"\n"),
    );
    assert_eq!(
        host.json("kubelet show maxPods port clusterDomain providerID eventBurst")["sources"],
        json!({
            "maxPods": {"type": "snippet", "file": format!("{SNIPPETS}/60-maxpods.conf"), "object": "60-worker-kubelet-maxpods"},
            "providerID": {"type": "snippet", "file": format!("{SNIPPETS}/10-theirs.conf"), "object": null},
            "port": {"type": "flag", "flag": "--port", "file": "/etc/default/kubelet", "object": null},
            "clusterDomain": {"type": "base", "file": "/var/lib/kubelet/config.yaml"},
            "eventBurst": {"type": "default"},
        })
    );
    host.run("kubelet show")
        .exits(0)
        .says("60-maxpods.conf (60-worker-kubelet-maxpods)")
        .omits("\x1b");
    host.run("kubelet show maxpod")
        .exits(1)
        .says("did you mean `maxPods`?");
    Host::new()
        .run("kubelet show")
        .exits(1)
        .says("there is no kubelet.service");
}

#[test]
fn enable_keeps_the_nodes_command_and_follows_it() {
    let host = enabled();
    let line =
        |words: &str| format!("[Service]\nExecStart=\nExecStart={words} --config-dir={SNIPPETS}\n");
    assert_eq!(host.read(OURS), line("/usr/bin/kubelet $OWN $EXTRA"));

    host.write(VENDOR, command("/usr/bin/kubelet $OWN ${ONE} $EXTRA"));
    host.write("/etc/default/kubelet", "ONE=--node-ip=192.0.2.1\n");
    host.run("status").exits(0).says("--node-ip").says(VENDOR);
    generate_and_apply(&host, "kubelet enable");
    assert_eq!(host.read(OURS), line("/usr/bin/kubelet $OWN ${ONE} $EXTRA"));

    let late = stock();
    late.write(
        "/etc/systemd/system/kubelet.service.d/override.conf",
        command("/usr/bin/kubelet $OWN -v=2"),
    );
    generate_and_apply(&late, "kubelet enable");
    generate_and_apply(&late, "kubelet set maxPods=200");
    assert_eq!(
        [
            &shown(&late)["maxPods"],
            &shown(&late)["logging"]["verbosity"]
        ],
        [200, 2]
    );
}

#[test]
fn enable_says_when_it_cannot_or_need_not() {
    stock()
        .write(VENDOR, command("/opt/start.sh"))
        .run("kubelet enable")
        .exits(1)
        .says("another program");
    let host = stock();
    host.write(
        VENDOR,
        command("/usr/bin/kubelet $OWN --config-dir=/etc/own.d"),
    );
    host.run("kubelet enable")
        .exits(1)
        .says("already reads snippets from /etc/own.d");
    generate_and_apply(&host, "kubelet set maxPods=200");
    assert!(host.exists("/etc/own.d/60-maxpods.conf"));
}

#[test]
fn set_reads_each_value_by_its_keys_type() {
    let host = enabled();
    generate_and_apply(
        &host,
        "kubelet set maxPods=0200 providerID=on seccompDefault=true memoryThrottlingFactor=0.8 reservedSystemCPUs=0 \
         allowedUnsafeSysctls=net.*,kernel.sem kubeReserved={\"pid\":100,\"memory\":\"1Gi\"} evictionHard.imagefs.available=null \
         registerWithTaints=[{\"key\":\"a\",\"effect\":\"NoSchedule\"}] staticPodURLHeader.Token=hunter2",
    );
    let config = shown(&host);
    for (key, value) in [
        ("maxPods", json!(200)),
        ("providerID", json!("on")),
        ("seccompDefault", json!(true)),
        ("memoryThrottlingFactor", json!(0.8)),
        ("reservedSystemCPUs", json!("0")),
        ("allowedUnsafeSysctls", json!(["net.*", "kernel.sem"])),
        ("kubeReserved", json!({"pid": "100", "memory": "1Gi"})),
        (
            "registerWithTaints",
            json!([{"key": "a", "effect": "NoSchedule"}]),
        ),
        ("staticPodURLHeader", json!({"Token": ["<hidden>"]})),
    ] {
        assert_eq!(config[key], value, "{key}");
    }
    assert_eq!(config["evictionHard"].get("imagefs.available"), None);
    assert_eq!(
        host.mode(&format!("{SNIPPETS}/60-staticpodurlheader.token.conf")),
        0o600
    );
}

#[test]
fn a_warning_is_printed_once_in_a_pipe() {
    let host = enabled();
    let set = host.run("kubelet set maxPods=5");
    set.exits(0).says("far outside the usual");
    for command in ["plan -f -", "apply -f -"] {
        host.pipe(command, &set.stdout)
            .exits(0)
            .omits("far outside the usual");
    }
    let result = host.pipe("plan -o json -f -", &set.stdout).json();
    assert!(
        result["diagnostics"]
            .to_string()
            .contains("far outside the usual")
    );
}

#[test]
fn set_prints_nothing_unless_all_is_right() {
    let host = enabled();
    for (arguments, words) in [
        ("maxPods", "is not KEY=VALUE"),
        ("maxPod=1", "did you mean `maxPods`?"),
        ("maxPods=lots", "a whole number"),
        ("maxPods=", "a whole number"),
        ("maxPods=200 maxPods=210", "given twice"),
        ("clusterdomain=x", "managed by the platform"),
        ("imageGCHighThresholdPercent=70", "must be below"),
        ("systemReserved={}", "an empty map"),
        ("kind=Pod", "not a setting"),
        ("../../x=1", "no such setting"),
        ("logging={", "invalid YAML"),
    ] {
        let refusal = host.run(&format!("kubelet set podPidsLimit=100 {arguments}"));
        assert_eq!(refusal.exits(1).says(words).stdout, "");
    }
    host.write(
        SETTINGS,
        "extraKubeletKeys: [brandNew]\nprotectedKubeletKeys: [maxPods]\n",
    );
    generate_and_apply(&host, "kubelet set brandNew=5");
    host.run("kubelet set maxPods=200")
        .exits(1)
        .says("managed by the platform");
}

#[test]
fn set_works_away_from_a_node_and_drains_for_a_manager_policy() {
    let list =
        Host::new().json("--role gpu kubelet set cpuManagerPolicy=static kubeReserved.cpu=1");
    let summary = |item: &Value| {
        assert_eq!(
            item["metadata"]["labels"],
            json!({"machineconfiguration.alauda.io/role": "gpu"})
        );
        let actions = item["spec"]["nodeDisruptionPolicy"]["files"][0]["actions"].as_array()?;
        Some(json!([
            item["metadata"]["name"],
            Vec::from_iter(actions.iter().map(|action| &action["type"]))
        ]))
    };
    assert_eq!(
        Value::from_iter(list["items"].as_array().unwrap().iter().filter_map(summary)),
        json!([
            ["60-gpu-kubelet-cpumanagerpolicy", ["Drain", "Restart"]],
            ["60-gpu-kubelet-kubereserved.cpu", ["Restart"]]
        ])
    );
    stock()
        .run("kubelet set maxPods=200")
        .exits(0)
        .says("does not read snippets yet");
}

#[test]
fn set_drains_for_reserved_cpus_only_under_strict_reservation() {
    let host = enabled();
    host.run("kubelet set reservedSystemCPUs=0")
        .exits(0)
        .omits("Drain");
    let strict = "cpuManagerPolicy=static cpuManagerPolicyOptions.strict-cpu-reservation=true";
    generate_and_apply(&host, &format!("kubelet set {strict} reservedSystemCPUs=0"));
    host.write(
        "/var/lib/kubelet/cpu_manager_state",
        r#"{"policyName":"static"}"#,
    );
    generate_and_apply(&host, "kubelet set reservedSystemCPUs=0-1");
    // The same value again must not take the drain out of the policy.
    host.run("kubelet set reservedSystemCPUs=0-1")
        .exits(0)
        .says("Drain");
    host.run("kubelet set maxPods=200").exits(0).omits("Drain");
}

#[test]
fn a_generator_says_when_the_role_is_a_guess() {
    let host = stock();
    let commands = [
        "kubelet enable",
        "kubelet set maxPods=200",
        "new motd /etc/motd=-",
    ];
    commands
        .iter()
        .for_each(|command| _ = host.run(command).exits(0).omits("--role"));
    host.write("/var/lib/mcfgd/state.json", "{");
    for command in commands {
        assert!(
            host.run(command)
                .exits(0)
                .stderr
                .contains("the role `worker` is a guess"),
            "{command}"
        );
        host.run(&format!("{command} --role gpu"))
            .exits(0)
            .omits("a guess");
    }
    host.write(SETTINGS, "role: gpu\n")
        .run("kubelet enable")
        .exits(0)
        .omits("a guess");
}

#[test]
fn new_carries_any_bytes_and_the_policy() {
    let host = enabled();
    let files = [
        ("text", "é #\"%+\\\r\n".into()),
        ("binary", vec![0, 255]),
        ("empty", vec![]),
        ("large", vec![b'x'; 1 << 20]),
    ];
    for (name, bytes) in &files {
        host.write(&format!("/from/{name}"), bytes);
    }
    host.chmod("/from/binary", 0o775)
        .chmod("/from/empty", 0o640);
    let pairs = files
        .each_ref()
        .map(|(name, _)| format!("/opt/{name}=root/from/{name}"))
        .join(" ");
    let manifests = host.run(&format!(
        "new things {pairs} --daemon-reload --restart kubelet"
    ));
    assert!(manifests.exits(0).stdout.len() < 8 << 10);
    host.apply(&manifests.stdout)
        .exits(0)
        .says("DaemonReload")
        .says("Restart kubelet.service");
    for ((name, bytes), mode) in files.iter().zip([0o644, 0o755, 0o600, 0o644]) {
        let path = format!("/opt/{name}");
        assert!(
            fs::read(host.path(&path)).unwrap() == *bytes && host.mode(&path) == mode,
            "{name}"
        );
    }

    let snippet = host.pipe(
        &format!("new pods {SNIPPETS}/a.conf=- --mode 640"),
        format!("{HEADER}maxPods: 200\n"),
    );
    host.apply(&snippet.exits(0).stdout)
        .exits(0)
        .says("Restart kubelet.service");
    assert_eq!(host.mode(&format!("{SNIPPETS}/a.conf")), 0o640);
}

#[test]
fn new_refuses_what_apply_would() {
    let host = Host::new();
    for (arguments, code, words) in [
        ("Motd /etc/motd=-", 1, "cannot be an object's name"),
        ("a /etc/motd=missing", 1, "missing"),
        ("a /etc/motd=root", 1, "is a folder"),
        ("a /etc/a=- /etc/b=-", 1, "named twice"),
        ("a /etc/systemd/system/a.service=-", 1, "unit file"),
        (
            "a /etc/kubernetes/kubelet.conf.d/a.conf=-",
            1,
            "would not start",
        ),
        ("a motd=/etc/motd", 2, "the node's path comes first"),
        ("a /etc/motd=- --mode 999", 2, "octal"),
        ("a /etc/motd=- --reboot --drain", 2, "cannot be used with"),
    ] {
        assert_eq!(
            host.pipe(&format!("new {arguments}"), "text\n")
                .exits(code)
                .says(words)
                .stdout,
            ""
        );
    }
}

#[test]
fn validate_is_sure_once_it_has_the_base_file_and_the_version() {
    let host = Host::new();
    host.write(
        "/base.yaml",
        format!("{HEADER}imageGCLowThresholdPercent: 75\n"),
    );
    let validate = |body: &str, options: &str| {
        let manifest = config(
            "a",
            [file(
                &format!("{SNIPPETS}/a.conf"),
                format!("{HEADER}{body}\n"),
            )],
        );
        host.pipe(&format!("validate - {options}"), manifest)
    };
    validate("imageGCHighThresholdPercent: 78", "")
        .exits(0)
        .says("unless the node's base file mends it");
    validate(
        "imageGCHighThresholdPercent: 78",
        "--base-config root/base.yaml",
    )
    .exits(0)
    .omits("warning");
    validate(
        "imageGCHighThresholdPercent: 70",
        "--base-config root/base.yaml",
    )
    .exits(1)
    .says("(75) must be below");
    validate("singleProcessOOMKill: true", "")
        .exits(0)
        .says("on 1.30 to 1.31");
    validate("singleProcessOOMKill: true", "--kubelet-version v1.31.4")
        .exits(1)
        .says("came with 1.32");
    validate("singleProcessOOMKill: 'yes'", "")
        .exits(1)
        .says("came with 1.32")
        .says("must be true or false");
    validate("singleProcessOOMKill: true\nport: -1", "")
        .exits(1)
        .says("Refused: 1 error.");
    validate("", "--kubelet-version latest").exits(2);
}
