//! Finds out from a node's files how its kubelet is started and what it reads.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use serde_json::Value;

use super::{
    SNIPPET_FOLDER, UNIT,
    config::{Base, Config, Layers},
    document::Document,
    flags::{self, Flag},
    launcher,
    version::ASSUMED,
};
use crate::{
    base::{Diagnostic, HostPath, Kind, Place, Tree},
    unit::{self, CommandLine, ExecStart},
    yaml::Repeats,
};

/// kubeadm's.
pub(super) const BASE_FILE: &str = "/var/lib/kubelet/config.yaml";
/// Where distributions keep the kubelet's variables. A script may read them by itself.
pub(super) const VARIABLE_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
const ROOT_DIR: &str = "/var/lib/kubelet";
const CHECKPOINTS: [&str; 7] = [
    "cpu_manager_state",
    "memory_manager_state",
    "dra_manager_state",
    "allocated_pods_state",
    "actuated_pods_state",
    "pod_status_manager_state",
    "device-plugins/kubelet_internal_checkpoint",
];
/// The priority from which a pod is critical to the system.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// A node's kubelet, as far as its files tell.
#[derive(Clone)]
pub struct Kubelet {
    /// The command line, or why it is not known.
    pub(super) command: Result<Command, String>,
    /// Every `ExecStart=` of the unit, also those that were reset. Empty if there is no kubelet.
    pub(super) exec_starts: Vec<ExecStart>,
    /// What systemd runs, if that is not the kubelet itself.
    pub(super) wrapper: Option<CommandLine>,
    pub(super) layers: Layers,
    /// By the rules of the assumed release.
    pub(super) config: Config,
    inputs: BTreeSet<HostPath>,
}

#[derive(Clone)]
pub(super) struct Command {
    pub argv: Vec<String>,
    pub flags: Vec<Flag>,
    /// The `ExecStart=` line.
    pub place: Place,
    pub base: Option<HostPath>,
    pub config_dir: Option<HostPath>,
    /// The kubelet reads nothing from a `--config-dir` that is a symbolic link.
    pub config_dir_is_link: bool,
    /// No launcher comes first.
    is_direct: bool,
    binary: Option<HostPath>,
    kubeconfig: Option<HostPath>,
}

/// Never fails: what cannot be known is recorded.
pub fn inspect(tree: &dyn Tree) -> Kubelet {
    let unit = unit::load(tree, UNIT);
    let (mut inputs, mut exec_starts) = (BTreeSet::new(), Vec::new());
    let line = match unit {
        Ok(Some(unit)) => {
            inputs.extend(unit.inputs());
            exec_starts = unit.all_exec_starts();
            unit.command_line(tree)
                .map_err(|unknown| unknown.to_string())
        }
        Ok(None) => unit::inputs(tree, UNIT)
            .map_err(|error| error.to_string())
            .and_then(|places| {
                inputs.extend(places);
                Err(format!("there is no {UNIT}"))
            }),
        Err(error) => Err(error.to_string()),
    };
    let command = line
        .as_ref()
        .map_err(String::clone)
        .and_then(|line| Command::new(tree, line));
    let wrapper = line
        .ok()
        .filter(|_| !command.as_ref().is_ok_and(|command| command.is_direct));
    let layers = match &command {
        Ok(command) => Layers::of_flags(tree, &command.flags),
        Err(_) => Layers::of_snippets(tree, &[HostPath::clean(SNIPPET_FOLDER)]),
    };
    inputs.extend(
        layers
            .snippets()
            .iter()
            .map(|snippet| snippet.physical.clone()),
    );
    let mut kubelet = Kubelet {
        command,
        exec_starts,
        wrapper,
        config: layers.merge(ASSUMED),
        layers,
        inputs,
    };

    let mut named = kubelet.programs(tree);
    named.push(HostPath::clean(SNIPPET_FOLDER));
    match &kubelet.command {
        Ok(command) => named.extend(
            [&command.base, &command.config_dir]
                .into_iter()
                .flatten()
                .cloned(),
        ),
        Err(_) if kubelet.exec_starts.is_empty() => {}
        Err(_) => named.extend(
            kubelet
                .config_in_texts()
                .chain(VARIABLE_FILES.map(HostPath::clean)),
        ),
    }
    for path in named {
        kubelet
            .inputs
            .extend(tree.resolve(&path).into_iter().chain([path]));
    }
    kubelet
}

pub(super) fn not_known(reason: &str) -> Diagnostic {
    Diagnostic::error(format!("the kubelet's command line is not known: {reason}"))
}

