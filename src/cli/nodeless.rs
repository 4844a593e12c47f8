//! What `validate` and `diff` share: renderings made with no node and no cluster.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;
use mcfgd_analysis::{
    kubelet::{Rules, Version},
    plan::{self, Assumptions},
};
use mcfgd_cluster::commands::{commit, validate};
use mcfgd_core::{
    base::{Content, Diagnostics},
    manifest::Object,
    model::{NodeValues, Rendering},
    render,
};

use super::Global;

/// What is known of the nodes.
#[derive(Args)]
pub struct Nodes {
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

/// The files that [`Nodes`] names, once read.
pub struct Known {
    base_config: Option<(String, Content)>,
    kubelet_version: Option<Version>,
    rules: Rules,
    values: Option<NodeValues>,
}

impl Nodes {
    pub fn read(&self, global: &Global, found: &mut Diagnostics) -> Known {
        let base_config = mcfgd_host::read_arguments(self.base_config.as_slice(), found).pop();
        let settings = mcfgd_host::read_settings(self.settings.clone(), found);
        Known {
            base_config,
            kubelet_version: self.kubelet_version,
            rules: settings.unwrap_or_default().kubelet,
            values: found.record(global.node_values()).flatten(),
        }
    }
}

impl Known {
    pub fn assumptions(&self) -> Assumptions<'_> {
        let base_config = self.base_config.as_ref();
        Assumptions {
            base_config: base_config.map(|(name, content)| (name.as_str(), &**content)),
            kubelet_version: self.kubelet_version,
            rules: self.rules.clone(),
            in_use: Vec::new(),
            node: self.values.as_ref(),
        }
    }
}

/// As nodes of these roles would render a folder that held the objects.
pub fn render_roles(
    objects: &[Object],
    roles: &BTreeSet<String>,
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) -> Vec<Rendering> {
    let renderings = Vec::from_iter(
        roles
            .iter()
            .map(|role| render::render(objects, role, found).rendering),
    );
    for rendering in &renderings {
        let mut whole = rendering.clone();
        render::add_known_secrets(&mut whole, &render::secrets_among(objects), found);
        plan::validate(&whole, assumptions, found);
    }
    renderings
}

/// As the API server and the controller would check and render the objects.
pub fn render_pools(
    objects: Vec<Object>,
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) -> Vec<Rendering> {
    let inputs = commit::index(objects, found);
    validate::check_for_api(&inputs, found);
    validate::render_pools(inputs, assumptions, found)
        .into_values()
        .collect()
}
