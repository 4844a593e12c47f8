//! Finds out from a node's files how its kubelet is started and what it reads.

use std::collections::BTreeSet;

use super::{
    command::Command,
    distribution::{BASE_FILE, SNIPPET_FOLDER, UNIT, VARIABLE_FILES},
    layers::Layers,
    script,
    setup::Kubelet,
    version::ASSUMED,
};
use crate::{
    base::{HostPath, Tree},
    unit,
};

/// Never fails. If the command line cannot be worked out, the result says why.
pub fn inspect(tree: &dyn Tree) -> Kubelet {
    let unit = unit::load(tree, UNIT);
    let mut inputs = BTreeSet::new();
    let mut exec_starts = Vec::new();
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
    let is_direct = command.as_ref().is_ok_and(|command| command.is_direct);
    let wrapper = if is_direct { None } else { line.ok() };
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

    for path in named_paths(tree, &kubelet) {
        kubelet.inputs.extend(tree.resolve(&path));
        kubelet.inputs.insert(path);
    }
    kubelet
}

/// The programs, base files and snippet folders that the kubelet's command uses, or may use.
fn named_paths(tree: &dyn Tree, kubelet: &Kubelet) -> Vec<HostPath> {
    let mut paths = kubelet.programs(tree);
    paths.push(HostPath::clean(SNIPPET_FOLDER));
    if let Ok(command) = &kubelet.command {
        paths.extend(command.base.clone());
        paths.extend(command.config_dir.clone());
    } else if !kubelet.exec_starts.is_empty() {
        for flag in script::flags_in(kubelet.command_texts()) {
            if matches!(flag.name.as_str(), "config" | "config-dir") {
                paths.extend(HostPath::new(flag.value.trim_end_matches('/')));
            }
        }
        paths.push(HostPath::clean(BASE_FILE));
        paths.extend(VARIABLE_FILES.map(HostPath::clean));
    }
    paths
}
