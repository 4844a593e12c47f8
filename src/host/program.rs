//! Running another program, under a deadline and without blocking the thread.

use std::{
    io,
    process::{Output, Stdio},
    time::Duration,
};

pub use tokio::process::Command;

/// Runs `command` with no input. One that has not ended by `deadline` is killed, and gives `TimedOut`.
pub async fn run(command: &mut Command, deadline: Duration) -> io::Result<Output> {
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    tokio::time::timeout(deadline, running)
        .await
        .unwrap_or_else(|_| {
            let late = format!("it did not end within {} s", deadline.as_secs_f32());
            Err(io::Error::new(io::ErrorKind::TimedOut, late))
        })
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
