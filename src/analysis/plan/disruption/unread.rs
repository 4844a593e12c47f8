//! Which of a rendering's files no action would have their unit read, as far as that can be told with no node.

use mcfgd_core::{
    base::{HostPath, Overlay, Planned},
    model::{Action, KUBELET_UNIT, Rendering, Unloaded},
    unit,
};

use super::readers::StartFiles;
use crate::kubelet;

/// The units that a node is likely to run. Any other is known only by its drop-ins.
const USUAL_READERS: [&str; 6] = [
    KUBELET_UNIT,
    "containerd.service",
    "crio.service",
    "systemd-sysctl.service",
    "systemd-modules-load.service",
    "systemd-journald.service",
];

pub fn unread_files(rendering: &Rendering, actions: &[Action]) -> Vec<Unloaded> {
    if actions.contains(&Action::Reboot) {
        return Vec::new();
    }
    let mut files = Overlay::default();
    let contents = rendering
        .entries
        .iter()
        .filter_map(|(path, entry)| Some((path, entry.body.declared_contents()?)));
    let mut paths = rendering.patched_files();
    for (path, content) in contents {
        files.put(path.clone(), Planned::File(content));
        paths.insert(path);
    }
    let kubelet = kubelet::inspect(&files);
    let snippet_folders = kubelet::snippet_folders(&files);
    let readers = USUAL_READERS.map(|unit| (unit, StartFiles::of(&files, unit, &kubelet)));
    let unread = |path: &HostPath| {
        let is_drop_in = unit::looks_like_drop_in(path);
        let folder = path.parent();
        let unit = match folder
            .name()
            .strip_suffix(".d")
            .filter(|name| is_drop_in && is_one_service(name))
        {
            Some(unit) => unit,
            None if snippet_folders
                .iter()
                .any(|folder| path.is_within(folder.as_str())) =>
            {
                KUBELET_UNIT
            }
            None => readers.iter().find(|(_, files)| files.has(path))?.0,
        };
        // A distribution's own unit may stand for the kubelet's.
        let is_it =
            |name: &str| name == unit || (unit == KUBELET_UNIT && kubelet::is_kubelet_unit(name));
        let loads = |action: &Action| {
            action.unit().is_some_and(is_it)
                && (matches!(action, Action::Restart(_)) || !is_drop_in)
        };
        (!actions.iter().any(loads)).then(|| Unloaded {
            path: path.clone(),
            unit: unit.to_owned(),
        })
    };
    paths.into_iter().filter_map(unread).collect()
}

fn is_one_service(name: &str) -> bool {
    (name.ends_with(".service") || name.ends_with(".socket")) && !name.contains("@.")
}
