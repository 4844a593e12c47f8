//! The objects that make a kubelet read snippets.

use super::bundle::{Bundle, Item, name_part};
use crate::{
    base::{Diagnostic, Overlay, Planned, Tree},
    kubelet::{self, SNIPPET_FOLDER, UNIT},
    model::Action,
};

/// The first of these that systemd reads after the node's own `ExecStart=` is used.
const DROP_INS: [&str; 2] = ["90-mcfgd-config-dir.conf", "zzz-mcfgd-config-dir.conf"];

/// Repeats the node's own command with its variables unexpanded, so that the result suits every node of its kind.
pub fn enable(tree: &dyn Tree, role: &str) -> Result<String, Diagnostic> {
    let drop_in = |name: &str, text| Item::DropIn {
        unit: UNIT,
        name: name.to_owned(),
        text,
    };
    // Without what an earlier run printed, so that a new run picks up a new command of the OS.
    let mut own = Overlay::on(tree);
    for path in DROP_INS.map(|name| drop_in(name, String::new()).path()) {
        let physical = tree
            .locate(&path)
            .map_err(|error| Diagnostic::error(format!("cannot read {path}: {error}")))?;
        own.set(physical, Planned::Absent);
    }
    let kubelet = kubelet::inspect(&own);
    if let Some(error) = kubelet.unknown() {
        return Err(error.help(format!(
            "run this on a node, or with --root on its image; behind a wrapper, add --config-dir={SNIPPET_FOLDER} yourself"
        )));
    }
    let line = kubelet
        .exec_start()
        .ok_or_else(|| Diagnostic::error(format!("{UNIT} has no ExecStart")))?;
    if let Some(folder) = kubelet.config_dir() {
        let error = Diagnostic::error(format!(
            "the kubelet's own command already reads snippets from {folder}"
        ));
        return Err(error.help("there is nothing to enable; go on to `mcfgd kubelet set`"));
    }
    let is_unit_file = line.file.name() == UNIT;
    let name = DROP_INS
        .into_iter()
        .find(|name| is_unit_file || *name > line.file.name())
        .ok_or_else(|| {
            Diagnostic::error(format!(
                "no drop-in of mcfgd's would be read after {}",
                line.file
            ))
            .help(format!(
                "add --config-dir={SNIPPET_FOLDER} to the ExecStart in that file"
            ))
        })?;
    let text = format!(
        "[Service]\nExecStart=\nExecStart={} --config-dir={SNIPPET_FOLDER}\n",
        line.text
    );
    let items = vec![(
        drop_in(name, text),
        vec![Action::DaemonReload, Action::Restart(UNIT.to_owned())],
    )];
    Bundle {
        name: format!("50-{}-kubelet-enable", name_part(role)),
        role,
        items,
    }
    .to_yaml()
}
