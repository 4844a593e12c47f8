//! The value of an `Exec...=` directive: its prefixes, its program and its words, before any expansion.

use super::{
    specifier,
    syntax::{BLANKS, is_plain},
    words::{self, BadWord, Style},
};

pub struct Command {
    /// The prefix characters, such as `-@`.
    pub prefixes: String,
    pub program: String,
    /// With `argv[0]`.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCommand {
    #[error(transparent)]
    Word(#[from] BadWord),
    #[error("a `%` starts no specifier that systemd knows")]
    Specifier,
    #[error("its program is neither an absolute path nor a plain file name")]
    Program,
    #[error("the `@` prefix needs a second word to use as argv[0]")]
    NoName,
}

/// What systemd makes of one line.
#[derive(Default)]
pub struct Parsed {
    /// The commands before any error. A lone `;` separates them.
    pub commands: Vec<Command>,
    pub error: Option<BadCommand>,
    /// Whether systemd stops reading the file at the error. Otherwise it skips only the rest of the line.
    pub fatal: bool,
    /// Whether there is a backslash that systemd keeps, with a warning.
    pub unknown_escape: bool,
}

pub fn parse(mut text: &str) -> Parsed {
    let mut parsed = Parsed::default();
    while !text.is_empty() && parsed.error.is_none() {
        parsed.error = parsed.command(&mut text).err();
    }
    parsed.fatal &= parsed.error.is_some();
    parsed
}

impl Parsed {
    fn word(&mut self, text: &mut &str) -> Result<Option<String>, BadWord> {
        words::next(text, Style::Strict).or_else(|error| {
            self.unknown_escape |= error == BadWord::Escape;
            words::next(text, Style::KeepUnknown)
        })
    }

    fn command(&mut self, text: &mut &str) -> Result<(), BadCommand> {
        self.fatal = false;
        let first = match self.word(text)? {
            Some(first) if first == ";" => return Ok(()),
            Some(first) => first,
            None => {
                *text = "";
                return Ok(());
            }
        };
        let (prefixes, program) = split_prefixes(&first);
        self.fatal = !prefixes.contains('-');
        // `|` runs the line in a shell, and a specifier at the start may stand for a folder.
        let path = program.starts_with(['/', '%'])
            || !(program.contains('/') || matches!(program, "" | "." | ".."));
        if !prefixes.contains('|') && (!path || program.ends_with('/') || !is_plain(program)) {
            return Err(BadCommand::Program);
        }
        let mut words = Vec::from_iter((!prefixes.contains('@')).then(|| program.to_owned()));
        while !take(text, ";") {
            let word = if take(text, "\\;") {
                Some(";".to_owned())
            } else {
                self.word(text)?
            };
            let Some(word) = word else { break };
            words.push(word);
        }
        if !specifier::all_valid(program) || !words.iter().all(|word| specifier::all_valid(word)) {
            return Err(BadCommand::Specifier);
        }
        if words.is_empty() {
            return Err(BadCommand::NoName);
        }
        self.commands.push(Command {
            prefixes: prefixes.to_owned(),
            program: program.to_owned(),
            words,
        });
        Ok(())
    }
}

/// Each prefix counts once, and only one of `+`, `!` and `!!`.
fn split_prefixes(word: &str) -> (&str, &str) {
    let ends = |(at, c): &(usize, char)| {
        let before = word.get(..*at).unwrap_or_default();
        match c {
            '-' | '@' | ':' | '|' => before.contains(*c),
            '+' => before.contains(['+', '!']),
            '!' => before.contains('+') || before.matches('!').count() == 2,
            _ => true,
        }
    };
    word.split_at(
        word.char_indices()
            .find(ends)
            .map_or(word.len(), |(at, _)| at),
    )
}

/// Takes `token` off `text` if it stands there as a bare word.
fn take(text: &mut &str, token: &str) -> bool {
    match text.strip_prefix(token) {
        Some(rest) if rest.is_empty() || rest.starts_with(BLANKS) => {
            *text = rest.trim_start_matches(BLANKS);
            true
        }
        _ => false,
    }
}