impl Command {
    fn new(tree: &dyn Tree, line: &CommandLine) -> Result<Self, String> {
        let words = Vec::from_iter(
            [&line.program]
                .into_iter()
                .chain(line.argv.iter().skip(1))
                .map(String::as_str),
        );
        let Some(at) = launcher::find_kubelet(tree, &words) else {
            return Err(format!(
                "the ExecStart at {} runs another program than the kubelet",
                line.place
            ));
        };
        let program = words[at];
        let flags = flags::parse(line.argv.iter().zip(&line.sources).skip(at + 1));
        let path = |name| last(&flags, name).map(HostPath::clean);
        let in_search_path = || {
            let places = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];
            let mut candidates = places
                .into_iter()
                .map(|folder| HostPath::clean(folder).join(program));
            candidates.find(|file| matches!(tree.target_kind(file), Ok(Some(Kind::File))))
        };
        Ok(Self {
            binary: if program.starts_with('/') {
                Some(HostPath::clean(program))
            } else {
                in_search_path()
            },
            base: path("config"),
            kubeconfig: path("kubeconfig"),
            config_dir: path("config-dir"),
            config_dir_is_link: is_unfollowed_link(tree, &flags),
            is_direct: at == 0,
            place: line.place.clone(),
            argv: line.argv.clone(),
            flags,
        })
    }

    /// The value of a flag that has no field; `None` if it is absent or empty.
    pub fn value(&self, name: &str) -> Option<&str> {
        last(&self.flags, name)
    }

    pub fn root_dir(&self) -> HostPath {
        HostPath::clean(self.value("root-dir").unwrap_or(ROOT_DIR))
    }
}

fn last<'a>(flags: &'a [Flag], name: &str) -> Option<&'a str> {
    flags
        .iter()
        .rfind(|flag| flag.name == name)
        .map(|flag| flag.value.as_str())
        .filter(|value| !value.is_empty())
}

fn is_unfollowed_link(tree: &dyn Tree, flags: &[Flag]) -> bool {
    let folder = last(flags, "config-dir")
        .filter(|text| !text.ends_with('/'))
        .map(HostPath::clean);
    folder.is_some_and(|folder| {
        matches!(
            tree.locate(&folder).and_then(|at| tree.kind(&at)),
            Ok(Some(Kind::Link(_)))
        )
    })
}

/// Whether `text` is the path of a file that a kubelet can load, or that kubeadm has yet to write.
pub(super) fn may_be_base(tree: &dyn Tree, text: &str) -> bool {
    text == BASE_FILE
        || (text.starts_with('/')
            && read(tree, &HostPath::clean(text), Repeats::Anywhere)
                .fatal
                .is_empty())
}

impl Layers {
    pub(super) fn of_flags(tree: &dyn Tree, flags: &[Flag]) -> Self {
        let path = |name| last(flags, name).map(HostPath::clean);
        let base = match path("config") {
            None => Base::None,
            Some(path) if matches!(tree.target_kind(&path), Ok(None)) => Base::Unknown,
            Some(path) => Base::File(Box::new(read(tree, &path, Repeats::Anywhere))),
        };
        let in_folder = |folder| {
            if is_unfollowed_link(tree, flags) {
                Vec::new()
            } else {
                snippets_in(tree, &folder)
            }
        };
        Self {
            base,
            snippets: path("config-dir").map(in_folder),
            overrides: flags::overrides(flags),
        }
    }

    /// For a kubelet of which nothing else is known.
    pub(super) fn of_snippets(tree: &dyn Tree, folders: &[HostPath]) -> Self {
        let snippets = folders
            .iter()
            .flat_map(|folder| snippets_in(tree, folder))
            .collect();
        Self {
            base: Base::Unknown,
            snippets: Some(snippets),
            overrides: Vec::new(),
        }
    }
}

fn read(tree: &dyn Tree, path: &HostPath, repeats: Repeats) -> Document {
    let content = tree
        .read(path)
        .and_then(|content| content.ok_or_else(|| io::Error::other("it leads nowhere")));
    Document::new(
        path.as_str(),
        tree.resolve(path).unwrap_or_else(|_| path.clone()),
        content,
        repeats,
    )
}

/// Every `*.conf` at any depth, by name. Links to folders are not entered. A missing folder counts as empty.
fn snippets_in(tree: &dyn Tree, folder: &HostPath) -> Vec<Document> {
    let (mut snippets, mut left) = (Vec::new(), vec![folder.clone()]);
    while let Some(path) = left.pop() {
        let kind = if path == *folder {
            tree.target_kind(&path)
        } else {
            tree.locate(&path).and_then(|at| tree.kind(&at))
        };
        let names = kind.and_then(|kind| {
            if kind == Some(Kind::Folder) {
                tree.list(&path)
            } else {
                Ok(None)
            }
        });
        match names {
            Ok(Some(names)) => left.extend(names.iter().rev().map(|name| path.join(name))),
            Ok(None) if path.name().ends_with(".conf") && path != *folder => {
                snippets.push(read(tree, &path, Repeats::Never))
            }
            Ok(None) => {}
            Err(error) => snippets.push(Document::new(
                path.as_str(),
                path.clone(),
                Err(error),
                Repeats::Never,
            )),
        }
    }
    snippets
}

