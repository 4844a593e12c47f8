//! Commands that run under a deadline.

use std::{
    fmt, fs,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
};

use tempfile::TempDir;

use super::wait_for;

pub struct Output {
    /// 128 and the signal's number if it was killed, as in a shell.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// Asserts that the command succeeded, and gives its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let parsed = serde_json::from_str(&self.stdout);
        assert!(parsed.is_ok(), "not JSON: {self}");
        parsed.unwrap()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\nexited with {}\n-- stdout:\n{}\n-- stderr:\n{}",
            self.command, self.code, self.stdout, self.stderr
        )
    }
}

/// A running command. It is killed when dropped.
pub struct Process {
    child: Child,
    command: String,
    /// Files, not pipes: they never fill, and a daemon that inherits one keeps nobody waiting.
    streams: TempDir,
}

impl Process {
    pub fn start(mut command: Command, stdin: &str) -> Self {
        let streams = tempfile::tempdir().unwrap();
        let [input, output, errors] =
            ["stdin", "stdout", "stderr"].map(|name| streams.path().join(name));
        fs::write(&input, stdin).unwrap();
        let append = |path| {
            fs::File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap()
        };
        command
            .stdin(fs::File::open(input).unwrap())
            .stdout(append(output))
            .stderr(append(errors));
        Self {
            child: command.spawn().unwrap(),
            command: format!("{command:?}"),
            streams,
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        wait_for(&format!("the end of {}", self.command), || {
            !self.is_running()
        });
        let status = self.child.wait().unwrap();
        let code = status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap();
        Output {
            code,
            stdout: self.stream("stdout"),
            stderr: self.stream("stderr"),
            command: self.command.clone(),
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed so far: stdout, then stderr.
    pub fn printed(&self) -> String {
        self.stream("stdout") + &self.stream("stderr")
    }

    /// Sends a signal such as `TERM`. Start the script's command with `exec`, so that it is the one to get it.
    pub fn signal(&self, name: &str) {
        let own = self.child.id().to_string();
        // A command on a node is the child of a `timeout`, which cannot pass on every signal.
        let entered =
            fs::read_to_string(format!("/proc/{own}/comm")).is_ok_and(|name| name == "timeout\n");
        let (program, target) = if entered {
            ("pkill", "-P")
        } else {
            ("kill", "--")
        };
        Command::new(program)
            .args([&format!("-{name}"), target, &own])
            .output()
            .unwrap();
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        while self.is_running() {
            self.signal("KILL");
            if std::thread::panicking() {
                eprintln!("---- {} had printed:\n{}", self.command, self.printed());
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
}
