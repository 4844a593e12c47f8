//! The binary under strace.

use std::{collections::HashMap, fs, process::Command};

use crate::support::*;

/// Any other call on a path in the root counts as a change, so that a new kind of write is not missed.
const READS: [&str; 20] = [
    "close",
    "execve",
    "faccessat2",
    "fcntl",
    "fgetxattr",
    "flistxattr",
    "flock",
    "fstat",
    "fstatfs",
    "getdents64",
    "lgetxattr",
    "llistxattr",
    "lseek",
    "lstat",
    "newfstatat",
    "pread64",
    "read",
    "readlink",
    "readlinkat",
    "statx",
];

/// A system call that changes the disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// Among all calls of that name, from 1, as strace counts.
    pub number: usize,
    /// As the host sees it.
    pub path: String,
    /// A rename's new path.
    pub to: Option<String>,
}

pub struct Trace {
    pub output: Output,
    /// All of them, or with a fault only those of its kind.
    pub calls: Vec<Call>,
    /// The call that the fault struck.
    pub hit: Option<Call>,
}

/// `fault` is such as `signal=KILL` or `error=EIO`. `earlier` ones must be on other kinds of call.
pub fn run(
    host: &Host,
    arguments: &str,
    input: &str,
    fault: Option<(&Call, &str)>,
    earlier: &[(&Call, &str)],
) -> Trace {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-o", "trace"]);
    let faults = Vec::from_iter(earlier.iter().chain(&fault));
    strace.args(
        faults
            .iter()
            .map(|(call, fault)| format!("--inject={}:{fault}:when={}", call.name, call.number)),
    );
    if fault.is_some() {
        strace.arg(format!(
            "--trace={}",
            Vec::from_iter(faults.iter().map(|(call, _)| &*call.name)).join(",")
        ));
    }
    strace.arg(BINARY);
    let output = host.start(strace, arguments, input);

    let root = host.outside("root").canonicalize().unwrap();
    let (mut calls, mut hit, mut counts, mut writer) = (Vec::new(), None, HashMap::new(), None);
    for line in fs::read_to_string(host.outside("trace")).unwrap().lines() {
        let (thread, line) = line.split_once(' ').unwrap();
        let Some((name, rest)) = line.trim_start().split_once('(') else {
            continue;
        };
        let number = *counts
            .entry((thread, name))
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let only_opens = name.starts_with("open")
            && !["O_CREAT", "O_WRONLY", "O_RDWR"]
                .iter()
                .any(|f| rest.contains(f));
        let mut paths = paths(name, rest, root.to_str().unwrap());
        let Some(path) = paths
            .next()
            .filter(|_| !READS.contains(&name) && !only_opens)
        else {
            continue;
        };
        assert_eq!(
            *writer.get_or_insert(thread),
            thread,
            "a second thread changes the disk"
        );
        let call = Call {
            name: name.to_owned(),
            number,
            path,
            to: paths.next(),
        };
        if rest.ends_with("(INJECTED)") || rest.ends_with("= ?") {
            hit = Some(call.clone());
        }
        calls.push(call);
    }
    Trace { output, calls, hit }
}

/// The paths in the root among a call's arguments: `3</root/etc>`, `3</root/etc>, "name"` or `"/root/etc/name"`.
fn paths<'a>(name: &str, rest: &'a str, root: &'a str) -> impl Iterator<Item = String> + 'a {
    let takes_names = name.trim_end_matches('2').ends_with("at");
    rest.rsplit_once(" = ")
        .map_or(rest, |(arguments, _)| arguments)
        .split(root)
        .skip(1)
        .map(move |part| {
            let (folder, rest) = part.split_once(['>', '"']).unwrap();
            match rest
                .strip_prefix(", \"")
                .and_then(|rest| rest.split_once('"'))
                .filter(|_| takes_names)
            {
                Some((name, _)) => format!("{folder}/{}", name.trim_start_matches('/')),
                None => folder.to_owned(),
            }
        })
}
