//! The environment that systemd gives a service, and its use in a command line.

use std::collections::BTreeMap;

use super::{
    environment::{self, Comments},
    files::read,
    glob,
    load::Unit,
    manager::default_environment,
    specifier::{self, EnvironmentFile, Specifiers},
    syntax::{Directive, is_text, since_reset},
    unknown::{LONGEST_COMMAND, Unknown},
    words::{self, Style},
};
use crate::base::{HostPath, Tree};

/// Variables that systemd itself may give to a service.
const SET_BY_SYSTEMD: &str = "PATH LANG USER LOGNAME HOME SHELL TERM TMPDIR INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET \
    PIDFILE WATCHDOG_PID WATCHDOG_USEC SYSTEMD_EXEC_PID LISTEN_FDS LISTEN_PID LISTEN_FDNAMES RUNTIME_DIRECTORY \
    STATE_DIRECTORY CACHE_DIRECTORY LOGS_DIRECTORY CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY";

pub struct Variable {
    pub value: String,
    /// The unit file, drop-in or environment file that sets it.
    pub file: HostPath,
}

/// By name. A variable whose value is unknown matters only if the command uses it.
pub type Variables = BTreeMap<String, Result<Variable, Unknown>>;

/// Each source overrides those before it here, whatever the order of the lines in the unit.
pub fn of_unit(unit: &Unit, specifiers: &Specifiers) -> Result<Variables, Unknown> {
    let words_of = |key| {
        unit.list("Service", key)
            .into_iter()
            .flat_map(|line| words::split(&line.value, Style::Strict).words)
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
        unit.list("Service", "Environment"),
        specifiers,
    );
    for line in unit.list("Service", "EnvironmentFile") {
        if let Some(files) = specifiers.environment_file(&line.value)? {
            read_files(&mut variables, specifiers.tree, &files)?;
        }
    }
    for word in words_of("UnsetEnvironment").filter(|word| specifier::all_valid(word)) {
        let word = specifiers.expand(&word)?;
        match word.split_once('=') {
            None => variables.remove(&word),
            Some((name, value)) if matches!(variables.get(name), Some(Ok(set)) if set.value == value) => {
                variables.remove(name)
            }
            Some(_) => None,
        };
    }
    Ok(variables)
}

fn assign(variables: &mut Variables, lines: Vec<&Directive>, specifiers: &Specifiers) {
    for line in lines {
        for word in words::split(&line.value, Style::Strict)
            .words
            .iter()
            .filter(|word| specifier::all_valid(word))
        {
            if !is_text(word) {
                continue;
            }
            let Some((name, value)) = word.split_once('=') else {
                continue;
            };
            if let Some(name) = specifiers
                .expand(name)
                .ok()
                .filter(|name| environment::is_name(name))
            {
                variables.insert(
                    name,
                    specifiers.expand(value).map(|value| Variable {
                        value,
                        file: line.file.clone(),
                    }),
                );
            }
        }
    }
}

fn read_files(
    variables: &mut Variables,
    tree: &dyn Tree,
    files: &EnvironmentFile,
) -> Result<(), Unknown> {
    let mut found = false;
    for file in glob::expand(tree, &files.pattern)? {
        let Some(content) = read(tree, &file)? else {
            continue;
        };
        found = true;
        let Some(assignments) = environment::parse_file(&content, Comments::End) else {
            if files.is_optional {
                continue;
            }
            return Err(Unknown::NotText(file));
        };
        // Releases of systemd differ on comments. A value is known only if both readings agree.
        let newer = BTreeMap::from_iter(assignments);
        let older = BTreeMap::from_iter(
            environment::parse_file(&content, Comments::Continue).unwrap_or_default(),
        );
        for name in newer.keys().chain(older.keys()) {
            let agreed = newer
                .get(name)
                .filter(|value| older.get(name) == Some(value));
            let value = agreed
                .map(|value| Variable {
                    value: value.clone(),
                    file: file.clone(),
                })
                .ok_or_else(|| Unknown::Ambiguous(file.clone()));
            variables.insert(name.clone(), value);
        }
    }
    if found || files.is_optional {
        Ok(())
    } else {
        Err(Unknown::MissingFile(files.pattern.clone()))
    }
}

pub fn look_up<'a>(name: &str, variables: &'a Variables) -> Result<Option<&'a Variable>, Unknown> {
    variables
        .get(name)
        .map(|value| value.as_ref().map_err(Clone::clone))
        .transpose()
}

/// Inside a word only `${NAME}` and `$$` mean anything. The shell's `${NAME:-default}` stays as it is.
pub fn substitute(mut word: &str, variables: &Variables) -> Result<String, Unknown> {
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
            out.extend(look_up(name, variables)?.map(|variable| variable.value.as_str()));
        } else {
            out.extend(["${", name]);
        }
        if out.len() > LONGEST_COMMAND {
            return Err(Unknown::TooLong);
        }
    }
    Ok(out + word)
}
