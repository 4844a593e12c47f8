//! Drives the `lab` script. A test makes its own [`Lab`], which goes down when it and its nodes are dropped.

mod image;
mod kubeadm;
mod node;
mod process;
mod vm;

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use node::Address;

pub use image::IMAGE;
pub use kubeadm::{Containerd, Kubeadm};
pub use node::Node;
pub use process::{Output, Process};
pub use vm::{Layout, Vm};

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_mcfgd");
/// Only a failing test waits this long, so it can allow for a busy machine. `LAB_PATIENCE` gives other seconds.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("LAB_PATIENCE").map_or(180, |text| text.parse().unwrap()))
});

thread_local! {
    /// How many times slower than a container the test's node is.
    static SLOWNESS: Cell<u32> = const { Cell::new(1) };
}

/// A path in the checkout.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    let patience = *PATIENCE * SLOWNESS.get();
    let longest_pause = Duration::from_millis(250) * SLOWNESS.get();
    let mut asked = Instant::now();
    while !condition() {
        assert!(start.elapsed() < patience, "timed out waiting for {what}");
        // A slow condition, such as one that starts kubectl, takes the cores from what is waited for.
        let longest = longest_pause + asked.elapsed().min(longest_pause);
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), longest));
        asked = Instant::now();
    }
    if start.elapsed().as_secs() >= 10 {
        println!("waited {} s for {what}", start.elapsed().as_secs());
    }
}

/// Installs the lab's tools and builds the node image, if that is not done yet.
pub fn prepare() {
    static PREPARED: LazyLock<bool> = LazyLock::new(|| {
        ["prepare", "sweep"].iter().all(|verb| {
            Command::new(source("tests/lab/lab"))
                .arg(verb)
                .status()
                .unwrap()
                .success()
        })
    });
    assert!(*PREPARED, "the lab cannot run here; the reason is above");
}

#[derive(Clone)]
pub struct Lab(Arc<Instance>);

struct Instance {
    name: String,
    nodes: Mutex<Vec<Address>>,
}

impl Lab {
    /// A lab with no control plane: its kubelets run standalone.
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        prepare();
        let name = format!(
            "test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        Self(Arc::new(Instance {
            name,
            nodes: Mutex::default(),
        }))
    }

    /// A lab whose nodes join an API server at https://192.0.2.254:6443.
    pub fn with_api() -> Self {
        let lab = Self::new();
        lab.run(&["api"]);
        lab
    }

    /// Boots node `n` (1 to 9; named `nodeN`, at 192.0.2.N) and waits for its kubelet. See [`Lab::create`].
    pub fn boot(&self, n: u8) -> Node {
        let node = self.create(n);
        node.start();
        node
    }

    /// A node that has yet to [`start`](Node::start), with /usr/bin/mcfgd, /examples and a `settleTime` of 2 s.
    pub fn create(&self, n: u8) -> Node {
        let node = self.create_bare(n);
        node.add_mcfgd("settleTime: 2s\n");
        node
    }

    /// A node that has yet to start, with nothing of mcfgd on it.
    pub fn create_bare(&self, n: u8) -> Node {
        let root = self.run(&["create", &n.to_string()]);
        Node::new(self.clone(), Address::Container(n), root.trim_end().into())
    }

    /// Runs kubectl as cluster admin, which must succeed. `args` are words of a shell.
    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.try_kubectl(args, "").success()
    }

    pub fn try_kubectl(&self, args: &str, stdin: &str) -> Output {
        Process::start(
            self.0
                .command(&["hub", "bash", "-c", &format!("kubectl {args}")]),
            stdin,
        )
        .wait()
    }

    /// Runs an idle pod on node `n` and waits until it is ready. `args` go to `kubectl run`.
    #[track_caller]
    pub fn pod(&self, n: u8, name: &str, args: &[&str]) {
        self.run(&[&["pod", &n.to_string(), name], args].concat());
    }

    /// A client certificate and its key, for a subject such as `/O=group/CN=user`.
    pub fn certificate(&self, subject: &str) -> String {
        self.run(&["certificate", subject])
    }

    /// For a user who may do only what RBAC grants to that name.
    pub fn kubeconfig(&self, user: &str) -> String {
        self.run(&["user", user])
    }

    /// As [`kubeconfig`](Self::kubeconfig), with a certificate that is valid for only so many days.
    pub fn expiring_kubeconfig(&self, user: &str, days: u32) -> String {
        self.run(&["user", user, &days.to_string()])
    }

    pub fn restart_api(&self) {
        self.without_api(|| ());
    }

    /// Kills the API server, calls `meanwhile`, and starts the server again.
    pub fn without_api<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        self.run(&["stop-api"]);
        let result = meanwhile();
        self.run(&["start-api"]);
        result
    }

    /// Starts a script on this machine's files but the lab's network, with kubectl and an admin's `$KUBECONFIG`.
    pub fn hub(&self, script: &str) -> Process {
        Process::start(
            self.0
                .command(&["hub", "bash", "-eo", "pipefail", "-c", script]),
            "",
        )
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        Process::start(self.0.command(args), "").wait().success()
    }
}

impl Instance {
    fn command(&self, args: &[&str]) -> Command {
        self.script("lab", args)
    }

    fn script(&self, name: &str, args: &[&str]) -> Command {
        let mut command = Command::new(source("tests/lab").join(name));
        command.env("LAB", &self.name).args(args);
        command
    }

    fn exec(&self, node: Address, args: &[&str]) -> Command {
        let mut command = match node {
            Address::Container(n) => self.command(&["exec", &n.to_string()]),
            Address::Vm => self.script("vm", &["exec"]),
        };
        command.args(args);
        command
    }

    fn print_journals(&self) {
        // The kubelet's own chatter would crowd out the rest.
        let script = "journalctl -q -n 15 -u kubelet; echo; journalctl -q -n 3000 | grep -vE ' (kubelet|containerd)\\[' | tail -n 60";
        let Ok(nodes) = self.nodes.lock() else {
            return;
        };
        for node in nodes.iter() {
            if let Ok(done) = self.exec(*node, &["sh", "-c", script]).output() {
                eprintln!(
                    "---- the journal of node{} ends:\n{}",
                    node.number(),
                    String::from_utf8_lossy(&[done.stdout, done.stderr].concat())
                );
            }
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_journals();
        }
        let down = self.command(&["down"]).output();
        assert!(
            down.as_ref().is_ok_and(|done| done.status.success()) || thread::panicking(),
            "the lab did not go down: {down:?}"
        );
    }
}
