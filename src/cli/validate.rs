//! `validate`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Error, Exit, Global, print};
use crate::{
    base::{Diagnostics, text},
    host,
    kubelet::Version,
    manifest,
    plan::{self, Assumptions},
    render,
};

#[derive(Args)]
pub struct Arguments {
    /// Files or folders of manifests, or - for standard input
    #[arg(required_unless_present = "settings", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The kubelet's base configuration on the nodes, such as /var/lib/kubelet/config.yaml
    #[arg(long, value_name = "FILE")]
    base_config: Option<PathBuf>,
    /// The kubelet's version on the nodes, such as 1.34
    #[arg(long, value_name = "VERSION")]
    kubelet_version: Option<Version>,
    /// The nodes' /etc/mcfgd/config.yaml, to check it and to use its lists of kubelet keys
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let base = host::read_arguments(arguments.base_config.as_slice(), &mut found).pop();
    let settings = host::read_settings(arguments.settings.clone(), &mut found);
    let assumptions = Assumptions {
        base_config: base
            .as_ref()
            .map(|(name, content)| (name.as_str(), &**content)),
        kubelet_version: arguments.kubelet_version,
        rules: settings.unwrap_or_default().kubelet,
    };
    let manifests = host::read_arguments(&arguments.paths, &mut found);
    let only_settings = arguments.paths.is_empty();
    let objects = if only_settings {
        Vec::new()
    } else {
        manifest::parse_all(&manifests, &mut found)
    };
    let roles = global
        .role
        .clone()
        .map_or_else(|| render::roles(&objects), |role| [role].into());
    let renderings: Vec<_> = roles
        .iter()
        .map(|role| render::render(&objects, role, &mut found).rendering)
        .collect();
    renderings
        .iter()
        .for_each(|rendering| plan::validate(rendering, &assumptions, &mut found));

    print::diagnostics(&found);
    let valid = !found.has_errors();
    let renderings = renderings.iter().filter(|_| valid && !only_settings);
    if global.json() {
        let roles = renderings
            .map(|r| json!({ "role": r.role, "config": r.name, "objects": r.objects, "paths": r.entries.len() }));
        print::json(
            &json!({ "valid": valid, "roles": roles.collect::<Vec<_>>(), "diagnostics": found }),
        );
    } else if valid {
        let mut page = print::Page::default();
        for rendering in renderings {
            let (paths, configs) = (
                text::count(rendering.entries.len(), "path"),
                text::count(rendering.objects.len(), "MachineConfig"),
            );
            page.line(format!(
                "{}: {paths} from {configs}, as {}",
                rendering.role, rendering.name
            ));
        }
        page.lead(print::GOOD, "Valid.", "").print();
    } else {
        print::refusal(&found, "");
    }
    Ok(if valid { Exit::Done } else { Exit::Refused })
}
