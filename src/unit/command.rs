//! The command line that systemd would run for a service.

use std::collections::BTreeMap;

use super::{
    Unit,
    environment::{self, Comments},
    exec, glob,
    load::{conf_files, read, since_reset},
    name::Name,
    specifier::{self, Specifiers},
    syntax::{self, Setting, is_text},
    words::{self, Style},
};
use crate::base::{HostPath, Place, Tree};

/// More than the kernel passes to a program. It bounds what variables can multiply a line to.
pub const LONGEST_COMMAND: usize = 2 << 20;

/// The manager's own settings, of which the first that exists counts. `DefaultEnvironment=` reaches every unit.
pub const MANAGER_FILES: [&str; 4] = [
    "/etc/systemd/system.conf",
    "/run/systemd/system.conf",
    "/usr/local/lib/systemd/system.conf",
    "/usr/lib/systemd/system.conf",
];

/// Variables that systemd itself may give to a service.
const SET_BY_SYSTEMD: &str = "PATH LANG USER LOGNAME HOME SHELL TERM TMPDIR INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET \
    PIDFILE WATCHDOG_PID WATCHDOG_USEC SYSTEMD_EXEC_PID LISTEN_FDS LISTEN_PID LISTEN_FDNAMES RUNTIME_DIRECTORY \
    STATE_DIRECTORY CACHE_DIRECTORY LOGS_DIRECTORY CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY";

#[derive(Clone, PartialEq, Eq)]
pub struct CommandLine {
    /// What is run: an absolute path, or a name that systemd looks up. It is `argv[0]` unless the line has an `@`.
    pub program: String,
    pub argv: Vec<String>,
    /// For each of `argv`, the file that gave it: that of its variable if it is from a bare `$VARIABLE`.
    pub sources: Vec<HostPath>,
    /// The `ExecStart=` line.
    pub place: Place,
}

/// Why files do not tell a command line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    #[error("the unit is masked")]
    Masked,
    #[error("the unit has no ExecStart")]
    NoCommand,
    #[error("the unit has more than one ExecStart command")]
    SeveralCommands,
    #[error("systemd cannot read the ExecStart at {0}: {1}")]
    BadCommand(Place, String),
    #[error("the ExecStart at {0} runs in a shell")]
    Shell(Place),
    #[error("the value of the specifier %{0} is not known from files")]
    Specifier(char),
    #[error("systemd sets ${0} only when the unit starts")]
    Variable(String),
    #[error("the environment file {0} is missing, so the unit cannot start")]
    MissingFile(HostPath),
    #[error("the environment file {0} is not UTF-8 text, so the unit cannot start")]
    NotText(HostPath),
    #[error("a comment in {0} ends in a backslash, which releases of systemd read differently")]
    Ambiguous(HostPath),
    #[error("it is longer than Linux allows")]
    TooLong,
    #[error("{0}")]
    Unreadable(String),
}

impl From<std::io::Error> for Unknown {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// Each value with its file. One that is unknown matters only if the command uses it.
type Variables = BTreeMap<String, Result<(String, HostPath), Unknown>>;

pub fn manager_folders() -> Vec<HostPath> {
    MANAGER_FILES
        .iter()
        .map(|file| HostPath::clean(&format!("{file}.d")))
        .collect()
}

impl Unit {
    pub fn command_line(&self, tree: &dyn Tree) -> Result<CommandLine, Unknown> {
        if self.is_masked() {
            return Err(Unknown::Masked);
        }
        let mut commands = Vec::new();
        for line in self.list("Service", "ExecStart") {
            let parsed = exec::parse(&line.value);
            if let Some(fault) = parsed.fault {
                return Err(Unknown::BadCommand(line.place.clone(), fault.to_string()));
            }
            commands.extend(parsed.commands.into_iter().map(|command| (command, line)));
        }
        let (command, line) = match commands.as_slice() {
            [] => return Err(Unknown::NoCommand),
            [(command, line)] if command.prefixes.contains('|') => {
                return Err(Unknown::Shell(line.place.clone()));
            }
            [one] => one,
            _ => return Err(Unknown::SeveralCommands),
        };
        let name = Name::parse(&self.name).map_err(|_| Unknown::NoCommand)?;
        let specifiers = Specifiers {
            tree,
            name,
            unit_file: &self.unit_file,
        };
        let variables = self.variables(&specifiers)?;

        let (mut argv, mut sources, mut size) = (Vec::new(), Vec::new(), 0);
        for word in &command.words {
            let word = specifiers.expand(word)?;
            let (words, source) = match word
                .strip_prefix('$')
                .filter(|name| !name.starts_with(['{', '$']))
            {
                _ if command.prefixes.contains(':') => (vec![word], &line.file),
                None => (vec![substitute(&word, &variables)?], &line.file),
                Some(name) => match look_up(name, &variables)? {
                    Some((value, source)) => (words::split(value, Style::Variable).0, source),
                    None => continue,
                },
            };
            size += words
                .iter()
                .map(|word| word.len() + size_of::<usize>())
                .sum::<usize>();
            if size > LONGEST_COMMAND {
                return Err(Unknown::TooLong);
            }
            argv.extend(words);
            sources.resize(argv.len(), source.clone());
        }
        Ok(CommandLine {
            program: specifiers.expand(&command.program)?,
            argv,
            sources,
            place: line.place.clone(),
        })
    }

