//! How a node's kubelet is set up, and the questions that the rest of mcfgd asks about that.

use std::{
    collections::BTreeSet,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use mcfgd_core::{
    base::{Diagnostic, HostPath, Kind, Tree},
    unit::{CommandLine, ExecStart},
};
use serde::Serialize;
use serde_json::Value;

use super::{
    command_line::{Command, not_known},
    distribution::{Distribution, KUBEADM, OPENSHIFT, ROOT_DIR},
    facts::Facts,
    script_flags,
    supervisor::{Copied, relocate},
};
use crate::kubelet::{
    config::{
        effective::Config,
        merge::{Layers, Source},
    },
    schema::key::Key,
};

/// The priority from which a pod is critical to the system.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// A node's kubelet, as far as its files tell.
#[derive(Clone)]
pub struct Kubelet {
    /// kubeadm, unless something shows that the node is of another kind.
    pub(crate) distribution: &'static Distribution,
    pub(crate) unit: String,
    /// Where a supervisor keeps its data.
    pub(crate) data_dir: Option<HostPath>,
    pub(crate) copies: Vec<Copied>,
    /// The command line, or why it is not known.
    pub(crate) command: Result<Command, String>,
    /// Every `ExecStart=` of the unit, also those that were reset. Empty if there is no kubelet.
    pub(crate) exec_starts: Vec<ExecStart>,
    /// What systemd runs, if that is not the kubelet itself.
    pub(crate) wrapper: Option<CommandLine>,
    pub(crate) layers: Layers,
    /// Merged by the rules of the assumed release, since files do not tell the real one.
    pub(crate) config: Config,
    pub(crate) inputs: BTreeSet<HostPath>,
}

/// What was recognised, for `status`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostKind {
    kind: &'static str,
    kubelet_unit: String,
}

impl HostKind {
    pub fn of(kubelet: &Kubelet) -> Option<Self> {
        kubelet.exists().then(|| Self {
            kind: kubelet.distribution.name,
            kubelet_unit: kubelet.unit.clone(),
        })
    }
}

impl fmt::Display for HostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.kubelet_unit)
    }
}

