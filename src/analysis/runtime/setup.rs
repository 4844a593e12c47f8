//! Which unit runs the kubelet's containerd, and where that keeps its records.

use std::collections::VecDeque;

use mcfgd_core::{
    base::{HostPath, Tree},
    unit::{self, CommandLine},
};
use toml::de::{DeTable, DeValue};

use crate::{checks::containerd, kubelet::View};

const UNIT: &str = "containerd.service";
const ROOT: &str = "/var/lib/containerd";
const STATE: &str = "/run/containerd";
const SOCKET: &str = "/run/containerd/containerd.sock";

pub struct Runtime {
    pub unit: String,
    /// k3s, RKE2 or k0s runs it. Their own files for it are generated, and are not read here.
    pub is_supervised: bool,
    pub kill_mode: String,
    /// Its folders by name, with their links resolved.
    pub folders: Vec<(&'static str, HostPath)>,
    /// The folders that systemd empties at each restart of the unit.
    pub emptied: Vec<HostPath>,
    /// The paths at or below which a change could alter any of this.
    pub inputs: Vec<HostPath>,
}

impl Runtime {
    /// `None` if the kubelet uses another runtime, or the files do not tell.
    pub fn of(view: View) -> Option<Self> {
        let View { tree, kubelet } = view;
        let socket = physical(tree, &kubelet.runtime_socket());
        let own_socket = physical(tree, &HostPath::clean(kubelet.distribution.runtime_socket));
        let is_supervised = kubelet.is_supervised() && socket == own_socket;
        let name = if is_supervised { kubelet.unit() } else { UNIT };
        let unit = unit::load(tree, name).ok()??;
        let mut inputs = unit.inputs();
        let folders = if is_supervised {
            inputs.extend(kubelet.inputs().iter().cloned());
            vec![("root", physical(tree, &kubelet.image_store()?))]
        } else {
            let line = unit.command_line(tree).ok()?;
            let options = Options::read(tree, &line)?;
            let path = |flags: &[&str], key: &[&str], default| {
                let given = flag(&line, flags).or_else(|| options.get(key));
                physical(tree, &HostPath::clean(given.as_deref().unwrap_or(default)))
            };
            // A kubelet that has the usual socket still means this containerd, if a change moves its socket away.
            let served = path(&["address", "a"], &["grpc", "address"], SOCKET);
            if socket != served && socket != physical(tree, &HostPath::clean(SOCKET)) {
                return None;
            }
            inputs.extend(options.0.iter().map(|(file, _)| physical(tree, file)));
            vec![
                ("root", path(&["root"], &["root"], ROOT)),
                ("state", path(&["state"], &["state"], STATE)),
            ]
        };
        Some(Self {
            unit: name.to_owned(),
            is_supervised,
            kill_mode: unit.kill_mode().to_owned(),
            folders,
            emptied: unit.folders_lost_in_restart(),
            inputs,
        })
    }

    /// Whether systemd ends the shims, and so the containers, together with the runtime.
    pub fn takes_containers_along(&self) -> bool {
        matches!(self.kill_mode.as_str(), "control-group" | "mixed")
    }

    /// One of its folders that a restart would empty.
    pub fn emptied_folder(&self) -> Option<&HostPath> {
        let mut folders = self.folders.iter().map(|(_, folder)| folder);
        folders.find(|folder| {
            self.emptied
                .iter()
                .any(|top| folder.is_within(top.as_str()))
        })
    }
}

/// A path that cannot be resolved has no other spelling.
pub fn physical(tree: &dyn Tree, path: &HostPath) -> HostPath {
    tree.resolve(path).unwrap_or_else(|_| path.clone())
}

/// The last value of a flag. containerd takes one dash or two.
fn flag(line: &CommandLine, names: &[&str]) -> Option<String> {
    let mut words = line.argv.iter().skip(1);
    let mut value = None;
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')) else {
            continue;
        };
        match flag.split_once('=') {
            Some((name, given)) if names.contains(&name) => value = Some(given),
            None if names.contains(&flag) => value = words.next().map(String::as_str),
            _ => {}
        }
    }
    value.filter(|value| !value.is_empty()).map(str::to_owned)
}

/// The configuration and its imports, each with its text. A later file overrides an earlier one.
struct Options(Vec<(HostPath, String)>);

impl Options {
    /// `None` if the unit runs something else than containerd, or a file cannot be read.
    fn read(tree: &dyn Tree, line: &CommandLine) -> Option<Self> {
        if HostPath::clean(&line.program).name() != "containerd" {
            return None;
        }
        let main = flag(line, &["config", "c"]);
        let main = HostPath::clean(main.as_deref().unwrap_or(containerd::CONFIG));
        let mut pending = VecDeque::from([main]);
        let mut files = Vec::<(HostPath, String)>::new();
        while let Some(file) = pending.pop_front() {
            if files.len() > containerd::MOST_IMPORTS || files.iter().any(|(seen, _)| *seen == file)
            {
                continue;
            }
            for pattern in containerd::import_patterns(tree, &file).unwrap_or_default() {
                pending.extend(unit::expand_glob(tree, &pattern).ok()?);
            }
            let bytes = tree.read(&file).ok()?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            DeTable::parse(&text).ok()?;
            files.push((file, text));
        }
        Some(Self(files))
    }

    fn get(&self, key: &[&str]) -> Option<String> {
        self.0.iter().rev().find_map(|(_, text)| {
            let top = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
            let value = key.iter().try_fold(&top, |value, name| {
                let mut pairs = value.as_table()?.iter();
                let (_, found) = pairs.find(|(key, _)| key.get_ref().eq_ignore_ascii_case(name))?;
                Some(found.get_ref())
            })?;
            value
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        })
    }
}
