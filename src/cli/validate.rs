//! `validate`.

use std::path::PathBuf;

use clap::Args;
use mcfgd_analysis::plan::Assumptions;
use mcfgd_core::{
    base::{Diagnostics, text},
    manifest::{self, Object, ObjectKind},
    model::Rendering,
    render,
};
use serde_json::json;

use super::{
    Error, Exit, Global,
    nodeless::{self, Nodes},
    print,
    repository::{self, Search},
};

#[derive(Args)]
pub struct Arguments {
    /// Files or folders of manifests, or - for standard input
    #[arg(required_unless_present = "settings", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    search: Search,
    /// Also apply the API server's rules, and select the objects by pool as the controller does
    #[arg(long)]
    cluster: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    nodes: Nodes,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let known = arguments.nodes.read(global, &mut found);
    let mut renderings = Vec::new();
    if !arguments.paths.is_empty() {
        let objects = arguments.read(&mut found);
        renderings = arguments.render(objects, global, &known.assumptions(), &mut found);
    }
    let warnings = found.warnings().count();
    let is_valid = !found.has_errors() && (warnings == 0 || !arguments.strict);
    if !is_valid {
        renderings.clear();
    }

    print::diagnostics(&found);
    if global.json() {
        let roles = Vec::from_iter(renderings.iter().map(|rendering| {
            json!({
                "role": rendering.role,
                "config": rendering.name,
                "objects": rendering.objects,
                "paths": count_paths(rendering),
            })
        }));
        print::json(&json!({"valid": is_valid, "roles": roles, "diagnostics": found}));
    } else if is_valid {
        summary(&renderings).print();
    } else if found.has_errors() {
        print::refusal(&found, "");
    } else {
        let why = format!(
            "{}, and --strict allows none.",
            text::count(warnings, "warning")
        );
        print::Page::default()
            .lead(print::BAD, "Refused:", why)
            .print_to_stderr();
    }
    Ok(if is_valid { Exit::Done } else { Exit::Refused })
}

impl Arguments {
    fn read(&self, found: &mut Diagnostics) -> Vec<Object> {
        if !self.search.recursive && !self.cluster {
            return manifest::parse_all(&mcfgd_host::read_arguments(&self.paths, found), found);
        }
        let objects = repository::read(&self.paths, self.search, found);
        repository::require_objects(&objects, &self.paths, found);
        objects
    }

    fn render(
        &self,
        mut objects: Vec<Object>,
        global: &Global,
        assumptions: &Assumptions,
        found: &mut Diagnostics,
    ) -> Vec<Rendering> {
        if self.cluster {
            let mut renderings = nodeless::render_pools(objects, assumptions, found);
            if let Some(role) = &global.role {
                renderings.retain(|rendering| rendering.role == *role);
            }
            return renderings;
        }
        // A pool is in its place in a repository. In a node's folder it draws a warning.
        if self.search.recursive {
            objects.retain(|object| object.kind != ObjectKind::MachineConfigPool);
        }
        let roles = match &global.role {
            Some(role) => [role.clone()].into(),
            None => render::roles(&objects),
        };
        nodeless::render_roles(&objects, &roles, assumptions, found)
    }
}

fn count_paths(rendering: &Rendering) -> usize {
    let mut paths = rendering.patched_files();
    paths.extend(rendering.entries.keys());
    paths.len()
}

fn summary(renderings: &[Rendering]) -> print::Page {
    let mut page = print::Page::default();
    for rendering in renderings {
        let Rendering { role, name, .. } = rendering;
        let paths = text::count(count_paths(rendering), "path");
        let configs = text::count(rendering.objects.len(), "MachineConfig");
        page.line(format!("{role}: {paths} from {configs}, as {name}"));
    }
    page.lead(print::GOOD, "Valid.", "");
    page
}
