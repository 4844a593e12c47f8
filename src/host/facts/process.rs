//! Finds a process that a service has started, where systemd knows only the service's own.

use std::{fs, iter, time::Duration};

use rustix::time::{ClockId, clock_gettime};

/// /proc counts time in hundredths of a second on every architecture that Kubernetes runs on.
const MILLIS_PER_TICK: u64 = 10;
/// How far above a process its supervisor is looked for. There may be a shell or two in between.
const MOST_GENERATIONS: usize = 4;

/// A PID can be used again, so the start time is part of a process's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pid: u32,
    /// Since the boot.
    started: Duration,
}

struct Stat {
    name: String,
    parent: u32,
    process: Process,
}

impl Process {
    /// The newest running process called `name` that descends from a process of `unit`. It may itself have moved to
    /// another cgroup, as a kubelet with `kubeletCgroups` does.
    pub fn find(name: &str, unit: &str) -> Option<Self> {
        Self::find_below(name, |pid| is_in_unit(pid, unit))
    }

    fn find_below(name: &str, is_ancestor: impl Fn(u32) -> bool) -> Option<Self> {
        let entries = fs::read_dir("/proc").ok()?.flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let named = pids.filter_map(stat).filter(|found| found.name == name);
        let below = named.filter(|found| {
            let ancestors = iter::successors(Some(found.parent), |pid| Some(stat(*pid)?.parent));
            ancestors.take(MOST_GENERATIONS).any(&is_ancestor)
        });
        below
            .map(|found| found.process)
            .max_by_key(|process| process.started)
    }

    /// Differs for each process of one boot.
    pub fn identity(self) -> String {
        format!("{}@{}", self.pid, self.started.as_millis())
    }

    pub fn is_running(self) -> bool {
        stat(self.pid).is_some_and(|now| now.process == self)
    }

    pub fn age(self) -> Duration {
        let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        now.saturating_sub(self.started)
    }
}

fn is_in_unit(pid: u32, unit: &str) -> bool {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    cgroups.split(['/', '\n']).any(|part| part == unit)
}

/// `None` if the process has ended, even if its parent has not collected it yet.
fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name is in parentheses, and may hold any character.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = rest.split_whitespace();
    let state = fields.next()?;
    let parent = fields.next()?.parse().ok()?;
    let ticks: u64 = fields.nth(17)?.parse().ok()?;
    let started = Duration::from_millis(ticks.saturating_mul(MILLIS_PER_TICK));
    (state != "Z").then(|| Stat {
        name: name.to_owned(),
        parent,
        process: Process { pid, started },
    })
}

#[cfg(test)]
mod tests {
    use std::{
        os::unix::{fs::symlink, process::CommandExt},
        process::{self, Command},
    };

    use super::*;

    #[test]
    fn a_child_is_found_until_it_ends() {
        // Other tests run `sleep` too, so this one gives it a name of its own.
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("odd) name");
        symlink("/bin/sleep", &link).unwrap();
        let mut child = Command::new(link).arg0("sleep").arg("600").spawn().unwrap();
        // The kernel sets the name a moment after `spawn` returns.
        let look = || Process::find_below("odd) name", |pid| pid == process::id());
        let found = iter::repeat_with(look)
            .take(10_000)
            .flatten()
            .next()
            .unwrap();
        assert!(found.is_running() && found.age() < Duration::from_secs(600));
        assert_eq!(Process::find("odd) name", "no-such.service"), None);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!found.is_running());
    }
}
