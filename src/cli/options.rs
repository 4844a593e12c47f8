//! The options that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use mcfgd_api::NodeObject;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest,
    model::NodeValues,
    yaml,
};
use mcfgd_engine::Event;
use mcfgd_node::live::LocalNode;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Treat DIR as the host's /. It needs no privileges, and actions are listed, not run
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Override the node's role
    #[arg(long, global = true, value_parser = role)]
    pub role: Option<String>,
    /// Fill templates in from this Node, as kubectl get node NAME -o yaml prints it
    #[arg(long, global = true, value_name = "FILE")]
    node_object: Option<PathBuf>,
    /// The form of the result
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text"
    )]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Args, Clone, Copy)]
pub struct Shown {
    /// Also show the diff of files that are not world-readable
    #[arg(long)]
    pub show_secrets: bool,
}

fn role(text: &str) -> Result<String, &'static str> {
    manifest::valid_role(text).map(|()| text.to_owned())
}

impl Global {
    pub fn json(&self) -> bool {
        self.output == Output::Json
    }

    /// The node, for a command that has no progress to tell of.
    pub fn node(&self) -> Result<LocalNode, Diagnostic> {
        self.node_with(|_| {})
    }

    pub fn node_with(&self, listener: impl Fn(Event) + 'static) -> Result<LocalNode, Diagnostic> {
        let mut node =
            LocalNode::open(self.root.as_deref(), self.role.clone(), Box::new(listener))?;
        node.given_values = self.node_values()?;
        Ok(node)
    }

    /// Those of `--node-object`.
    pub fn node_values(&self) -> Result<Option<NodeValues>, Diagnostic> {
        let Some(file) = &self.node_object else {
            return Ok(None);
        };
        let mut found = Diagnostics::default();
        let read = mcfgd_host::read_arguments(std::slice::from_ref(file), &mut found);
        if let Some(error) = found.errors().next() {
            return Err(error.clone());
        }
        let refusal = |why: &dyn std::fmt::Display| {
            Diagnostic::error(format!("{} is not one Node: {why}", file.display()))
                .help("give the output of `kubectl get node NAME -o yaml`")
        };
        let mut documents = Vec::new();
        for (name, content) in read {
            documents.extend(yaml::parse(&name, &content)?.iter().map(|it| it.to_json()));
        }
        match &documents[..] {
            [node] if node["kind"] == "Node" => serde_json::from_value::<NodeObject>(node.clone())
                .map(|node| Some(node.values()))
                .map_err(|error| refusal(&error)),
            [_] => Err(refusal(&"its `kind` is not Node")),
            all => Err(refusal(&format!("it has {} documents", all.len()))),
        }
    }
}