impl Kubelet {
    pub fn distribution(&self) -> &'static Distribution {
        self.distribution
    }

    /// The unit that runs the kubelet, or would if the node had one.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// Whether the node has that unit.
    pub fn exists(&self) -> bool {
        !self.exec_starts.is_empty()
    }

    /// Whether the unit runs k3s, RKE2 or k0s, which then starts the kubelet.
    pub fn is_supervised(&self) -> bool {
        self.distribution.supervisor.is_some()
    }

    /// Whether the kubelet is a process below its unit's own, which systemd therefore does not watch.
    pub fn is_supervised_process(&self) -> bool {
        self.distribution
            .supervisor
            .as_ref()
            .is_some_and(|supervisor| supervisor.kubelet_binary.is_some())
    }

    /// A path of the table of distributions, as it is on this node.
    pub(crate) fn usual_path(&self, path: &str) -> HostPath {
        match (&self.distribution.supervisor, &self.data_dir) {
            (Some(supervisor), Some(data_dir)) => relocate(path, supervisor, data_dir),
            _ => HostPath::clean(path),
        }
    }

    /// Where the kubelet's kubeconfig is, or most likely would be.
    pub fn kubeconfig_or_usual(&self) -> HostPath {
        self.kubeconfig()
            .cloned()
            .unwrap_or_else(|| self.usual_path(self.distribution.kubeconfig))
    }

    /// The container runtime's CRI socket.
    pub fn runtime_socket(&self) -> HostPath {
        const KEY: &str = "containerRuntimeEndpoint";
        match self.layers.source(&Key::parse(KEY)) {
            Source::Default => HostPath::clean(self.distribution.runtime_socket),
            _ => HostPath::clean(self.config.text(KEY).trim_start_matches("unix://")),
        }
    }

    /// Whether its runtime is known to be another than the host's containerd: a supervisor's own, CRI-O or Docker.
    pub(crate) fn has_other_runtime(&self) -> bool {
        let socket = self.runtime_socket();
        let is_supervisors =
            self.is_supervised() && socket == HostPath::clean(self.distribution.runtime_socket);
        is_supervisors
            || ["crio", "docker"]
                .iter()
                .any(|name| socket.name().contains(name))
    }

    /// The kind of host that usually has this node's runtime. A kubeadm host may have CRI-O, and k3s the host's containerd.
    fn runtime_like(&self) -> Option<&'static Distribution> {
        let in_run = |socket: &str| socket.trim_start_matches("/var").to_owned();
        let socket = in_run(self.runtime_socket().as_str());
        [self.distribution, &KUBEADM, &OPENSHIFT]
            .into_iter()
            .find(|known| in_run(known.runtime_socket) == socket)
    }

    /// The folder in which that runtime keeps its images by default.
    pub fn image_store(&self) -> Option<HostPath> {
        Some(self.usual_path(self.runtime_like()?.image_store))
    }

    /// An error that says why the command line is not known, if it is not. The caller adds the remedy.
    pub fn unknown(&self) -> Option<Diagnostic> {
        self.command.as_ref().err().map(|reason| not_known(reason))
    }

    /// The `ExecStart=` in force.
    pub(crate) fn exec_start(&self) -> Option<&ExecStart> {
        self.exec_starts
            .iter()
            .rfind(|line| line.reset_by.is_none())
    }

    /// The text of the `ExecStart=` in force, with the file that each piece comes from. Variables are expanded
    /// if their values are known.
    pub(crate) fn command_texts(&self) -> Vec<(&str, &HostPath)> {
        match (&self.wrapper, self.exec_start()) {
            (Some(line), _) => line
                .argv
                .iter()
                .map(String::as_str)
                .zip(&line.sources)
                .collect(),
            (None, line) => Vec::from_iter(line.map(|line| (line.text.as_str(), &line.file))),
        }
    }

    /// The binary, and the files that a wrapper may run: the paths among its words that are no flag's value.
    pub(crate) fn programs(&self, tree: &dyn Tree) -> Vec<HostPath> {
        let mut words = Vec::from_iter(self.wrapper.iter().map(|line| line.program.clone()));
        if self.command.is_err() || self.wrapper.is_some() {
            // What follows a pipe is likely to be a log, which is no input.
            let texts = self
                .command_texts()
                .into_iter()
                .filter_map(|(text, _)| text.split('|').next());
            words.extend(texts.flat_map(script_flags::words));
        }
        let takes_next = |word: &str| {
            (word.len() > 2 && word.starts_with("--") && !word.contains('=')) || word.ends_with('>')
        };
        let free = words
            .iter()
            .enumerate()
            .filter(|(at, _)| !words[..*at].last().is_some_and(|word| takes_next(word)));
        let paths = free.filter_map(|(_, word)| HostPath::new(word).ok());
        let files =
            paths.filter(|path| matches!(tree.target_kind(path), Ok(None | Some(Kind::File))));
        BTreeSet::from_iter(files.chain(self.binary().cloned()))
            .into_iter()
            .collect()
    }

    pub fn root_dir(&self) -> HostPath {
        self.command
            .as_ref()
            .map_or_else(|_| HostPath::clean(ROOT_DIR), Command::root_dir)
    }

    pub fn config_dir(&self) -> Option<&HostPath> {
        self.command.as_ref().ok()?.config_dir.as_ref()
    }

    pub fn binary(&self) -> Option<&HostPath> {
        self.command.as_ref().ok()?.binary.as_ref()
    }

    pub fn kubeconfig(&self) -> Option<&HostPath> {
        self.command.as_ref().ok()?.kubeconfig.as_ref()
    }

    /// The value of a flag that has no field in the configuration, by its name without the dashes.
    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        self.command.as_ref().ok()?.value(name)
    }

    /// The value of `--hostname-override`, which the kubelet takes in lower case.
    pub fn node_name(&self) -> Option<&str> {
        self.command.as_ref().ok()?.value("hostname-override")
    }

    /// The first address in `--node-ip`, unless that only names a family.
    pub fn node_ip(&self) -> Option<std::net::IpAddr> {
        let first = self.flag("node-ip")?.split(',').next()?;
        let address: std::net::IpAddr = first.trim().parse().ok()?;
        (!address.is_unspecified()).then_some(address)
    }

    /// Where to probe; `None` if the kubelet does not answer there.
    pub fn healthz(&self) -> Option<SocketAddr> {
        let port = u16::try_from(self.config.int("healthzPort"))
            .ok()
            .filter(|port| *port != 0)?;
        let address = match self.config.text("healthzBindAddress").parse() {
            Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
            Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) | Err(_) => Ipv4Addr::LOCALHOST.into(),
            Ok(address) => address,
        };
        Some(SocketAddr::new(address, port))
    }

    pub fn static_pod_path(&self) -> Option<HostPath> {
        let usual = || {
            self.distribution
                .static_pod_folder
                .map(|folder| self.usual_path(folder))
        };
        self.config.path("staticPodPath").or_else(usual)
    }

    /// The effective value of a top-level key, with secrets unmasked; `None` also if the command line is unknown.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.command.as_ref().ok()?;
        self.config.values.get(key)
    }

    /// The file that gives a dotted key its effective value.
    pub(crate) fn file_that_sets(&self, key: &str) -> Option<&HostPath> {
        match self.layers.source(&Key::parse(key)) {
            Source::Default => None,
            Source::Base(file) | Source::Snippet(file) => Some(&file.path),
            Source::Flag(flag) => Some(&flag.flag.file),
        }
    }

    /// The addresses in `--node-ip`.
    pub fn node_ips(&self) -> Vec<IpAddr> {
        let words = self.flag("node-ip").unwrap_or_default().split(',');
        words.filter_map(|word| word.trim().parse().ok()).collect()
    }

    /// The cgroup driver that its files name. `None` if they are not all there yet, as before the node joins.
    pub(crate) fn cgroup_driver(&self) -> Option<&str> {
        self.layers.base_file()?;
        self.setting("cgroupDriver")?.as_str()
    }

    /// Whether it prefers the cgroup driver that the runtime reports to its own.
    pub(crate) fn asks_runtime_for_cgroup_driver(&self, facts: &Facts) -> bool {
        let config = self.layers.merge(facts.release());
        config.gate("KubeletCgroupDriverFromCRI") == Some(true)
    }

    /// The lowest priority and the length of each phase of a graceful shutdown, in order. Empty when that is off.
    pub(crate) fn shutdown_phases(&self) -> Vec<(i32, Duration)> {
        let config = &self.config;
        let number = |phase: &Value, name: &str| phase[name].as_i64().unwrap_or_default();
        let length = |nanos: i64| Duration::from_nanos(nanos.max(0).unsigned_abs());
        let mut phases = Vec::from_iter(
            config
                .items("shutdownGracePeriodByPodPriority")
                .iter()
                .map(|phase| {
                    let seconds = number(phase, "shutdownGracePeriodSeconds")
                        .clamp(0, i32::MAX.into())
                        .unsigned_abs();
                    (
                        number(phase, "priority").try_into().unwrap_or_default(),
                        Duration::from_secs(seconds),
                    )
                }),
        );
        let all = config.nanos("shutdownGracePeriod");
        let critical = config.nanos("shutdownGracePeriodCriticalPods");
        if phases.is_empty() && all > 0 {
            phases = vec![
                (0, length(all.saturating_sub(critical))),
                (CRITICAL_PRIORITY, length(critical)),
            ];
        }
        if config.gate("GracefulNodeShutdown") == Some(false) {
            phases.clear();
        }
        phases.sort_unstable();
        phases
    }

    /// Every file and folder, there or not, at or below which a change could alter what was found.
    pub fn inputs(&self) -> &BTreeSet<HostPath> {
        &self.inputs
    }

    /// Whether `path` is one of the [`inputs`](Self::inputs), or lies below one.
    pub(crate) fn depends_on(&self, path: &HostPath) -> bool {
        self.inputs.contains(path) || path.ancestors().any(|folder| self.inputs.contains(folder))
    }

    /// The physical paths of the snippets, in the order in which they are read.
    pub fn snippets(&self) -> Vec<HostPath> {
        self.layers
            .snippets()
            .iter()
            .map(|snippet| snippet.physical.clone())
            .collect()
    }
}
