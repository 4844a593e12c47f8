//! containerd's effective configuration, and what else the kubelet needs from files that are not its own.

use crate::support::{Host, config, drop_in, file, patches};

const CONFIG: &str = "/etc/containerd/config.toml";
const IMPORT: &str = "/etc/containerd/conf.d/a.toml";
const HOSTS: &str = "/etc/containerd/certs.d/a.example/hosts.toml";
const OLD: &str = "plugins.'io.containerd.grpc.v1.cri'";
const RUNTIME: &str = "plugins.'io.containerd.cri.v1.runtime'";
const IMAGES: &str = "plugins.'io.containerd.cri.v1.images'";
const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

fn host(containerd: &str) -> Host {
    let host = Host::new();
    let kubelet = "[Service]\nExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --config-dir=/etc/kubernetes/kubelet.conf.d\n";
    host.write("/usr/lib/systemd/system/kubelet.service", kubelet)
        .write(
            "/var/lib/kubelet/config.yaml",
            format!("{HEADER}cgroupDriver: systemd\n"),
        )
        .write(
            "/usr/lib/systemd/system/containerd.service",
            "[Service]\nExecStart=/usr/bin/containerd\nKillMode=process\n",
        )
        .write(CONFIG, containerd);
    host
}

fn handler(section: &str, name: &str, systemd: bool) -> String {
    format!(
        "[{section}.containerd.runtimes.{name}]\nruntime_type = 'io.containerd.runc.v2'\noptions.SystemdCgroup = {systemd}\n"
    )
}

#[test]
fn a_file_that_nothing_reads_is_named() {
    let hosts = || file(HOSTS, "[host.'https://b.example']\n");
    let folder = |version, section, path| {
        format!("version = {version}\n[{section}.registry]\nconfig_path = '{path}'\n")
    };
    let usual = "/etc/containerd/certs.d";
    for (main, entry, is_read) in [
        ("version = 2".to_owned(), hosts(), false),
        (folder(3, IMAGES, ""), hosts(), false),
        (folder(3, OLD, usual), hosts(), false),
        (folder(2, OLD, "/etc/other"), hosts(), false),
        (
            folder(4, IMAGES, "/etc/containerd/certs.d:/etc/other"),
            hosts(),
            false,
        ),
        (
            folder(2, OLD, "/etc/other:/etc/containerd/certs.d"),
            hosts(),
            true,
        ),
        (folder(3, IMAGES, usual), hosts(), true),
        (
            folder(2, OLD, usual),
            file(HOSTS, "server = 'https://b.example'"),
            false,
        ),
        ("version = 2".to_owned(), file(IMPORT, "version = 2"), false),
        (
            "version = 2\nimports = ['conf.d/*.toml']".to_owned(),
            file(IMPORT, "version = 2"),
            true,
        ),
        ("version = 4".to_owned(), file(IMPORT, "version = 4"), true),
    ] {
        let output = host(&main).apply(config("a", [entry]));
        assert_eq!(
            output.exits(0).stderr.contains("has no effect"),
            !is_read,
            "{main}: {output}"
        );
    }
}

#[test]
fn the_recipes_fit_each_version_of_the_file() {
    for (version, section) in [(2, OLD), (3, RUNTIME), (4, RUNTIME)] {
        let main = format!("version = {version}\n{}", handler(section, "runc", true));
        let host = host(&main);
        host.apply(include_str!("../../examples/registry-mirror.yaml"))
            .exits(0)
            .omits("warning");
        host.apply(include_str!("../../examples/runtime-handler.yaml"))
            .exits(0)
            .omits("warning");
        host.run("reset").exits(0);
        assert_eq!(host.read(CONFIG), main);
    }
}

#[test]
fn another_cgroup_driver_is_refused_by_any_route() {
    for (version, section) in [(2, OLD), (3, RUNTIME)] {
        let top = format!("version = {version}\nimports = ['/etc/more/*.toml']\n");
        let host = host(&(top.clone() + &handler(section, "runc", true)));
        let other = handler(section, "runc", false);
        let command = "[Service]\nExecStart=\nExecStart=/usr/bin/containerd -c /etc/other.toml\n";
        host.write("/etc/other.toml", &top);
        for manifest in [
            patches("a", &[(CONFIG, &other)]),
            patches("a", &[(CONFIG, &handler(section, "second", false))]),
            config("a", [file(CONFIG, &top)]),
            config(
                "a",
                [file(
                    "/etc/more/a.toml",
                    format!("version = {version}\n{other}"),
                )],
            ),
            config("a", [drop_in("containerd.service", "a.conf", command)]),
        ] {
            host.apply(manifest)
                .exits(1)
                .says("cgroup driver")
                .says("SystemdCgroup = true");
        }
    }
}

#[test]
fn a_cgroup_driver_may_be_mended_and_given_back() {
    let host = host("version = 2\n");
    host.apply(patches("a", &[(CONFIG, &handler(OLD, "runc", true))]))
        .exits(0);
    host.run("delete a").exits(0).says("cgroup driver");

    // Before the node joins, its kubelet has no driver yet.
    host.write(CONFIG, "version = 3\n");
    let mend = patches("a", &[(CONFIG, &handler(RUNTIME, "runc", true))]);
    host.apply(&mend)
        .exits(1)
        .says("would change from cgroupfs to systemd");
    host.remove("/var/lib/kubelet/config.yaml")
        .apply(&mend)
        .exits(0);
}

#[test]
fn protect_kernel_defaults_needs_files_that_set_its_sysctls() {
    let host = host("version = 2\n");
    let snippet = format!("{HEADER}protectKernelDefaults: true\n");
    let protect = config(
        "protect",
        [file("/etc/kubernetes/kubelet.conf.d/a.conf", snippet)],
    );
    let sysctls = |text: &str| config("sysctls", [file("/etc/sysctl.d/90-a.conf", text)]);
    host.apply(&protect)
        .exits(1)
        .says("`kernel.panic = 10`")
        .omits("root_maxkeys");
    host.write("/usr/lib/sysctl.d/10-a.conf", "kernel.panic_on_oops = 1\n");
    let enough = "vm.overcommit_memory = 1\nkernel/panic = 10\n";
    host.apply(protect + &sysctls(enough)).exits(0);
    host.run("delete sysctls")
        .exits(1)
        .says("`vm.overcommit_memory = 1`");
    host.apply(sysctls(&format!("{enough}vm.panic_on_oom = 1\n")))
        .exits(1)
        .says("`vm.panic_on_oom = 0`");
    host.run("delete sysctls protect").exits(0);
}
