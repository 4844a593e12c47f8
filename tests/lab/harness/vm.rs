//! Drives the `vm` script. A [`Vm`] is a [`Node`] named node9, in a lab with an API server.
//!
//! mcfgd and its units are in its image, so the daemon runs from the first boot. Commands go through ssh, so
//! `path` and `copy_in` work only before it starts, and a signal to a [`Process`] does not reach the node.

use std::{
    ops::Deref,
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use super::{Address, Lab, Node, Process, SLOWNESS, source, wait_for};

/// A kubelet takes 15 s to start under emulation, and far longer on a busy machine. The trial pods would add two
/// minutes to each change, so only the test of a pod's limits turns them on.
const SETTINGS: &str = "settleTime: 2s\nstartTimeout: 10m\ntrialPod: false\n";

/// Holds the shared machine between tests. Whoever has the lock runs the only virtual machine.
static TURN: Mutex<Option<Machine>> = Mutex::new(None);

/// `tests/lab/vm` describes them.
#[derive(Clone, Copy)]
pub enum Layout {
    Plain,
    Selinux,
    Ephemeral,
}

impl Layout {
    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Selinux => "selinux",
            Self::Ephemeral => "ephemeral",
        }
    }
}

struct Machine {
    node: Node,
    /// Takes the lab down once its input closes. Nothing else would, as a static is never dropped.
    keeper: Option<Child>,
}

impl Machine {
    fn create(layout: Layout) -> Self {
        let prepared = Command::new(source("tests/lab/vm")).arg("prepare").status();
        assert!(
            prepared.unwrap().success(),
            "no virtual machine can run here; the reason is above"
        );
        let lab = Lab::with_api();
        let create = lab.0.script("vm", &["create", layout.name()]);
        let root = Process::start(create, "").wait().success();
        let node = Node::new(lab, Address::Vm, root.trim_end().into());
        node.add_mcfgd(SETTINGS);
        node.copy_in(source("systemd"), "/usr/lib/systemd/system");
        node.offline("systemctl enable mcfgd.service");
        Self { node, keeper: None }
    }

    fn keep_until_exit(&mut self) {
        let keeper = Command::new("sh")
            .args(["-c", "read -r _; exec \"$0\" down"])
            .arg(source("tests/lab/lab"))
            .env("LAB", &self.node.lab().0.name)
            .stdin(Stdio::piped())
            .spawn();
        self.keeper = Some(keeper.unwrap());
    }

    /// Undoes what the last test did through mcfgd and kubectl.
    fn clean(&self) {
        let lab = self.node.lab();
        lab.kubectl("delete pods,pdb --all --now");
        let script = "systemctl stop mcfgd
            cat >/etc/mcfgd/config.yaml
            mcfgd reset
            find /etc/mcfgd/manifests /var/lib/mcfgd -mindepth 1 -delete
            systemctl start mcfgd";
        self.node.feed(script, SETTINGS).wait().success();
        lab.kubectl("uncordon node9");
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if let Some(mut keeper) = self.keeper.take() {
            keeper.kill().unwrap();
            keeper.wait().unwrap();
        }
    }
}

pub struct Vm(MutexGuard<'static, Option<Machine>>);

impl Vm {
    /// The running machine that the tests in `in_vm::plain` share. It has no objects, no history and no pods.
    ///
    /// `mcfgd reset` runs between tests, so leave no file with a Reboot policy. Undo whatever else you change on the
    /// node. After a test that fails, the next one gets a new machine.
    pub fn shared() -> Self {
        let mut vm = Self::take_turn();
        if let Some(machine) = &*vm.0 {
            machine.clean();
        } else {
            vm.0.insert(Machine::create(Layout::Plain))
                .keep_until_exit();
            vm.start();
        }
        vm
    }

    /// A machine for one test, which has yet to [`start`](Self::start).
    pub fn create(layout: Layout) -> Self {
        let mut vm = Self::take_turn();
        *vm.0 = None;
        *vm.0 = Some(Machine::create(layout));
        vm
    }

    fn take_turn() -> Self {
        SLOWNESS.set(8);
        Self(TURN.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Boots the machine, and waits until the Node is Ready and the daemon runs.
    #[track_caller]
    pub fn start(&self) {
        self.deref().start();
        wait_for("the daemon", || {
            self.unit_property("mcfgd.service", "ActiveState") == "active"
        });
    }

    /// Replaces the settings with the usual ones and `more`.
    #[track_caller]
    pub fn add_settings(&self, more: &str) {
        let script = "cat >/etc/mcfgd/config.yaml; systemctl reload mcfgd";
        self.feed(script, &format!("{SETTINGS}{more}\n"))
            .wait()
            .success();
    }

    /// How often it has booted, failed boots included.
    pub fn boots(&self) -> usize {
        self.run("console").matches("initramfs: mounting").count()
    }

    /// Waits until the daemon's status line begins with `state`. That is far cheaper than `mcfgd status`.
    #[track_caller]
    pub fn wait_for_daemon(&self, state: &str) {
        wait_for(&format!("the daemon to be {state}"), || {
            self.unit_property("mcfgd.service", "StatusText")
                .starts_with(state)
        });
    }

    /// Whatever the node has not flushed is lost.
    #[track_caller]
    pub fn cut_power(&self) {
        self.run("cut");
    }

    /// Boots the same disks again. It returns early in the boot, as soon as commands can run.
    #[track_caller]
    pub fn restore_power(&self) {
        self.run("start");
    }

    #[track_caller]
    fn run(&self, verb: &str) -> String {
        Process::start(self.lab().0.script("vm", &[verb]), "")
            .wait()
            .success()
    }
}

impl Deref for Vm {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0.as_ref().unwrap().node
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        let is_shared = self.0.as_ref().is_some_and(|it| it.keeper.is_some());
        if thread::panicking() && self.0.is_some() {
            let console = self.lab().0.script("vm", &["console"]).output();
            let text = console.map(|done| done.stdout).unwrap_or_default();
            eprintln!("---- the console:\n{}", String::from_utf8_lossy(&text));
        }
        if thread::panicking() || !is_shared {
            *self.0 = None;
        }
    }
}