impl Kubelet {
    /// The fault that the command line is not known, if it is not. It has no remedy yet.
    pub fn unknown(&self) -> Option<Diagnostic> {
        self.command.as_ref().err().map(|reason| not_known(reason))
    }

    /// The `ExecStart=` in force.
    pub fn exec_start(&self) -> Option<&ExecStart> {
        self.exec_starts
            .iter()
            .rfind(|line| line.reset_by.is_none())
    }

    /// The `ExecStart=` in force, in pieces that each have their file: expanded, where that can be done.
    pub(super) fn command_texts(&self) -> Vec<(&str, &HostPath)> {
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
    pub(super) fn programs(&self, tree: &dyn Tree) -> Vec<HostPath> {
        let mut words = Vec::from_iter(self.wrapper.iter().map(|line| line.program.clone()));
        if self.command.is_err() || self.wrapper.is_some() {
            // What follows a pipe is likely to be a log, which is no input.
            let texts = self
                .command_texts()
                .into_iter()
                .filter_map(|(text, _)| text.split('|').next());
            words.extend(texts.flat_map(flags::words));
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

    /// The base files and snippet folders that a command which is not known seems to name, and kubeadm's file.
    fn config_in_texts(&self) -> impl Iterator<Item = HostPath> + use<> {
        let flags = flags::in_texts(self.command_texts()).into_iter();
        let named = flags.filter(|flag| matches!(flag.name.as_str(), "config" | "config-dir"));
        named
            .filter_map(|flag| HostPath::new(flag.value.trim_end_matches('/')).ok())
            .chain([HostPath::clean(BASE_FILE)])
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

    /// The value of `--hostname-override`, which the kubelet takes in lower case.
    pub fn node_name(&self) -> Option<&str> {
        self.command.as_ref().ok()?.value("hostname-override")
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
        self.config.path("staticPodPath")
    }

    /// The effective value of a top-level key, with secrets unmasked; `None` also if the command line is unknown.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.config.values.get(key).filter(|_| self.command.is_ok())
    }

    /// The lowest priority and the length of each phase of a graceful shutdown, in order. Empty when that is off.
    pub fn shutdown_phases(&self) -> Vec<(i32, Duration)> {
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
        let (all, critical) = (
            config.nanos("shutdownGracePeriod"),
            config.nanos("shutdownGracePeriodCriticalPods"),
        );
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

    /// The files that are the platform's or the kubelet's own, each with what it is. kubeadm's are always among them.
    pub fn protected_paths(&self) -> Vec<(HostPath, &'static str)> {
        const BASE: &str = "the kubelet's base configuration";
        let command = self.command.as_ref().ok();
        let mut paths = BTreeSet::new();
        for (flag, usual, what) in [
            ("config", BASE_FILE, BASE),
            (
                "kubeconfig",
                "/etc/kubernetes/kubelet.conf",
                "the kubelet's kubeconfig",
            ),
            (
                "bootstrap-kubeconfig",
                "/etc/kubernetes/bootstrap-kubelet.conf",
                "the kubelet's bootstrap kubeconfig",
            ),
        ] {
            let named = command.and_then(|command| command.value(flag));
            paths.extend(
                named
                    .into_iter()
                    .chain([usual])
                    .map(|path| (HostPath::clean(path), what)),
            );
        }
        for root in command
            .map(Command::root_dir)
            .into_iter()
            .chain([HostPath::clean(ROOT_DIR)])
        {
            paths.insert((
                root.join("kubeadm-flags.env"),
                "the file of flags that kubeadm writes",
            ));
            paths.insert((
                root.join("instance-config.yaml"),
                "kubeadm's part of the kubelet's base configuration",
            ));
            paths.extend(CHECKPOINTS.map(|name| (root.join(name), "a checkpoint of the kubelet")));
        }
        paths.into_iter().collect()
    }

    /// Every file and folder, there or not, at or below which a change could alter what was found.
    pub fn inputs(&self) -> &BTreeSet<HostPath> {
        &self.inputs
    }

    /// Whether `path` is one of the [`inputs`](Self::inputs), or lies below one.
    pub fn depends_on(&self, path: &HostPath) -> bool {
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