    /// From weakest to strongest, whatever the order of the lines.
    fn variables(&self, specifiers: &Specifiers) -> Result<Variables, Unknown> {
        let words_of = |key| {
            self.list("Service", key)
                .into_iter()
                .flat_map(|line| words::split(&line.value, Style::Strict).0)
        };
        let at_start = |name: String| (name.clone(), Err(Unknown::Variable(name)));
        let mut variables = Variables::new();
        assign(
            &mut variables,
            since_reset(default_environment(specifiers.tree)?.iter()),
            specifiers,
        );
        variables.extend(
            SET_BY_SYSTEMD
                .split(' ')
                .map(str::to_owned)
                .chain(words_of("PassEnvironment"))
                .map(at_start),
        );
        assign(
            &mut variables,
            self.list("Service", "Environment"),
            specifiers,
        );
        for line in self.list("Service", "EnvironmentFile") {
            if let Some((pattern, optional)) = specifiers.environment_file(&line.value)? {
                read_files(&mut variables, specifiers.tree, &pattern, optional)?;
            }
        }
        for word in words_of("UnsetEnvironment").filter(|word| specifier::all_valid(word)) {
            let word = specifiers.expand(&word)?;
            match word.split_once('=') {
                None => variables.remove(&word),
                Some((name, value)) if matches!(variables.get(name), Some(Ok((set, _))) if set == value) => {
                    variables.remove(name)
                }
                Some(_) => None,
            };
        }
        Ok(variables)
    }
}

impl Specifiers<'_> {
    /// The pattern of an `EnvironmentFile=` and whether it is optional; `None` if systemd skips the line.
    pub(super) fn environment_file(
        &self,
        value: &str,
    ) -> Result<Option<(HostPath, bool)>, Unknown> {
        if !specifier::all_valid(value) {
            return Ok(None);
        }
        let value = self.expand(value)?;
        let path = value.strip_prefix('-').unwrap_or(&value);
        let usable = path.starts_with('/') && !path.split('/').any(|part| part == "..");
        Ok(usable.then(|| (HostPath::clean(path), value.starts_with('-'))))
    }
}

fn default_environment(tree: &dyn Tree) -> Result<Vec<Setting>, Unknown> {
    let mut settings = Vec::new();
    for file in MANAGER_FILES.map(HostPath::clean) {
        if let Some(content) = read(tree, &file)? {
            settings = syntax::settings(&file, &content);
            break;
        }
    }
    for file in conf_files(tree, &manager_folders())? {
        settings.extend(syntax::settings(
            &file,
            &read(tree, &file)?.unwrap_or_default(),
        ));
    }
    settings
        .retain(|setting| &*setting.section == "Manager" && setting.key == "DefaultEnvironment");
    Ok(settings)
}

fn assign(variables: &mut Variables, lines: Vec<&Setting>, specifiers: &Specifiers) {
    for line in lines {
        for word in words::split(&line.value, Style::Strict)
            .0
            .iter()
            .filter(|word| specifier::all_valid(word))
        {
            let Some((name, value)) = word.split_once('=').filter(|_| is_text(word)) else {
                continue;
            };
            if let Some(name) = specifiers
                .expand(name)
                .ok()
                .filter(|name| environment::is_name(name))
            {
                variables.insert(
                    name,
                    specifiers
                        .expand(value)
                        .map(|value| (value, line.file.clone())),
                );
            }
        }
    }
}

fn read_files(
    variables: &mut Variables,
    tree: &dyn Tree,
    pattern: &HostPath,
    optional: bool,
) -> Result<(), Unknown> {
    let mut found = false;
    for file in glob::expand(tree, pattern)? {
        let Some(content) = read(tree, &file)? else {
            continue;
        };
        found = true;
        let Some(assignments) = environment::parse_file(&content, Comments::End) else {
            if optional {
                continue;
            }
            return Err(Unknown::NotText(file));
        };
        let newer = BTreeMap::from_iter(assignments);
        let older = BTreeMap::from_iter(
            environment::parse_file(&content, Comments::Continue).unwrap_or_default(),
        );
        for name in newer.keys().chain(older.keys()) {
            let agreed = newer
                .get(name)
                .filter(|value| older.get(name) == Some(value));
            let value = agreed
                .map(|value| (value.clone(), file.clone()))
                .ok_or_else(|| Unknown::Ambiguous(file.clone()));
            variables.insert(name.clone(), value);
        }
    }
    if found || optional {
        Ok(())
    } else {
        Err(Unknown::MissingFile(pattern.clone()))
    }
}

fn look_up<'a>(
    name: &str,
    variables: &'a Variables,
) -> Result<Option<&'a (String, HostPath)>, Unknown> {
    variables
        .get(name)
        .map(|value| value.as_ref().map_err(Clone::clone))
        .transpose()
}

/// Inside a word only `${NAME}` and `$$` mean anything. The shell's `${NAME:-default}` stays as it is.
fn substitute(mut word: &str, variables: &Variables) -> Result<String, Unknown> {
    let mut out = String::new();
    while let Some((before, after)) = word.split_once('$') {
        out += before;
        let Some(inner) = after.strip_prefix('{') else {
            out.push('$');
            word = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let (name, rest) = inner.split_at(inner.find(['}', ':']).unwrap_or(inner.len()));
        word = rest.strip_prefix('}').unwrap_or(rest);
        if rest.starts_with('}') {
            out.extend(look_up(name, variables)?.map(|(value, _)| value.as_str()));
        } else {
            out.extend(["${", name]);
        }
        if out.len() > LONGEST_COMMAND {
            return Err(Unknown::TooLong);
        }
    }
    Ok(out + word)
}
