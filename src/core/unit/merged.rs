//! Finds why systemd would refuse to load a unit together with its drop-ins.

use std::io;

use super::{
    drop_in::RESET_HELP,
    exec,
    files::path_at_fault,
    index::Index,
    keys,
    load::{Unit, load},
    name::Name,
    syntax::Directive,
    value::boolean,
};
use crate::base::{Diagnostic, HostPath, Tree};

/// Empty if there is no such unit. `unit` may also be a type or a prefix such as `a-.service`. Then every unit
/// that the drop-in folder of that name applies to is checked.
pub fn check_merged(tree: &dyn Tree, unit: &str) -> Vec<Diagnostic> {
    let found = findings(tree, unit).into_iter();
    found.map(|finding| finding.diagnostic).collect()
}

/// As [`check_merged`] on `after`, without the faults that `before` has too.
pub fn check_merged_change(before: &dyn Tree, after: &dyn Tree, unit: &str) -> Vec<Diagnostic> {
    let old = findings(before, unit);
    let is_new = |new: &Finding| {
        !old.iter()
            .any(|old| old.unit == new.unit && old.fault == new.fault)
    };
    let found = findings(after, unit).into_iter().filter(is_new);
    found.map(|finding| finding.diagnostic).collect()
}

struct Finding {
    unit: String,
    fault: Fault,
    diagnostic: Diagnostic,
}

/// Has no line number, so a fault stays the same when a change moves its line.
#[derive(PartialEq)]
enum Fault {
    Refused(Cause),
    Unreadable(Option<HostPath>, io::ErrorKind),
}

#[derive(Clone, Copy, PartialEq, thiserror::Error, Debug)]
enum Cause {
    #[error("it cannot parse an ExecStart=")]
    BadExecStart,
    #[error("it has no ExecStart= left")]
    NoExecStart,
    #[error("it has more than one ExecStart=, which only Type=oneshot allows")]
    SeveralExecStarts,
    #[error("Type=oneshot cannot restart after a success")]
    OneshotRestarts,
    #[error("Type=oneshot cannot have ExitType=cgroup")]
    OneshotExitType,
    #[error("Type=dbus needs a BusName=")]
    NoBusName,
    #[error("PAMName= needs KillMode=control-group or mixed")]
    PamKillMode,
}

fn findings(tree: &dyn Tree, unit: &str) -> Vec<Finding> {
    let shared =
        unit == "service" || Name::parse(unit).is_ok_and(|name| name.prefix.ends_with('-'));
    let Some(index) = shared.then(|| Index::read(tree, "service").ok()).flatten() else {
        return check_one(tree, unit);
    };
    let reached = index
        .units()
        .filter(|name| unit == name.suffix || name.family().iter().any(|member| member == unit));
    reached
        .flat_map(|name| check_one(tree, &name.to_string()))
        .collect()
}

fn check_one(tree: &dyn Tree, unit: &str) -> Vec<Finding> {
    let finding = |fault, diagnostic| Finding {
        unit: unit.to_owned(),
        fault,
        diagnostic,
    };
    match load(tree, unit) {
        Ok(Some(loaded)) if !loaded.is_masked() && unit.ends_with(".service") => {
            let refused = |refusal: Refusal| {
                let message = format!("systemd would not load {unit}: {}", refusal.cause);
                let error = Diagnostic::error(message).help(refusal.remedy);
                let error = refusal
                    .lines
                    .iter()
                    .fold(error, |error, line| error.at(&line.place));
                finding(Fault::Refused(refusal.cause), error)
            };
            refusals(&loaded).into_iter().map(refused).collect()
        }
        Ok(_) => Vec::new(),
        Err(error) => vec![finding(
            Fault::Unreadable(path_at_fault(&error).cloned(), error.kind()),
            Diagnostic::error(format!("cannot check {unit}: {error}"))
                .help("mend or remove that path"),
        )],
    }
}

struct Refusal<'a> {
    cause: Cause,
    lines: Vec<&'a Directive>,
    remedy: &'static str,
}

fn refusals(unit: &Unit) -> Vec<Refusal<'_>> {
    let last = |key| {
        unit.last("Service", key, |value| {
            keys::find("Service", key)
                .is_some_and(|key| !value.is_empty() && key.value.check(value).is_ok())
        })
    };
    let last_of = |key, values: &[&str]| {
        last(key).filter(|directive| values.contains(&directive.value.as_str()))
    };
    let starts = unit.list("Service", "ExecStart");
    let commands: usize = starts
        .iter()
        .map(|line| exec::parse(&line.value).commands.len())
        .sum();
    let oneshot = unit.service_type() == "oneshot";

    let mut found = Vec::new();
    if let Some(line) = unit.last("Service", "ExecStart", |value| exec::parse(value).fatal) {
        found.push(Refusal {
            cause: Cause::BadExecStart,
            lines: vec![line],
            remedy: "mend that line",
        });
    } else if commands == 0 {
        let has_success_action = unit
            .last("Unit", "SuccessAction", |_| true)
            .is_some_and(|action| action.value != "none");
        let remains_after_exit = last("RemainAfterExit")
            .is_some_and(|directive| boolean(&directive.value) == Some(true));
        if !(oneshot
            && (has_success_action
                || (remains_after_exit && !unit.list("Service", "ExecStop").is_empty())))
        {
            let reset = Vec::from_iter(unit.last("Service", "ExecStart", str::is_empty));
            found.push(Refusal {
                cause: Cause::NoExecStart,
                lines: reset,
                remedy: "follow the empty `ExecStart=` with one that has the command",
            });
        }
    } else if commands > 1 && !oneshot {
        let newest = starts.into_iter().rev().take(2).collect();
        found.push(Refusal {
            cause: Cause::SeveralExecStarts,
            lines: newest,
            remedy: RESET_HELP,
        });
    }
    if oneshot && let Some(line) = last_of("Restart", &["always", "on-success"]) {
        found.push(Refusal {
            cause: Cause::OneshotRestarts,
            lines: vec![line],
            remedy: "use Restart=on-failure",
        });
    }
    if oneshot && let Some(line) = last_of("ExitType", &["cgroup"]) {
        found.push(Refusal {
            cause: Cause::OneshotExitType,
            lines: vec![line],
            remedy: "remove one of the two",
        });
    }
    if last("BusName").is_none()
        && let Some(line) = last_of("Type", &["dbus"])
    {
        found.push(Refusal {
            cause: Cause::NoBusName,
            lines: vec![line],
            remedy: "add the name that the service takes on the bus",
        });
    }
    let uses_pam = !unit.list("Service", "PAMName").is_empty();
    if uses_pam && let Some(line) = last_of("KillMode", &["process", "none"]) {
        found.push(Refusal {
            cause: Cause::PamKillMode,
            lines: vec![line],
            remedy: "change KillMode=",
        });
    }
    found
}
