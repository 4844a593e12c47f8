//! Finds out from a node's files how its kubelet is started and what it reads.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{HostPath, Tree},
    unit::{self, CommandLine, ExecStart},
};

use super::{
    command_line::Command,
    distribution::{BASE_FILE, Distribution, KUBEADM, VARIABLE_FILES, snippet_folders},
    recognise, script_flags,
    setup::Kubelet,
    supervisor::Supervised,
    version::ASSUMED,
};
use crate::kubelet::config::merge::Layers;

/// Never fails. If the command line cannot be worked out, the result says why.
pub fn inspect(tree: &dyn Tree) -> Kubelet {
    inspect_unit(tree, None)
}

/// As [`inspect`], where `unit` is the `kubeletUnit` setting.
pub fn inspect_unit(tree: &dyn Tree, unit: Option<&str>) -> Kubelet {
    let service = Service::load(tree, unit.unwrap_or_else(|| recognise::kubelet_unit(tree)));
    let distribution = recognise::distribution(tree, &service.name, service.line.as_ref().ok());
    describe(tree, service, distribution.unwrap_or(&KUBEADM))
}

impl Kubelet {
    /// The same node's kubelet with other files. A change of files never makes a node another kind of host.
    pub(crate) fn with_files(&self, tree: &dyn Tree) -> Self {
        describe(tree, Service::load(tree, &self.unit), self.distribution)
    }
}

/// What systemd knows of the unit that runs the kubelet.
struct Service {
    name: String,
    /// Its command line, or why that is not known.
    line: Result<CommandLine, String>,
    exec_starts: Vec<ExecStart>,
    inputs: BTreeSet<HostPath>,
}

impl Service {
    fn load(tree: &dyn Tree, name: &str) -> Self {
        let mut service = Self {
            name: name.to_owned(),
            line: Err(format!("there is no {name}")),
            exec_starts: Vec::new(),
            inputs: BTreeSet::new(),
        };
        match unit::load(tree, name) {
            Ok(Some(unit)) => {
                service.inputs.extend(unit.inputs());
                service.exec_starts = unit.all_exec_starts();
                service.line = unit
                    .command_line(tree)
                    .map_err(|unknown| unknown.to_string());
            }
            Ok(None) => match unit::inputs(tree, name) {
                Ok(inputs) => service.inputs.extend(inputs),
                Err(error) => service.line = Err(error.to_string()),
            },
            Err(error) => service.line = Err(error.to_string()),
        }
        service
    }
}

fn describe(tree: &dyn Tree, service: Service, distribution: &'static Distribution) -> Kubelet {
    let mut named = Vec::new();
    let mut data_dir = None;
    let mut copies = Vec::new();
    let command = match (&service.line, &distribution.supervisor) {
        (Err(reason), _) => Err(reason.clone()),
        (Ok(line), None) => Command::new(tree, line),
        (Ok(line), Some(supervisor)) => {
            let mut supervised = Supervised::new(supervisor, line);
            let command = supervised
                .read_files(tree)
                .map(|()| supervised.command(tree, distribution));
            data_dir = Some(supervised.data_dir());
            copies = supervised.copies(distribution);
            named = supervised.inputs;
            named.extend(copies.iter().map(|copied| copied.source.clone()));
            command
        }
    };
    let is_direct = command.as_ref().is_ok_and(|command| command.is_direct);
    let layers = match &command {
        Ok(command) => Layers::of_flags(tree, &command.flags),
        Err(_) => Layers::of_snippets(
            tree,
            distribution
                .snippet_folder()
                .map(HostPath::clean)
                .as_slice(),
        ),
    };
    let mut kubelet = Kubelet {
        distribution,
        unit: service.name,
        data_dir,
        copies,
        command,
        exec_starts: service.exec_starts,
        wrapper: if is_direct { None } else { service.line.ok() },
        config: layers.merge(ASSUMED),
        layers,
        inputs: service.inputs,
    };
    kubelet.inputs.extend(kubelet.snippets());
    named.extend(named_paths(tree, &kubelet));
    for path in named {
        kubelet.inputs.extend(tree.resolve(&path));
        kubelet.inputs.insert(path);
    }
    kubelet
}

/// The programs, base files and snippet folders that the kubelet's command uses, or may use.
fn named_paths(tree: &dyn Tree, kubelet: &Kubelet) -> Vec<HostPath> {
    let mut paths = kubelet.programs(tree);
    paths.extend(snippet_folders().map(HostPath::clean));
    if let Ok(command) = &kubelet.command {
        paths.extend(command.base.clone());
        paths.extend(command.config_dir.clone());
    } else if !kubelet.exec_starts.is_empty() {
        for flag in script_flags::flags_in(kubelet.command_texts()) {
            if matches!(flag.name.as_str(), "config" | "config-dir") {
                paths.extend(HostPath::new(flag.value.trim_end_matches('/')));
            }
        }
        paths.push(HostPath::clean(BASE_FILE));
        paths.extend(VARIABLE_FILES.map(HostPath::clean));
    }
    paths
}
