//! The deb and the rpm, made from the binary under test.

mod images;

use std::{path::PathBuf, process::Command, sync::LazyLock};

use crate::harness::{BINARY, Lab, Node, Output, Process, prepare, source, wait_for};

const UNITS: &str = "mcfgd.service mcfgd-boot.service mcfgd-controller.service";

/// Holds release 1 of each package, and release 2 to upgrade to.
static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    prepare();
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("packages");
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    for (release, formats) in [("1", "deb,rpm,sysext"), ("2", "deb,rpm")] {
        let mut build = Command::new(source("packaging/build"));
        // The binary under test is linked against this machine's glibc, whichever that is.
        build
            .args(["--binary", BINARY, "--glibc", "2.99", "--only", formats])
            .args(["--release", release, "--out"])
            .arg(folder.join(release));
        Process::start(build, "").wait().success();
    }
    folder
});

fn run_among_packages(command: &str) -> Output {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .current_dir(PACKAGES.join("1"))
        .env("PACKAGING", source("packaging"));
    Process::start(shell, "").wait()
}

fn node_with_packages() -> Node {
    let packages = &*PACKAGES;
    let node = Lab::new().create_bare(1);
    node.copy_in(packages, "/packages");
    node
}

/// Puts one of the installed examples into the manifest folder, in one step.
fn drop_example(node: &Node, files: &str) {
    node.sh(&format!(
        "cd /usr/share/doc/mcfgd/examples; for file in {files}; do cat $file; echo ---; done >/etc/mcfgd/new
         mv /etc/mcfgd/new /etc/mcfgd/manifests/example.yaml"
    ));
}

fn wait_until_done(node: &Node) {
    wait_for("the change to be done", || {
        node.mcfgd("status -o json").json()["state"] == "Done"
    });
}

#[test]
#[ignore = "needs the lab"]
fn lintian_reports_no_errors() {
    run_among_packages("lintian --allow-root --fail-on error ./*.deb").success();
}

