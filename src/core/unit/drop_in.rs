//! Finds what systemd would misread in a drop-in, or skip with no more than a line in its journal.

use super::{
    exec, glob,
    keys::{self, Key},
    name::TYPES,
    syntax::{self, Directive, Item, Line},
    value::ValueKind,
};
use crate::base::{Diagnostic, HostPath, Tree, text::closest};

/// The limit for errors, and for warnings. A file with more is probably not a drop-in at all.
const MOST_FINDINGS: usize = 50;
/// Far above real use. It bounds the time spent on suggestions.
const LARGEST_DROP_IN: usize = 256 << 10;
/// An unknown key this near to a known one is a typo. A farther one may be a key of a newer systemd.
const TYPO_DISTANCE: usize = 2;
pub const RESET_HELP: &str =
    "put an empty `ExecStart=` on the line before, to replace the unit's own command";

/// Checks one drop-in by itself. `unit` is its folder's name without `.d`.
pub fn check_drop_in(path: &HostPath, unit: &str, bytes: &[u8]) -> Vec<Diagnostic> {
    let suffix = unit.rsplit('.').next().unwrap_or(unit);
    let own = TYPES
        .iter()
        .find(|(known, _)| *known == suffix)
        .and_then(|(_, section)| *section);
    let sections = Vec::from_iter(["Unit"].into_iter().chain(own).chain(["Install"]));
    let mut reader = Reader {
        suffix,
        sections,
        within: Within::Nothing,
    };
    if bytes.len() > LARGEST_DROP_IN {
        return vec![
            Diagnostic::error(format!("{path} is larger than 256 KiB"))
                .help("move its data to a file of its own"),
        ];
    }
    if bytes.contains(&0) {
        let message = format!("{path} has a NUL byte, which systemd takes for the end of a line");
        return vec![Diagnostic::error(message).help("save the drop-in as UTF-8 text")];
    }
    let findings = syntax::lines(path, bytes)
        .filter_map(|Line { item, place }| Some(reader.read(&item)?.at(&place)));
    let mut errors = 0;
    let mut warnings = 0;
    let shown = findings.filter(|finding| {
        let seen = if finding.is_error() {
            &mut errors
        } else {
            &mut warnings
        };
        *seen += 1;
        *seen <= MOST_FINDINGS
    });
    shown.collect()
}

#[derive(Clone, Copy)]
enum Within {
    Nothing,
    Section(&'static str),
    /// A section that is an extension, or that has been reported already.
    Skipped,
}

struct Reader<'a> {
    suffix: &'a str,
    sections: Vec<&'static str>,
    within: Within,
}

impl Reader<'_> {
    fn read(&mut self, item: &Item) -> Option<Diagnostic> {
        match (item, self.within) {
            (Item::Broken(cause), _) => {
                self.within = Within::Skipped;
                let message = format!("{cause}, so systemd would drop the rest of the file");
                Some(
                    Diagnostic::error(message)
                        .help("a drop-in is UTF-8 text, with headers such as [Service] alone on their lines"),
                )
            }
            (Item::Section(name), _) => self.enter(name),
            (_, Within::Skipped) => None,
            (_, Within::Nothing) => {
                self.within = Within::Skipped;
                let message = "systemd would ignore what stands before the first section header";
                Some(Diagnostic::error(message).help(format!("start the file with {}", self.headers())))
            }
            (Item::Junk, _) => {
                Some(Diagnostic::error("systemd would ignore this line, which is no assignment").help(
                    "write Key=value; end the line before with a backslash to continue it; start a comment with #",
                ))
            }
            (Item::Assignment { key, .. }, _) if key.starts_with("X-") => None,
            (Item::Assignment { key, value }, Within::Section(section)) => match keys::find(section, key) {
                Some(known) => check_value(key, known, value),
                None => Some(self.unknown_key(section, key)),
            },
        }
    }

    fn headers(&self) -> String {
        let useful = self
            .sections
            .iter()
            .filter(|section| **section != "Install");
        Vec::from_iter(useful.map(|section| format!("[{section}]"))).join(" or ")
    }

    fn enter(&mut self, name: &str) -> Option<Diagnostic> {
        let known = self.sections.iter().find(|section| **section == name);
        self.within = known.map_or(Within::Skipped, |section| Within::Section(section));
        if name == "Install" {
            let message = "[Install] has no effect: only `systemctl enable` reads it, and mcfgd enables no unit";
            return Some(Diagnostic::warning(message).help("remove the section"));
        }
        (known.is_none() && !name.starts_with("X-")).then(|| {
            let help = match closest(name, self.sections.iter().copied()) {
                Some(section) => format!("did you mean [{section}]?"),
                None => format!("use {}", self.headers()),
            };
            Diagnostic::error(format!(
                "systemd would ignore this section, which no {} unit has",
                self.suffix
            ))
            .help(help)
        })
    }

    fn unknown_key(&self, section: &str, name: &str) -> Diagnostic {
        // What stands before a stray `=` may be part of a secret, so only what looks like a key is named.
        let like_a_key = name.len() <= 40 && name.chars().all(|c| c.is_ascii_alphabetic());
        let shown = if like_a_key {
            format!("{name}=")
        } else {
            "this key".to_owned()
        };
        let ignored = Diagnostic::error(format!("systemd would ignore {shown} in [{section}]"));
        if let Some(home) = self
            .sections
            .iter()
            .find(|other| keys::find(other, name).is_some())
        {
            return ignored.help(format!("move it to [{home}]"));
        }
        if keys::all().any(|key| key.name == name) {
            return ignored.help(format!("a {} unit has no such key", self.suffix));
        }
        let local = keys::all().filter(|key| key.sections().any(|own| own == section));
        let lower = name.to_lowercase();
        let is_typo = |near: &str| {
            near.strip_suffix("Sec") == Some(name)
                || strsim::damerau_levenshtein(&lower, &near.to_lowercase()) <= TYPO_DISTANCE
        };
        let near = closest(name, local.map(|key| key.name));
        match near {
            Some(near) if is_typo(near) => ignored.help(format!("did you mean {near}=?")),
            _ if !name.starts_with(|c: char| c.is_ascii_uppercase()) || !name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                ignored.help("no key is spelt like this; set a variable with Environment=, and continue a line with a backslash at its end")
            }
            _ => Diagnostic::warning(format!("{shown} is not a key of [{section}] that mcfgd knows")).help(match near {
                Some(near) => format!("did you mean {near}=? systemd ignores keys that it does not know"),
                None => "check it against the node's systemd, which ignores keys that it does not know".to_owned(),
            }),
        }
    }
}

