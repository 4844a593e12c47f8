//! Live sysctls and kernel modules.
//!
//! The daemon is stopped until the last step. Each step leaves the values that it found.

use crate::{
    harness::{Node, Vm, wait_for},
    objects::{files, policy},
};

const SYSCTLS: &str = "/etc/sysctl.d/90-test.conf";
const MODULES: &str = "/etc/modules-load.d/90-test.conf";
const MAPS: &str = "vm.max_map_count";
const DEFAULT_MAPS: &str = "65530";

fn sysctls(text: &str) -> String {
    files("sysctls", &[(SYSCTLS, text)])
        + &policy("sysctls", SYSCTLS, &["Restart systemd-sysctl.service"])
}

fn modules(text: &str) -> String {
    files("modules", &[(MODULES, text)])
        + &policy(
            "modules",
            MODULES,
            &["Restart systemd-modules-load.service"],
        )
}

fn live(node: &Node, key: &str) -> String {
    node.sh(&format!("sysctl -n {key}")).trim_end().to_owned()
}

/// One test, since cleaning the machine between tests takes as long as a step does.
#[test]
#[ignore = "needs the lab"]
fn live_state_follows_the_files() {
    let vm = Vm::shared();
    // The kubelet and its runtime have no part in this, and would take half of the machine's time.
    vm.sh("systemctl stop mcfgd kubelet containerd");
    a_sysctl_is_checked_read_back_and_restored(&vm);
    a_module_is_checked_loaded_and_never_unloaded(&vm);
    the_firewall_recipe_opens_a_port(&vm);
    a_skipped_systemd_sysctl_verifies_nothing(&vm);
    the_daemon_restores_live_values_after_a_kill_in_the_gate(&vm);
    vm.sh("systemctl start containerd kubelet");
    wait_for("the kubelet", || vm.kubelet_is_healthy());
}

fn a_sysctl_is_checked_read_back_and_restored(vm: &Node) {
    vm.apply(&sysctls("vm.max_map_cont = 1\n"))
        .exits(1)
        .says("90-test.conf:1:1")
        .says("did you mean `max_map_count`?");

    // systemd-sysctl sets the first, and fails on the second.
    vm.apply(&sysctls("vm.max_map_count = 100000\nvm.swappiness = 999\n"))
        .exits(3);
    assert_eq!(live(vm, MAPS), DEFAULT_MAPS);

    // The kernel takes this one without a word, and rounds it up.
    let pipe_size = live(vm, "fs.pipe-max-size");
    vm.apply(&sysctls("fs.pipe-max-size = 5000\n"))
        .exits(3)
        .says("fs.pipe-max-size is 8192, not 5000");
    assert_eq!(live(vm, "fs.pipe-max-size"), pipe_size);

    // Debian's own file sets fs.protected_fifos, as a distribution's sets the rp_filter that a CNI changes.
    vm.sh("sysctl -q fs.protected_fifos=0");
    vm.mcfgd("apply -f /examples/sysctl.yaml").exits(0);
    assert_eq!(live(vm, "fs.protected_fifos"), "0");
    assert_eq!(live(vm, MAPS), "262144");
    vm.sh("sysctl -q fs.inotify.max_user_instances=300");
    vm.mcfgd("delete 50-sysctl")
        .exits(0)
        .says("something else has set it since");
    assert_eq!(
        live(vm, "vm.max_map_count fs.inotify.max_user_instances"),
        format!("{DEFAULT_MAPS}\n300")
    );
}

fn a_module_is_checked_loaded_and_never_unloaded(vm: &Node) {
    vm.apply(&modules("dumy\n"))
        .exits(1)
        .says("has no module `dumy`");

    // systemd-modules-load skips a blacklisted module, and succeeds.
    let blacklist = files(
        "blacklist",
        &[("/etc/modprobe.d/test.conf", "blacklist eql\n")],
    );
    vm.apply(&(modules("nlmon\neql\n") + &blacklist))
        .exits(3)
        .says("the module eql did not load")
        .says("the module nlmon stays loaded until the next boot");

    // One key comes with the module of the same change, and one with an interface that does not exist yet.
    let keys = sysctls("net.ipv4.vs.conn_reuse_mode = 0\nnet.ipv4.conf.later0.rp_filter = 2\n");
    vm.feed("mcfgd apply -f /examples/module.yaml -f -", &keys)
        .wait()
        .exits(0)
        .says("once its network interface exists");
    assert_eq!(live(vm, "net.ipv4.vs.conn_reuse_mode"), "0");
    assert_eq!(vm.status()["verified"], true);
    vm.mcfgd("delete 50-module sysctls")
        .exits(0)
        .says("stay loaded until the next boot: ip_vs");
    vm.sh("modprobe -r ip_vs nlmon");
}

