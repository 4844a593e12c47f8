//! What a change does to the kubelet's command line: snippets that go unread, and flags that get lost.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, HostPath, Severity, text::list},
    unit::ExecStart,
};

use super::{owners::Owners, view::Views};
use crate::kubelet::{
    config::merge::Source,
    discovery::{
        command_line::not_known,
        distribution::{SNIPPET_FOLDER, Snippets},
        setup::Kubelet,
        version::{ASSUMED, Release},
    },
    schema::{go, key::Key},
};

/// How the names of the drop-ins of `kubelet enable` end.
pub const ENABLE_DROP_IN: &str = "-mcfgd-config-dir.conf";
const ENABLE: &str = "`mcfgd kubelet enable` prints the objects that turn snippets on";

/// If `diagnostic` names no object yet, blames the one that supplies the `ExecStart=`, since that command is what
/// makes the kubelet use the faulty file or flag.
pub fn blame_command(owners: Owners, kubelet: &Kubelet, diagnostic: Diagnostic) -> Diagnostic {
    let Some(line) = kubelet.exec_start() else {
        return diagnostic;
    };
    if diagnostic.object.is_some() || !owners.is_managed(&line.file) {
        diagnostic
    } else if diagnostic.places.contains(&line.place) {
        owners.blame(&line.file, diagnostic)
    } else if diagnostic.is_error() {
        owners.blame(&line.file, diagnostic.at(&line.place))
    } else {
        diagnostic
    }
}

/// `unread` are the managed snippets that the kubelet is not known to read.
pub fn warnings(
    owners: Owners,
    stock: &Kubelet,
    after: &Kubelet,
    unread: &[HostPath],
    release: Release,
) -> Vec<Diagnostic> {
    let mut warnings = Vec::from_iter(lost_flags(owners, stock, after));
    if let Some(first) = unread.first() {
        warnings.push(owners.blame(first, why_unread(after, unread)));
    } else if let (Ok(_), Err(reason)) = (&stock.command, &after.command) {
        warnings.push(blame_command(
            owners,
            after,
            unknown(reason).at(after.exec_start().map(|line| &line.place)),
        ));
    }
    warnings.extend(forced_seccomp(owners, after));
    if release < 32 && after.is_supervised() && after.distribution.snippet_folder().is_some() {
        let name = after.distribution.name;
        warnings.push(
            Diagnostic::warning(format!(
                "before 1.32, {name} gives its kubelet no snippet folder"
            ))
            .help("upgrade it, or use `kubelet-arg` in its config.yaml"),
        );
    }
    if release < 30 && after.config_dir().is_some() && stock.config_dir().is_none() {
        let warning = Diagnostic::warning(
            "before 1.30 the kubelet does not start with --config-dir unless it is opted in",
        );
        warnings.push(warning.help(
            "upgrade it, or on 1.28 and 1.29 set KUBELET_CONFIG_DROPIN_DIR_ALPHA in its unit",
        ));
    }
    warnings
}

/// A second `--config-dir` replaces the first, and so switches off the snippets that the node has of its own.
pub fn lost_snippets(owners: Owners, views: &Views) -> Option<Diagnostic> {
    let stock = views.stock.kubelet;
    let after = views.after.kubelet;
    let own = stock.config_dir()?;
    let flag = after
        .command
        .as_ref()
        .ok()?
        .flags
        .iter()
        .rfind(|flag| flag.name == "config-dir")?;
    if after.config_dir() == Some(own) || stock.snippets().is_empty() {
        return None;
    }
    let message = format!(
        "the node's own snippets in {own} would be switched off: {} gives the kubelet another --config-dir",
        flag.file
    );
    // `kubelet enable` was run on a node with no --config-dir, so nobody has meant this.
    let is_unintended = flag.file.name().ends_with(ENABLE_DROP_IN)
        && views.before.kubelet.config_dir() == Some(own);
    let diagnostic = if is_unintended {
        Diagnostic::error(message)
    } else {
        Diagnostic::warning(message)
    };
    let remedy = format!(
        "use --config-dir={own} for all nodes, or give nodes like this one a role of their own"
    );
    Some(owners.blame(&flag.file, diagnostic.help(remedy)))
}

