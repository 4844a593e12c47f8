//! `diff`.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use mcfgd_analysis::plan::Assumptions;
use mcfgd_cluster::commands::{
    commit,
    diff::{FieldChange, RoleDiff, pool_changes},
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest::{Object, ObjectKind},
    model::{Rendering, WORKER},
    render,
};
use serde_json::json;

use super::{
    Error, Exit, Global, Shown,
    nodeless::{self, Nodes},
    print,
    repository::{self, Search},
    review,
};

#[derive(Args)]
pub struct Arguments {
    /// The manifests as they were: a file, a folder, or - for standard input
    old: PathBuf,
    /// The manifests as they would be
    new: PathBuf,
    #[command(flatten)]
    search: Search,
    /// Select the objects by pool as the controller does, rather than by role
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    shown: Shown,
    #[command(flatten)]
    nodes: Nodes,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let known = arguments.nodes.read(global, &mut found);
    let assumptions = known.assumptions();
    if arguments.old.as_os_str() == "-" && arguments.new.as_os_str() == "-" {
        let error = Diagnostic::error("only one side can come from standard input");
        return Err(error
            .help("give the other as a file, or as <(COMMAND)")
            .into());
    }
    // Only what makes the old side unreadable counts. The new side may be the very fix for its other errors.
    let mut in_old = Diagnostics::default();
    let old = repository::read(
        std::slice::from_ref(&arguments.old),
        arguments.search,
        &mut in_old,
    );
    let new = repository::read(
        std::slice::from_ref(&arguments.new),
        arguments.search,
        &mut found,
    );
    if old.is_empty() {
        found.extend(in_old.errors().cloned());
    }
    let pools = compare_pools(&old, &new);
    let roles = roles(&old, &new, global);
    let old = arguments.render(old, &roles, &assumptions, &mut in_old);
    let new = arguments.render(new, &roles, &assumptions, &mut found);
    if let Some(error) = in_old.errors().next()
        && !found.has_errors()
    {
        let doubt = format!("the old side is refused, so nodes may have something else: {error}");
        found.push(Diagnostic::warning(doubt));
    }
    let has_secrets = new.iter().any(Rendering::has_secrets);
    let mut diffs = pair(old, new, &assumptions);
    if let Some(role) = &global.role {
        diffs.retain(|diff| diff.new.role == *role);
    }

    print::diagnostics(&found);
    if found.has_errors() {
        diffs.clear();
    }
    if global.json() {
        let roles = review::json(&diffs, arguments.shown);
        print::json(&json!({"roles": roles, "pools": pools, "diagnostics": found}));
    } else if found.has_errors() {
        print::refusal(&found, "");
    } else if diffs.is_empty() && pools.is_empty() {
        let verdict = if has_secrets {
            "No node would change, unless a Secret does. Secrets are not compared."
        } else {
            "No node would change."
        };
        print::Page::default().line(verdict).print();
    } else {
        review::page(&pools, &diffs, arguments.shown).print();
    }
    Ok(if found.has_errors() {
        Exit::Refused
    } else {
        Exit::Done
    })
}

impl Arguments {
    fn render(
        &self,
        mut objects: Vec<Object>,
        roles: &BTreeSet<String>,
        assumptions: &Assumptions,
        found: &mut Diagnostics,
    ) -> Vec<Rendering> {
        if self.cluster {
            return nodeless::render_pools(objects, assumptions, found);
        }
        objects.retain(|object| !is_pool(object));
        nodeless::render_roles(&objects, roles, assumptions, found)
    }
}

fn is_pool(object: &Object) -> bool {
    object.kind == ObjectKind::MachineConfigPool
}

/// Every role that either side names, by a label or by a pool.
fn roles(old: &[Object], new: &[Object], global: &Global) -> BTreeSet<String> {
    let all = [old, new].concat();
    let mut roles = render::roles(&all);
    roles.extend(
        all.iter()
            .filter(|object| is_pool(object))
            .map(|pool| pool.name.clone()),
    );
    if all
        .iter()
        .any(|object| !is_pool(object) && object.role.is_none())
    {
        roles.insert(WORKER.to_owned());
    }
    roles.extend(global.role.clone());
    roles
}

fn compare_pools(old: &[Object], new: &[Object]) -> Vec<FieldChange> {
    let pools = |objects: &[Object]| {
        let pools = objects.iter().filter(|object| is_pool(object));
        // Rendering reports a name that is used twice.
        commit::index(pools.cloned().collect(), &mut Diagnostics::default())
    };
    pool_changes(&pools(old), &pools(new))
}

/// The nodes of a pool that is deleted go to another pool, so only the new side's roles are compared.
fn pair(old: Vec<Rendering>, new: Vec<Rendering>, assumptions: &Assumptions) -> Vec<RoleDiff> {
    let diff = |new: Rendering| {
        let old = old.iter().find(|old| old.role == new.role);
        RoleDiff::new(old.cloned().unwrap_or_default(), new, assumptions)
    };
    new.into_iter()
        .map(diff)
        .filter(|diff| !diff.is_empty())
        .collect()
}