fn check_value(name: &str, key: Key, value: &str) -> Option<Diagnostic> {
    if let Err(bad) = key.value.check(value) {
        if key.value.has_words_before_comment(value) {
            let message = format!(
                "systemd takes the comment after {name}= for more words, and logs those that it cannot use"
            );
            return Some(Diagnostic::warning(message).help("put the comment on a line of its own"));
        }
        Some(Diagnostic::error(format!("{name}= is not valid: {}", bad.cause)).help(bad.remedy))
    } else if key.value == ValueKind::Command && exec::parse(value).unknown_escape {
        let message = format!(
            "{name}= has a backslash that starts no escape; systemd keeps it and logs a warning"
        );
        Some(Diagnostic::warning(message).help(r"write \\ for a backslash"))
    } else {
        None
    }
}

/// Warns of the keys that the systemd in `tree` is known to be too old for.
pub fn check_against_release(tree: &dyn Tree, path: &HostPath, bytes: &[u8]) -> Vec<Diagnostic> {
    let mut recent = syntax::directives(path, bytes);
    recent.retain(|line| keys::find(&line.section, &line.key).is_some_and(|key| key.is_recent));
    if recent.is_empty() {
        return Vec::new();
    }
    let Some(release) = release(tree).filter(|release| *release <= keys::ESTABLISHED_IN) else {
        return Vec::new();
    };
    let warning = |line: Directive| {
        Diagnostic::warning(format!(
            "{}= is ignored by this node's systemd {release}",
            line.key
        ))
        .at(&line.place)
        .help("remove it until systemd is upgraded")
    };
    recent
        .into_iter()
        .take(MOST_FINDINGS)
        .map(warning)
        .collect()
}

/// systemd's private library has the release in its name, as in `libsystemd-shared-252.so`.
fn release(tree: &dyn Tree) -> Option<u32> {
    let folders = ["/lib", "/usr/lib", "/usr/lib64", "/usr/lib/*-linux-*"];
    let patterns =
        folders.map(|folder| HostPath::clean(folder).join("systemd/libsystemd-shared-*"));
    let libraries = patterns
        .iter()
        .flat_map(|pattern| glob::expand(tree, pattern).unwrap_or_default());
    let number = |library: HostPath| {
        let rest = library.name().strip_prefix("libsystemd-shared-")?;
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    libraries.filter_map(number).max()
}

/// What can be said of a drop-in's effect on a unit that is not at hand. On a node, use [`check_merged`](super::check_merged).
pub fn check_without_unit(path: &HostPath, unit: &str, bytes: &[u8]) -> Vec<Diagnostic> {
    let mut directives = syntax::directives(path, bytes);
    directives.retain(|directive| &*directive.section == "Service");
    let oneshot = directives
        .iter()
        .rfind(|directive| directive.key == "Type")
        .is_some_and(|last| last.value == "oneshot");
    let first = directives
        .iter()
        .find(|directive| directive.key == "ExecStart");
    match first {
        Some(first) if !oneshot && !first.value.is_empty() => {
            let message = format!(
                "this adds a second ExecStart= to {unit}, which systemd allows only with Type=oneshot"
            );
            vec![
                Diagnostic::warning(message)
                    .at(&first.place)
                    .help(RESET_HELP),
            ]
        }
        _ => Vec::new(),
    }
}
