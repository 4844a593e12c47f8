//! Local files as a MachineConfig.

use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, HostPath, is_world_readable},
    manifest,
    model::Action,
    render,
};

use super::{
    bundle::{Bundle, Encoding, Item},
    usual_policy::usual_options,
};
use crate::{
    kubelet::{DISTRIBUTIONS, Distribution},
    plan::{self, Assumptions},
};

pub struct LocalFile {
    /// Where it goes on the node.
    pub path: HostPath,
    pub mode: u32,
    pub content: Content,
}

/// What `mcfgd new` was asked for.
pub struct Request<'a> {
    pub name: &'a str,
    pub role: &'a str,
    pub files: Vec<LocalFile>,
    /// The policy of every file. With no action, a kubelet's snippet gets a restart of the kubelet.
    pub actions: Vec<Action>,
    pub encoding: Encoding,
}

/// The manifests, checked as `validate` would check them. They are of no use if `found` gains an error.
pub fn wrap(request: Request, assumptions: &Assumptions, found: &mut Diagnostics) -> String {
    let role = request.role;
    let mut items = Vec::new();
    for LocalFile {
        path,
        mode,
        content,
    } in request.files
    {
        let mut actions = request.actions.clone();
        let reads_it = |known: &&Distribution| {
            known
                .snippet_folder()
                .is_some_and(|folder| path.is_within(folder))
        };
        if actions.is_empty()
            && let Some(host) = DISTRIBUTIONS.into_iter().find(reads_it)
        {
            actions.push(Action::Restart(host.unit_for(role).to_owned()));
        } else if actions.is_empty()
            && let Some(options) = usual_options(&path)
        {
            let warning = Diagnostic::warning(format!(
                "{path} gets no policy, so its program will not read a change at once"
            ));
            found.push(warning.help(format!(
                "unless another object has a policy for it, add `{options}`"
            )));
        }
        items.push((
            Item::File {
                path,
                mode,
                content,
            },
            actions,
        ));
    }
    let bundle = Bundle {
        name: request.name.to_owned(),
        role,
        encoding: request.encoding,
        items,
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
