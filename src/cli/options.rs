//! The options that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use mcfgd_core::{base::Diagnostic, manifest};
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
        LocalNode::open(self.root.as_deref(), self.role.clone(), Box::new(listener))
    }
}
