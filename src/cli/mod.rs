//! Arguments and printing. The decisions are made elsewhere.

mod apply;
mod cluster;
mod controller;
mod docs;
mod history;
mod kubelet;
mod new;
mod pause;
mod plan;
mod print;
mod serve;
mod status;
mod validate;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{
    base::Diagnostic,
    manifest,
    reconcile::{Event, Fault, Node},
};

const EXIT_STATUS: &str = "Exit status: 0 done, 1 refused and nothing changed, 2 usage, 3 failed and rolled back, 4 needs a person.";

/// Configures immutable Kubernetes hosts from MachineConfig objects, and undoes what breaks them
#[derive(Parser)]
#[command(name = "mcfgd", version, after_help = EXIT_STATUS, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// Treat DIR as the host's /. It needs no privileges, and actions are listed, not run
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Override the node's role
    #[arg(long, global = true, value_parser = role)]
    role: Option<String>,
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

#[derive(Subcommand)]
enum Command {
    /// Check manifests, with no node and no root
    Validate(validate::Arguments),
    /// Show what apply would change, and change nothing
    Plan(plan::Arguments),
    /// Bring the node to what its manifests say, and roll back if that breaks a service
    Apply(plan::Arguments),
    /// Remove objects that apply -f added, and restore what they replaced
    Delete(apply::Delete),
    /// Show what is applied, and whether all is well
    Status,
    /// List the revisions
    History(history::Arguments),
    /// Return to an earlier revision, and hold there until the input changes or resume
    Rollback(apply::Rollback),
    /// Suspend all changes but automatic rollbacks
    Pause,
    /// End a pause, or a rollback's hold
    Resume,
    /// Restore every original and pause: the step before uninstalling
    Reset(plan::Shown),
    /// Show the kubelet's configuration, or print manifests that change it
    #[command(subcommand)]
    Kubelet(kubelet::Command),
    /// Print a MachineConfig that holds local files, and its policy
    New(new::Arguments),
    /// Run the daemon
    Run,
    /// Make the files whole before the kubelet starts; mcfgd-boot.service runs this
    Boot,
    /// Set up and inspect cluster mode
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Run the controller, which rolls objects in the API server out to pools of nodes
    Controller(controller::Arguments),
    /// Write man pages and shell completions
    #[command(hide = true)]
    GenerateDocs { folder: PathBuf },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Refused = 1,
    RolledBack = 3,
    NeedsAPerson = 4,
}

fn role(text: &str) -> Result<String, &'static str> {
    manifest::valid_role(text).map(|()| text.to_owned())
}

impl Global {
    fn json(&self) -> bool {
        self.output == Output::Json
    }

    /// A node whose progress goes to standard error.
    fn node(&self) -> Result<Node, Diagnostic> {
        self.node_with(|event| print::progress(&event))
    }

    fn node_with(&self, listener: impl Fn(Event) + 'static) -> Result<Node, Diagnostic> {
        Node::open(self.root.as_deref(), self.role.clone(), Box::new(listener))
    }
}

/// Runs the command that the process's arguments give.
pub fn run() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime =
        runtime.map_err(|cause| Diagnostic::error(format!("cannot start: {cause}")).into());
    let exit = runtime
        .and_then(|runtime| runtime.block_on(dispatch(command, &global)))
        .unwrap_or_else(|fault: Fault| {
            print::diagnostic(&fault.diagnostic);
            let (exit, result) = if fault.needs_a_person {
                (Exit::NeedsAPerson, "failed")
            } else {
                (Exit::Refused, "refused")
            };
            if global.json() {
                print::json(
                    &serde_json::json!({ "result": result, "diagnostics": [fault.diagnostic] }),
                );
            }
            exit
        });
    ExitCode::from(if exit == Exit::Done && print::was_lost() {
        Exit::NeedsAPerson
    } else {
        exit
    } as u8)
}

async fn dispatch(command: Command, global: &Global) -> Result<Exit, Fault> {
    match command {
        Command::Validate(arguments) => validate::run(&arguments, global),
        Command::Plan(arguments) => plan::run(&arguments, global).await,
        Command::Apply(arguments) => apply::apply(&arguments, global).await,
        Command::Delete(arguments) => apply::delete(arguments, global).await,
        Command::Status => status::run(global).await,
        Command::History(arguments) => history::run(&arguments, global),
        Command::Rollback(arguments) => apply::rollback(&arguments, global).await,
        Command::Pause => pause::pause(global).await,
        Command::Resume => pause::resume(global).await,
        Command::Reset(shown) => apply::reset(shown, global).await,
        Command::Kubelet(command) => kubelet::run(&command, global),
        Command::New(arguments) => new::run(&arguments, global),
        Command::Run => serve::run(global).await,
        Command::Boot => serve::boot(global).await,
        Command::Cluster(command) => cluster::run(&command, global).await,
        Command::Controller(arguments) => controller::run(&arguments).await,
        Command::GenerateDocs { folder } => docs::run(&folder),
    }
}