fn a_skipped_systemd_sysctl_verifies_nothing(vm: &Node) {
    let drop_in = "/run/systemd/system/systemd-sysctl.service.d/skip.conf";
    vm.write(drop_in, "[Unit]\nConditionPathExists=/absent\n");
    vm.sh("systemctl daemon-reload");
    vm.apply(&sysctls("vm.max_map_count = 100000\n"))
        .says("systemd skipped systemd-sysctl.service");
    assert_eq!(vm.status()["verified"], false);
    assert_eq!(live(vm, MAPS), DEFAULT_MAPS);
    vm.mcfgd("delete sysctls").exits(0);
    vm.sh(&format!(
        "rm {drop_in}; systemctl daemon-reload; systemctl start systemd-sysctl"
    ));
}

fn the_daemon_restores_live_values_after_a_kill_in_the_gate(vm: &Node) {
    // The app kills the command in the middle of the gate, and later fails with these files in place.
    let start = format!(
        "if [ -e {SYSCTLS} ]; then
           until grep -q '\"kernelSettled\":true' /var/lib/mcfgd/state.json; do sleep 0.1; done
           kill -KILL $(cat /run/command); exit 1
         fi; exec sleep infinity"
    );
    vm.write("/run/app", &start);
    vm.write(
        "/run/systemd/system/app.service",
        "[Service]\nExecStart=/bin/sh /run/app\n",
    );
    vm.sh("systemctl daemon-reload; systemctl start app");
    let keys = "vm.max_map_count user.max_user_namespaces";
    let earlier = live(vm, keys);
    let swappiness = live(vm, "vm.swappiness");

    let texts = [
        (
            SYSCTLS,
            "vm.max_map_count = 100000\nuser.max_user_namespaces = 7\nvm.swappiness = 7\n",
        ),
        (MODULES, "nlmon\n"),
    ];
    let actions = [
        "Restart systemd-modules-load.service",
        "Restart systemd-sysctl.service",
        "Restart app.service",
    ];
    let manifests = files("kernel", &texts) + &policy("kernel", "/etc", &actions);
    let killed = vm
        .feed("echo $$ >/run/command; exec mcfgd apply -f -", &manifests)
        .wait();
    assert!(!matches!(killed.code, 0 | 1 | 3), "{}", killed.stderr);
    assert_eq!(live(vm, keys), "100000\n7");

    vm.sh("sysctl -q vm.swappiness=8; systemctl start mcfgd");
    let last_record = || vm.history().pop().unwrap();
    wait_for("the rollback", || last_record()["result"] == "rolledBack");
    let reason = last_record()["reason"].to_string();
    assert!(reason.contains("the module nlmon stays loaded"), "{reason}");
    assert!(!vm.exists(SYSCTLS));
    assert_eq!(live(vm, keys), earlier);
    assert_eq!(live(vm, "vm.swappiness"), "8");
    vm.sh(&format!(
        "sysctl -q vm.swappiness={swappiness}; modprobe -r nlmon
        systemctl stop app; rm /run/systemd/system/app.service; systemctl daemon-reload"
    ));
}

fn the_firewall_recipe_opens_a_port(vm: &Node) {
    vm.write(
        "/etc/nftables.conf",
        "flush ruleset\ntable inet filter {\n chain input {\n type filter hook input priority 0\n tcp dport 9100 reject\n }\n}\n",
    );
    vm.sh("systemctl restart nftables; systemd-run -q -u web busybox httpd -f -p 127.0.0.1:9100 -h /etc");
    let is_open = || vm.try_sh("curl -sf http://127.0.0.1:9100/hostname").code == 0;
    assert!(!is_open());
    vm.mcfgd("apply -f /examples/firewall-port.yaml").exits(0);
    wait_for("the port to open", is_open);
    vm.sh("systemctl restart nftables");
    assert!(is_open());
    vm.mcfgd("delete 50-firewall-port").exits(0);
    assert!(!is_open());
    vm.sh("systemctl stop web nftables");
}
