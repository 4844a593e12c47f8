//! The configuration of systemd's own programs, such as `journald.conf` and its drop-ins.
//!
//! Each program skips what it cannot use, with no more than a line in the journal.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text::closest},
    unit::{self, Item, Line},
};

use super::{
    format::Format,
    systemd_keys::{PROGRAMS, Program},
};
use crate::checks::file::{Extent, File};

pub const FORMAT: Format = Format::lines(|file| program(file).is_some(), check);

const FOLDERS: [&str; 4] = [
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
];

fn program(file: &File) -> Option<&'static Program> {
    let below = FOLDERS.iter().find_map(|folder| file.path.below(folder))?;
    let main_file = match below.split_once(".d/") {
        Some((main_file, name)) if name.ends_with(".conf") && !name.contains('/') => main_file,
        _ => below,
    };
    // A journal namespace has journald@NAME.conf.
    let name = main_file.strip_suffix(".conf")?.split('@').next()?;
    PROGRAMS.iter().find(|program| program.name == name)
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(program) = program(file) else {
        return;
    };
    let main_section = program.sections[0];
    let add_header = format!("put the settings below a line [{main_section}]");
    // Appended lines continue the section that the node's own file opens.
    let mut section = (file.extent == Extent::Fragment).then(|| main_section.to_owned());
    for Line { item, place } in unit::lines(file.path, file.bytes) {
        let finding = match item {
            Item::Broken(cause) => {
                let fault =
                    Diagnostic::error(format!("systemd ignores the rest of the file: {cause}"));
                found.push(fault.at(&place).help("correct this line"));
                return;
            }
            Item::Junk => Some(
                Diagnostic::error("systemd ignores this line, which is not an assignment")
                    .help("write Key=value"),
            ),
            Item::Section(name) => {
                let is_known = program.sections.contains(&name.as_str()) || name.starts_with("X-");
                let fault = Diagnostic::error(format!(
                    "systemd ignores the section {} in this file",
                    file.quote(&name)
                ));
                section = Some(name);
                (!is_known).then(|| fault.help(&add_header))
            }
            Item::Assignment { key, value } => match section.as_deref() {
                None => Some(
                    Diagnostic::error("systemd ignores a setting that is in no section")
                        .help(&add_header),
                ),
                Some(section) if section == main_section => {
                    check_assignment(file, program, &key, &value)
                }
                Some(_) => None,
            },
        };
        found.extend(finding.map(|finding| finding.at(&place)));
    }
}

/// Only warns, since a newer systemd may know more keys and values.
fn check_assignment(file: &File, program: &Program, key: &str, value: &str) -> Option<Diagnostic> {
    if key.starts_with("X-") {
        return None;
    }
    let known = program
        .keys
        .iter()
        .flat_map(|(kind, names)| names.split(' ').map(move |name| (name, kind)));
    let Some((name, kind)) = known.clone().find(|(name, _)| *name == key) else {
        let remedy = match closest(key, known.map(|(name, _)| name)) {
            Some(near) => format!("did you mean {near}=?"),
            None => format!("see the manual page for {}.conf", program.name),
        };
        let message = format!(
            "systemd has no key {} in {}.conf, and ignores it",
            file.quote(key),
            program.name
        );
        return Some(Diagnostic::warning(message).help(remedy));
    };
    let bad = kind.check(value).err()?;
    Some(Diagnostic::warning(format!("{name}= is ignored: {}", bad.cause)).help(bad.remedy))
}
