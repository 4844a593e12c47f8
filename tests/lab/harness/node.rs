//! One node of a lab. Scripts run in bash as root, and stop at the first command that fails.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{BINARY, Lab, Output, Process, source, wait_for};

const SHELL: [&str; 4] = ["bash", "-eo", "pipefail", "-c"];
const HEALTHZ: &str = "curl -sf http://127.0.0.1:10248/healthz";

/// Where in its lab a node runs.
#[derive(Clone, Copy)]
pub(super) enum Address {
    Container(u8),
    Vm,
}

impl Address {
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Container(n) => n,
            Self::Vm => 9,
        }
    }
}

pub struct Node {
    lab: Lab,
    address: Address,
    number: String,
    root: PathBuf,
}

impl Node {
    pub(super) fn new(lab: Lab, address: Address, root: PathBuf) -> Self {
        lab.0.nodes.lock().unwrap().push(address);
        Self {
            lab,
            address,
            number: address.number().to_string(),
            root,
        }
    }

    pub fn lab(&self) -> &Lab {
        &self.lab
    }

    pub fn add_mcfgd(&self, settings: &str) {
        self.copy_in(BINARY, "/usr/bin/mcfgd");
        self.copy_in(source("examples"), "/examples");
        fs::create_dir_all(self.path("/etc/mcfgd/manifests")).unwrap();
        fs::write(self.path("/etc/mcfgd/config.yaml"), settings).unwrap();
    }

    /// Where this machine sees one of the node's paths. That leaves out /run, /tmp and what the node mounts.
    pub fn path(&self, path: &str) -> PathBuf {
        assert!(self.root.exists(), "the node's files are on its own disks");
        self.root.join(path.trim_start_matches('/'))
    }

    /// Copies a file or folder of this machine to `path`, also before the node starts.
    pub fn copy_in(&self, from: impl AsRef<Path>, path: &str) {
        let to = self.path(path);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        let mut copy = Command::new("cp");
        copy.arg("-rT").arg(from.as_ref()).arg(to);
        Process::start(copy, "").wait().success();
    }

    /// Before the node starts: runs a script in its root, with no systemd running. It must succeed.
    #[track_caller]
    pub fn offline(&self, script: &str) -> String {
        self.lab
            .run(&[&["offline", &self.number], &SHELL[..], &[script]].concat())
    }

    /// Before the node starts: makes its /usr read-only, also across reboots.
    pub fn protect_usr(&self) {
        self.lab.run(&["protect-usr", &self.number]);
    }

    /// Boots the node and waits until its kubelet is healthy, and Ready if there is a control plane.
    #[track_caller]
    pub fn start(&self) {
        let boot = match self.address {
            Address::Container(_) => self.lab.0.command(&["boot", &self.number]),
            Address::Vm => self.lab.0.script("vm", &["boot"]),
        };
        Process::start(boot, "").wait().success();
    }

    /// Runs a script, which must succeed, and gives its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).success()
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        self.spawn(script).wait()
    }

    pub fn spawn(&self, script: &str) -> Process {
        self.feed(script, "")
    }

    /// Starts a script with `stdin` as its input.
    pub fn feed(&self, script: &str, stdin: &str) -> Process {
        let command = [&SHELL[..], &[script]].concat();
        Process::start(self.lab.0.exec(self.address, &command), stdin)
    }

    /// Runs mcfgd, whatever its exit status. `args` are words of a shell.
    #[track_caller]
    pub fn mcfgd(&self, args: &str) -> Output {
        self.try_sh(&format!("mcfgd {args}"))
    }

    /// Writes a file in place, making its folders.
    #[track_caller]
    pub fn write(&self, path: &str, text: &str) {
        let path = quote(path);
        self.feed(
            &format!("mkdir -p \"$(dirname {path})\"; cat >{path}"),
            text,
        )
        .wait()
        .success();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.sh(&format!("cat {}", quote(path)))
    }

    /// Whether anything is at `path`, even a dangling link.
    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        !self
            .sh(&format!(
                "if [[ -e {0} || -L {0} ]]; then echo yes; fi",
                quote(path)
            ))
            .is_empty()
    }

    /// The KubeletConfiguration that the kubelet runs with, once it answers: `node.configz()["maxPods"]`.
    #[track_caller]
    pub fn configz(&self) -> serde_json::Value {
        let mut answer = None;
        wait_for("the kubelet's /configz", || {
            answer = Some(self.try_sh("curl -sfk https://127.0.0.1:10250/configz"))
                .filter(|output| output.code == 0);
            answer.is_some()
        });
        answer.unwrap().json()["kubeletconfig"].take()
    }

    pub fn kubelet_is_healthy(&self) -> bool {
        self.try_sh(HEALTHZ).code == 0
    }

    /// As `systemctl show` prints it, such as `ActiveState`, `InvocationID` or `MainPID`.
    #[track_caller]
    pub fn unit_property(&self, unit: &str, name: &str) -> String {
        self.sh(&format!("systemctl show --value -p {name} {}", quote(unit)))
            .trim_end()
            .to_owned()
    }

    #[track_caller]
    pub fn boot_id(&self) -> String {
        self.read("/proc/sys/kernel/random/boot_id")
    }

    /// Waits until the node has finished a boot later than that of `old_boot_id`. Its kubelet may yet be failing.
    #[track_caller]
    pub fn wait_for_boot(&self, old_boot_id: &str) {
        wait_for("the node to boot again", || {
            let script =
                "systemctl is-active -q multi-user.target; cat /proc/sys/kernel/random/boot_id";
            let Output { code, stdout, .. } = self.try_sh(script);
            code == 0 && stdout != old_boot_id
        });
    }

    /// Reboots at once, stopping no service, and waits for the next boot.
    #[track_caller]
    pub fn crash(&self) {
        let boot_id = self.boot_id();
        // The command dies with the node, so its status says nothing.
        self.try_sh("systemctl reboot -ff");
        self.wait_for_boot(&boot_id);
    }

    /// Installs the units of systemd/, enables them as the packages do, and starts mcfgd.service.
    #[track_caller]
    pub fn install_daemon(&self) {
        self.copy_in(source("systemd"), "/usr/lib/systemd/system");
        self.sh("systemctl enable --now mcfgd.service");
    }
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
