//! The commonest faults in sudo's rules. On a node, visudo checks the whole grammar.

use mcfgd_core::base::{Diagnostic, Diagnostics};

use super::format::Format;
use crate::checks::file::File;

pub const FORMAT: Format = Format::lines(applies, check);

fn applies(file: &File) -> bool {
    let name = file.path.name();
    file.is("/etc/sudoers")
        || (file.folder() == "/etc/sudoers.d" && !name.contains('.') && !name.ends_with('~'))
}

fn check(file: &File, found: &mut Diagnostics) {
    if file.mode & 0o002 != 0 {
        let fault = Diagnostic::error("sudo ignores a file that every user may write to");
        found.push(fault.at(&file.whole()).help("give it `mode: 0440`"));
    }
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("sudo"));
        return;
    }
    let mut is_continuation = false;
    for line in file.lines(&['#']) {
        let is_continued = line.text.ends_with('\\');
        if !is_continuation
            && !is_continued
            && let Some(cause) = fault_in_rule(line.text)
        {
            found.push(
                Diagnostic::error(format!("sudo cannot read this line: {cause}"))
                    .at(&line.place)
                    .help("write a rule as in `%ops ALL=(ALL) NOPASSWD: /usr/bin/journalctl`"),
            );
        }
        is_continuation = is_continued;
    }
}

fn fault_in_rule(line: &str) -> Option<&'static str> {
    if line.starts_with("Defaults") || line.starts_with("@include") {
        return None;
    }
    let Some((subject, commands)) = line.split_once('=') else {
        return Some("it has no `=`");
    };
    if subject.contains("_Alias") {
        return None;
    }
    let mut commands = commands.trim_start();
    if let Some(run_as) = commands.strip_prefix('(') {
        let Some((_, rest)) = run_as.split_once(')') else {
            return Some("its `(` is never closed");
        };
        commands = rest.trim_start();
    }
    if commands.is_empty() || commands == "NOPASSWD:" {
        return Some("it names no command");
    }
    let after_tag = commands.strip_prefix("NOPASSWD ").map(str::trim_start);
    after_tag
        .is_some_and(|rest| !rest.starts_with(':'))
        .then_some("`NOPASSWD` has no colon after it")
}
