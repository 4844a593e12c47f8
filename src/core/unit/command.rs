//! The command line that systemd would run for a service.

use super::{
    exec,
    load::Unit,
    name::Name,
    specifier::Specifiers,
    unknown::{LONGEST_COMMAND, Unknown},
    variables::{self, look_up, substitute},
    words::{self, Style},
};
use crate::base::{HostPath, Place, Tree};

#[derive(Clone, PartialEq, Eq)]
pub struct CommandLine {
    /// What is run: an absolute path, or a name that systemd looks up. It is `argv[0]` unless the line has an `@`.
    pub program: String,
    pub argv: Vec<String>,
    /// The file that each word of `argv` comes from. For a bare `$VARIABLE`, that is the file that sets it.
    pub sources: Vec<HostPath>,
    /// The `ExecStart=` line.
    pub place: Place,
}

impl Unit {
    pub fn command_line(&self, tree: &dyn Tree) -> Result<CommandLine, Unknown> {
        if self.is_masked() {
            return Err(Unknown::Masked);
        }
        let mut commands = Vec::new();
        for line in self.list("Service", "ExecStart") {
            let parsed = exec::parse(&line.value);
            if let Some(error) = parsed.error {
                return Err(Unknown::BadCommand(line.place.clone(), error.to_string()));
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
        let variables = variables::of_unit(self, &specifiers)?;

        let mut argv = Vec::new();
        let mut sources = Vec::new();
        let mut size = 0;
        for word in &command.words {
            let word = specifiers.expand(word)?;
            let (words, source) = match word
                .strip_prefix('$')
                .filter(|name| !name.starts_with(['{', '$']))
            {
                _ if command.prefixes.contains(':') => (vec![word], &line.file),
                None => (vec![substitute(&word, &variables)?], &line.file),
                Some(name) => match look_up(name, &variables)? {
                    Some(variable) => (
                        words::split(&variable.value, Style::Variable).words,
                        &variable.file,
                    ),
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
}