/// `--seccomp-default` leaves its field as it is, but the kubelet acts on whichever of the two is true.
fn forced_seccomp(owners: Owners, kubelet: &Kubelet) -> Option<Diagnostic> {
    let key = Key::parse("seccompDefault");
    let is_forced = go::boolean(kubelet.command.as_ref().ok()?.value("seccomp-default")?)?;
    let source = kubelet.layers.source(&key);
    let (Source::Snippet(file) | Source::Base(file)) = source else {
        return None;
    };
    let is_ours = owners.of_source(source).is_some();
    (is_forced && is_ours && *kubelet.setting(key.top())? == false).then(|| {
        let warning = Diagnostic::warning(
            "`seccompDefault` has no effect: the flag --seccomp-default overrides it",
        )
        .without_effect(std::slice::from_ref(&file.physical));
        owners.locate(
            &kubelet.layers,
            &[key],
            warning.help("remove the flag or the key"),
        )
    })
}

fn unknown(reason: &str) -> Diagnostic {
    Diagnostic {
        severity: Severity::Warning,
        ..not_known(reason)
    }
    .help("snippets are checked on their own, and only the health gate can tell the rest")
}

/// For a kubelet whose binary is a script.
pub fn script(binary: &HostPath) -> Diagnostic {
    Diagnostic::warning(format!("{binary} is a script, so the kubelet may get flags that mcfgd does not see"))
        .help(format!("mcfgd goes by the unit's flags and the rules of 1.{ASSUMED}; the health gate tells the rest"))
}

fn why_unread(kubelet: &Kubelet, unread: &[HostPath]) -> Diagnostic {
    let snippets = list(unread);
    let no_effect = |why: String| {
        Diagnostic::warning(format!("{snippets} will have no effect: {why}")).without_effect(unread)
    };
    let command = match &kubelet.command {
        Ok(command) => command,
        Err(reason) if kubelet.exec_starts.is_empty() => return no_effect(reason.clone()),
        Err(reason) => return unknown(reason),
    };
    let reset = kubelet
        .exec_starts
        .iter()
        .rfind(|line| line.reset_by.is_some() && line.text.contains("--config-dir"));
    match (&command.config_dir, reset.zip(kubelet.exec_start())) {
        (Some(folder), _) if command.config_dir_is_link => {
            no_effect(format!("{folder} is a symbolic link, which the kubelet does not follow"))
                .at(&command.place)
                .help("end the path in --config-dir with a slash")
        }
        (Some(folder), _) => {
            no_effect(format!("the kubelet's --config-dir is {folder}")).help("put snippets in that folder")
        }
        (None, Some((earlier, later))) => Diagnostic::warning(format!(
            "every snippet is off: {} replaces the ExecStart of {} with one that has no --config-dir",
            later.file, earlier.file
        ))
        .without_effect(unread)
        .at(&later.place)
        .help(format!("add --config-dir={SNIPPET_FOLDER} to it")),
        (None, None) => no_effect("the kubelet has no --config-dir".into()).help(match kubelet.distribution.snippets {
            Snippets::Never { instead } => instead,
            _ => ENABLE,
        }),
    }
}

/// The flags, and the variables that may come to hold flags, that the node's own command has and ours lacks.
fn lost_flags(owners: Owners, stock: &Kubelet, after: &Kubelet) -> Option<Diagnostic> {
    let own = stock.exec_start()?;
    let ours = after.exec_start()?;
    let parts = |kubelet: &Kubelet, line: &ExecStart| {
        let flags = kubelet
            .command
            .as_ref()
            .ok()?
            .flags
            .iter()
            .filter(|flag| !flag.name.is_empty());
        let variables = line
            .text
            .split_whitespace()
            .filter(|word| word.starts_with('$'));
        let variables = variables.map(|word| word.replace(['{', '}'], ""));
        Some(BTreeSet::from_iter(
            flags
                .map(|flag| format!("--{}", flag.name))
                .chain(variables),
        ))
    };
    let had = parts(stock, own)?;
    let has = parts(after, ours)?;
    let lost = Vec::from_iter(had.difference(&has));
    if lost.is_empty() {
        return None;
    }
    let lost = list(lost);
    Some(if after.is_supervised() {
        Diagnostic::warning(format!(
            "the kubelet loses {lost}: mcfgd's files replace the node's own options for it"
        ))
        .help("repeat the node's own options")
    } else if own.text == ours.text {
        Diagnostic::warning(format!(
            "the kubelet loses {lost}: a variable that mcfgd's files set replaces the node's own"
        ))
        .help("repeat the node's own flags in the variable")
    } else {
        let warning = Diagnostic::warning(format!(
            "the kubelet loses {lost}, which the ExecStart of {} has",
            own.file
        ))
        .at(&ours.place)
        .help("`mcfgd kubelet enable` prints an ExecStart that keeps the node's own");
        owners.blame(&ours.file, warning)
    })
}