#[test]
#[ignore = "needs the lab"]
fn rpmlint_reports_no_errors() {
    let report =
        run_among_packages("rpmlint --rpmlintrc \"$PACKAGING/rpm/rpmlintrc\" ./*.rpm").success();
    assert!(
        report.contains("1 packages and 0 specfiles checked; 0 errors"),
        "{report}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_binary_that_needs_a_later_glibc_is_not_packaged() {
    let build = format!("$PACKAGING/build --binary '{BINARY}' --out refused");
    run_among_packages(&build)
        .exits(1)
        .says("would not start on 2.28");
    assert!(!PACKAGES.join("1/refused").exists());
}

#[test]
#[ignore = "needs the lab"]
fn the_rpm_asks_only_for_packages_that_suse_has() {
    // A package with SUSE's names stands in for the host's own.
    let script = r#"
        set -e
        work=$(mktemp -d)
        trap 'rm -r "$work"' EXIT
        {
            printf '%s\n' 'Name: host' 'Version: 1' 'Release: 1' 'Summary: Host' 'License: MIT'
            echo 'Provides: systemd dbus-1 /bin/sh'
            rpm -qp --requires ./*.rpm | grep -E '^(lib|ld-|rtld)' | sed 's/^/Provides: /'
            printf '%s\n' %description %files
        } >"$work/host.spec"
        rpmbuild -bb --quiet --define "_topdir $work" --define "_dbpath $work/db" "$work/host.spec"
        rpm --dbpath "$work/db" --install --test "$work"/RPMS/*/*.rpm ./*.rpm"#;
    run_among_packages(script).success();
}

/// `install` takes a release's folder.
fn install_upgrade_and_remove(install: impl Fn(&str) -> String, remove: &str) {
    let node = node_with_packages();
    node.start();
    let invocation = |unit| node.unit_property(unit, "InvocationID");
    let others = || {
        [
            "kubelet.service",
            "containerd.service",
            "mcfgd-boot.service",
            "mcfgd-controller.service",
        ]
        .map(invocation)
    };
    let enabled = || node.try_sh(&format!("systemctl is-enabled {UNITS}")).stdout;
    let (original, untouched) = (node.read("/etc/motd"), others());

    node.sh(&install("/packages/1"));
    assert_eq!(enabled(), "enabled\nenabled\ndisabled\n");
    assert_eq!(node.unit_property("mcfgd.service", "ActiveState"), "active");
    assert_eq!(
        node.sh(&format!("systemd-analyze verify --man=no {UNITS} 2>&1")),
        ""
    );
    assert_eq!(node.sh("stat -c %a /var/lib/mcfgd"), "700\n");
    assert!(
        node.sh("zcat /usr/share/man/man1/mcfgd-apply.1.gz")
            .contains(".TH")
    );
    assert!(
        node.sh("source /usr/share/bash-completion/completions/mcfgd; complete -p mcfgd")
            .contains("_mcfgd")
    );
    drop_example(&node, "motd.yaml");
    wait_for("the example to be applied", || {
        node.read("/etc/motd") != original
    });
    wait_until_done(&node);
    let (managed, daemon) = (node.read("/etc/motd"), invocation("mcfgd.service"));

    node.sh(&install("/packages/2"));
    assert_ne!(invocation("mcfgd.service"), daemon);
    assert_eq!(node.unit_property("mcfgd.service", "ActiveState"), "active");

    node.sh(remove);
    assert_eq!(
        node.unit_property("mcfgd.service", "ActiveState"),
        "inactive"
    );
    assert_eq!(
        node.sh("find /etc/systemd /usr/lib/systemd /usr/bin -name 'mcfgd*'"),
        ""
    );
    assert_eq!(node.read("/etc/motd"), managed);

    // An upgrade respects the administrator, and the originals have outlived all of this.
    node.sh(&install("/packages/1"));
    assert_eq!(node.unit_property("mcfgd.service", "ActiveState"), "active");
    node.sh("systemctl disable --now mcfgd.service");
    node.sh(&install("/packages/2"));
    assert_eq!(enabled(), "disabled\ndisabled\ndisabled\n");
    assert_eq!(
        node.unit_property("mcfgd.service", "ActiveState"),
        "inactive"
    );
    node.mcfgd("reset").success();
    assert_eq!(node.read("/etc/motd"), original);
    assert_eq!(others(), untouched);
}

#[test]
#[ignore = "needs the lab"]
fn the_deb_installs_upgrades_and_purges_on_a_running_node() {
    install_upgrade_and_remove(
        |folder| format!("dpkg -i {folder}/*.deb"),
        "dpkg --purge mcfgd",
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_rpm_installs_upgrades_and_erases_on_a_running_node() {
    // The node's own software is not in rpm's database.
    install_upgrade_and_remove(
        |folder| format!("rpm -U --nodeps {folder}/*.rpm"),
        "rpm -e mcfgd",
    );
}

#[test]
#[ignore = "needs the lab"]
fn an_image_with_the_deb_boots_read_only_and_configures_its_kubelet() {
    let node = node_with_packages();
    node.offline("dpkg -i /packages/1/*.deb; mkdir /var/lib/mcfgd; echo 'settleTime: 2s' >/etc/mcfgd/config.yaml");
    node.protect_usr();
    node.start();
    wait_for("the daemon", || {
        node.unit_property("mcfgd.service", "ActiveState") == "active"
    });
    let moment = |unit, name| node.unit_property(unit, name).parse::<u64>().unwrap();
    let files_whole = moment("mcfgd-boot.service", "ActiveEnterTimestampMonotonic");
    assert!(
        (1..=moment("containerd.service", "InactiveExitTimestampMonotonic")).contains(&files_whole)
    );
    assert_eq!(node.sh("stat -c %a /var/lib/mcfgd"), "700\n");

    drop_example(&node, "kubelet/*.yaml");
    wait_for("maxPods to change", || node.configz()["maxPods"] == 200);
    wait_until_done(&node);

    let boot_step = node.unit_property("mcfgd-boot.service", "InvocationID");
    node.sh("systemctl restart mcfgd.service; systemctl reload mcfgd.service");
    assert_eq!(
        node.unit_property("mcfgd-boot.service", "InvocationID"),
        boot_step
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_kubelet_starts_although_the_boot_step_fails() {
    let node = Lab::new().boot(1);
    node.install_daemon();
    node.write(
        "/etc/systemd/system/mcfgd-boot.service.d/fail.conf",
        "[Service]\nExecStartPre=/bin/false\n",
    );
    node.crash();
    wait_for("the kubelet", || node.kubelet_is_healthy());
    assert_eq!(
        node.unit_property("mcfgd-boot.service", "ActiveState"),
        "failed"
    );
    assert_eq!(node.unit_property("mcfgd.service", "ActiveState"), "active");
}

#[test]
#[ignore = "needs the lab"]
fn the_sandbox_lets_the_daemon_do_its_job_and_hides_no_mount() {
    let node = Lab::new().boot(1);

    node.sh("cp /usr/bin/true /var/tmp/tool; chown 1:2 /var/tmp/tool; chmod 2711 /var/tmp/tool");
    node.install_daemon();
    let daemon = node.unit_property("mcfgd.service", "MainPID");
    assert_eq!(
        node.sh(&format!("readlink /proc/{daemon}/ns/mnt")),
        node.sh("readlink /proc/1/ns/mnt")
    );

    let paths = [
        "/usr/local/bin/tool",
        "/var/tmp/tool",
        "/etc/a",
        "/opt/a/b",
        "/home/a",
        "/root/a",
        "/run/a",
        "/srv/a",
    ];
    let files = paths.map(|path| {
        serde_json::json!({"path": path, "mode": 0o4750, "user": {"id": 7}, "group": {"id": 8}, "contents": {"source": "data:,new"}})
    });
    let manifest = serde_json::json!({
        "apiVersion": "machineconfiguration.alauda.io/v1alpha1",
        "kind": "MachineConfig",
        "metadata": {"name": "everywhere"},
        "spec": {"config": {"ignition": {"version": "3.6.0"}, "storage": {"files": files}}},
    });
    node.write(
        "/etc/mcfgd/manifests/everywhere.json",
        &manifest.to_string(),
    );
    let stat = format!("stat -c '%a %u %g %s' {}", paths.join(" "));
    wait_for("every file", || {
        node.try_sh(&stat).stdout == "4750 7 8 3\n".repeat(paths.len())
    });
}

#[test]
#[ignore = "needs the lab"]
fn the_rpm_enables_its_units_in_an_image() {
    let script = format!("rpm -i --nodeps /packages/1/*.rpm; systemctl is-enabled {UNITS}");
    assert_eq!(
        node_with_packages().offline(&script),
        "enabled\nenabled\ndisabled\n"
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_rpm_is_enabled_where_only_presets_count() {
    // As under rpm-ostree, on a host whose units are off unless a preset names them.
    let script = format!(
        r#"echo 'disable *' >/usr/lib/systemd/system-preset/99-default.preset
           mv /usr/bin/systemctl /usr/bin/systemctl.real
           printf '%s\n' '#!/bin/sh' 'case "$*" in *preset*) exec systemctl.real "$@" ;; esac' >/usr/bin/systemctl
           chmod +x /usr/bin/systemctl
           rpm -i --nodeps /packages/1/*.rpm
           systemctl.real is-enabled {UNITS}
           systemctl.real --quiet preset-all
           systemctl.real is-enabled {UNITS}"#
    );
    assert_eq!(
        node_with_packages().offline(&script),
        "enabled\nenabled\ndisabled\n".repeat(2)
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_controller_takes_the_lead_inside_its_sandbox() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    lab.try_kubectl(
        "apply --server-side -f -",
        &node.mcfgd("cluster manifests").success(),
    )
    .success();
    node.write(
        "/etc/mcfgd/controller.kubeconfig",
        &lab.hub("cat $KUBECONFIG").wait().success(),
    );
    node.install_daemon();
    node.sh("chmod 600 /etc/mcfgd/controller.kubeconfig; systemctl start mcfgd-controller.service");
    let holders = "get leases -n kube-system -o jsonpath='{.items[*].spec.holderIdentity}'";
    wait_for("the controller's Lease", || {
        lab.kubectl(holders).contains("node1")
    });
    assert_eq!(
        node.unit_property("mcfgd-controller.service", "NRestarts"),
        "0"
    );
}
