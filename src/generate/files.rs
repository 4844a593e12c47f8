//! Local files as a MachineConfig.

use super::bundle::{Bundle, Item};
use crate::{
    base::{Content, Diagnostics, HostPath, is_world_readable},
    kubelet::{DISTRIBUTIONS, Distribution},
    manifest,
    model::Action,
    plan::{self, Assumptions},
    render,
};

pub struct LocalFile {
    /// Where it goes on the node.
    pub path: HostPath,
    pub mode: u32,
    pub content: Content,
}

/// Every file gets `actions` as its policy; with none, a kubelet's snippet gets a restart of the kubelet. The result
/// is checked as `validate` would, and is of no use if `found` gains an error.
pub fn wrap(
    name: &str,
    role: &str,
    files: Vec<LocalFile>,
    actions: &[Action],
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) -> String {
    let item = |LocalFile {
                    path,
                    mode,
                    content,
                }| {
        let reads_it = |known: &&Distribution| {
            known
                .snippet_folder()
                .is_some_and(|folder| path.is_within(folder))
        };
        let actions = match DISTRIBUTIONS.into_iter().find(reads_it) {
            Some(host) if actions.is_empty() => {
                vec![Action::Restart(host.unit_for(role).to_owned())]
            }
            _ => actions.to_vec(),
        };
        (
            Item::File {
                path,
                mode,
                content,
            },
            actions,
        )
    };
    let bundle = Bundle {
        name: name.to_owned(),
        role,
        items: files.into_iter().map(item).collect(),
    };
    let yaml = found.record(bundle.to_yaml()).unwrap_or_default();
    if !found.has_errors() {
        let objects = manifest::parse("the generated manifest", yaml.as_bytes(), found);
        plan::validate(
            &render::render(&objects, role, found).rendering,
            assumptions,
            found,
        );
    }
    yaml
}

/// The mode for a file that has the mode `local` here, whatever umask it was made under.
pub fn usual_mode(local: Option<u32>) -> u32 {
    let local = local.unwrap_or(0o644);
    let is_executable = local & 0o100 != 0;
    let mode = if is_executable { 0o755 } else { 0o644 };
    if is_world_readable(local) {
        mode
    } else {
        mode & 0o700
    }
}
