//! Running another program, under a deadline and without blocking the thread.

use std::{
    io,
    process::{ExitStatus, Output, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
pub use tokio::process::Command;

/// Runs `command` with no input, and collects what it prints. If it has not ended by `deadline`, that gives `TimedOut`.
pub async fn run(command: &mut Command, deadline: Duration) -> io::Result<Output> {
    let running = run_as_group(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    tokio::time::timeout(deadline, running)
        .await
        .unwrap_or_else(|_| {
            let late = format!("it did not end within {} s", deadline.as_secs_f32());
            Err(io::Error::new(io::ErrorKind::TimedOut, late))
        })
}

/// As [`run`], for a program that must exit with 0. The error is the first line of its complaint.
pub(crate) async fn succeed(command: &mut Command, deadline: Duration) -> io::Result<()> {
    let output = run(command, deadline).await?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(said.lines().next().unwrap_or_default()))
}

/// For a program whose output is of no interest, and may be endless. The caller sets the deadline.
pub async fn run_silently(command: &mut Command) -> io::Result<ExitStatus> {
    let output = run_as_group(command.stdout(Stdio::null()).stderr(Stdio::null())).await?;
    Ok(output.status)
}

async fn run_as_group(command: &mut Command) -> io::Result<Output> {
    let child = command.stdin(Stdio::null()).process_group(0).spawn()?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let output = child.wait_with_output().await;
    group.0 = None;
    output
}

/// Kills a program that was given up, together with whatever it has started.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0
            && let Err(cause) = kill_process_group(leader, Signal::KILL)
        {
            tracing::debug!("cannot kill the process group {leader}: {cause}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_hangs_is_given_up() {
        let late = run(Command::new("sleep").arg("1000"), Duration::from_millis(10)).await;
        assert_eq!(late.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let done = run(Command::new("echo").arg("a"), Duration::from_secs(1000)).await;
        assert_eq!(done.unwrap().stdout, b"a\n");
    }
}
