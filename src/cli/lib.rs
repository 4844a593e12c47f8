//! Arguments and printing. The decisions are made elsewhere.

mod apply;
mod cluster;
mod controller;
mod convert;
mod diff;
mod docs;
mod exit;
mod history;
mod kubelet;
mod new;
mod node_pod;
mod nodeless;
mod options;
mod pause;
mod plan;
mod print;
mod repository;
mod review;
mod serve;
mod status;
mod validate;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use mcfgd_core::base::Diagnostic;

use self::{
    exit::{Error, Exit},
    options::{Global, Shown},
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

#[derive(Subcommand)]
enum Command {
    /// Check manifests, with no node and no root
    Validate(validate::Arguments),
    /// Compare two sets of manifests, with no node and no cluster
    Diff(diff::Arguments),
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
    Reset(Shown),
    /// Show the kubelet's configuration, or print manifests that change it
    #[command(subcommand)]
    Kubelet(kubelet::Command),
    /// Print a MachineConfig that holds local files, and its policy
    New(new::Arguments),
    /// Print OpenShift's objects, Butane or Ignition as mcfgd's objects, with their policies
    Convert(convert::Arguments),
    /// Run the daemon
    Run,
    /// Make the files whole before the kubelet starts; mcfgd-boot.service runs this
    Boot,
    /// Undo a change if the boot after it fails; mcfgd-rescue.service runs this
    Rescue,
    /// Report on the Node that the daemon has stopped; mcfgd.service runs this when the daemon ends
    #[command(hide = true)]
    SignOff,
    /// See a change through that is under way; the daemon starts this before it restarts itself
    #[command(hide = true)]
    Finish,
    /// Set up and inspect cluster mode
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Run the controller, which rolls objects in the API server out to pools of nodes
    Controller(controller::Arguments),
    /// Keep the daemon on a host; the pods of the chart's DaemonSet run this
    #[command(hide = true, subcommand)]
    NodePod(node_pod::Command),
    /// Write man pages and shell completions
    #[command(hide = true)]
    GenerateDocs { folder: PathBuf },
}

/// Runs the command that the process's arguments give.
pub fn run() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let exit = match execute(command, &global) {
        Ok(Exit::Done) if print::was_lost() => Exit::NeedsAPerson,
        Ok(exit) => exit,
        Err(error) => report(error, &global),
    };
    ExitCode::from(exit as u8)
}

fn execute(command: Command, global: &Global) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| Diagnostic::error(format!("cannot start: {cause}")))?;
    let result = runtime.block_on(dispatch(command, global));
    // A name lookup that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}

fn report(error: Error, global: &Global) -> Exit {
    let exit = error.exit();
    let diagnostic = error.into_diagnostic();
    print::diagnostic(&diagnostic);
    if global.json() {
        let result = match exit {
            Exit::NeedsAPerson => "failed",
            _ => "refused",
        };
        print::json(&serde_json::json!({ "result": result, "diagnostics": [diagnostic] }));
    }
    exit
}

async fn dispatch(command: Command, global: &Global) -> Result<Exit, Error> {
    match command {
        Command::Validate(arguments) => validate::run(&arguments, global),
        Command::Diff(arguments) => diff::run(&arguments, global),
        Command::Plan(arguments) => plan::run(&arguments, global).await,
        Command::Apply(arguments) => apply::apply(&arguments, global).await,
        Command::Delete(arguments) => apply::delete(arguments, global).await,
        Command::Status => status::run(global).await,
        Command::History(arguments) => history::run(&arguments, global).await,
        Command::Rollback(arguments) => apply::rollback(&arguments, global).await,
        Command::Pause => pause::pause(global).await,
        Command::Resume => pause::resume(global).await,
        Command::Reset(shown) => apply::reset(shown, global).await,
        Command::Kubelet(command) => kubelet::run(&command, global).await,
        Command::New(arguments) => new::run(&arguments, global),
        Command::Convert(arguments) => convert::run(&arguments, global),
        Command::Run => serve::run(global).await,
        Command::Boot => serve::boot(global).await,
        Command::SignOff => serve::sign_off(global).await,
        Command::Finish => serve::finish(global).await,
        Command::Rescue => serve::rescue(global).await,
        Command::Cluster(command) => cluster::run(&command, global).await,
        Command::Controller(arguments) => controller::run(&arguments).await,
        Command::NodePod(command) => node_pod::run(&command).await,
        Command::GenerateDocs { folder } => docs::run(Cli::command(), &folder),
    }
}
