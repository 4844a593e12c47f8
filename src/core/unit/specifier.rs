//! Specifiers such as `%n`, which systemd replaces in the values of a unit file.

use super::{
    name::Name,
    unknown::{LONGEST_COMMAND, Unknown},
};
use crate::base::{HostPath, Tree};

/// Every letter that some release takes after a `%`.
const LETTERS: &str = "aAbBcCdDEfgGhHiIjJlLmMnNopPqrRsStTuUvVwWyY";

/// The file behind each specifier that is read from one.
pub const FILES: [(char, &str); 3] = [
    ('H', "/etc/hostname"),
    ('l', "/etc/hostname"),
    ('m', "/etc/machine-id"),
];

/// The letters and digits that follow a `%` in `text`.
pub fn used(text: &str) -> impl Iterator<Item = char> {
    let mut chars = text.chars();
    std::iter::from_fn(move || chars.find(|c| *c == '%').and_then(|_| chars.next()))
        .filter(char::is_ascii_alphanumeric)
}

pub fn all_valid(text: &str) -> bool {
    used(text).all(|letter| LETTERS.contains(letter))
}

/// What the specifiers of one system unit stand for.
pub struct Specifiers<'a> {
    pub tree: &'a dyn Tree,
    pub name: Name<'a>,
    pub unit_file: &'a HostPath,
}

pub struct EnvironmentFile {
    /// A path, perhaps with wildcards.
    pub pattern: HostPath,
    pub is_optional: bool,
}

impl Specifiers<'_> {
    pub fn expand(&self, text: &str) -> Result<String, Unknown> {
        let mut out = String::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match if c == '%' { chars.next() } else { None } {
                None | Some('%') => out.push(c),
                Some(letter) if letter.is_ascii_alphanumeric() => {
                    out += &self.value(letter).ok_or(Unknown::Specifier(letter))?;
                }
                Some(other) => out.extend([c, other]),
            }
            if out.len() > LONGEST_COMMAND {
                return Err(Unknown::TooLong);
            }
        }
        Ok(out)
    }

    /// Reads the value of an `EnvironmentFile=`. `None` if systemd skips the line.
    pub fn environment_file(&self, value: &str) -> Result<Option<EnvironmentFile>, Unknown> {
        if !all_valid(value) {
            return Ok(None);
        }
        let value = self.expand(value)?;
        let path = value.strip_prefix('-').unwrap_or(&value);
        let usable = path.starts_with('/') && !path.split('/').any(|part| part == "..");
        Ok(usable.then(|| EnvironmentFile {
            pattern: HostPath::clean(path),
            is_optional: value.starts_with('-'),
        }))
    }

    fn value(&self, letter: char) -> Option<String> {
        let Name {
            prefix, instance, ..
        } = self.name;
        let last = prefix.rsplit('-').next()?;
        let fixed = match letter {
            'n' => return Some(self.name.to_string()),
            'N' => return Some(self.name.to_string().rsplit_once('.')?.0.to_owned()),
            'P' => return unescape(prefix),
            'I' => return unescape(instance.unwrap_or_default()),
            'J' => return unescape(last),
            'f' => {
                return Some(HostPath::clean(&unescape(instance.unwrap_or(prefix))?).to_string());
            }
            'y' => return Some(self.tree.resolve(self.unit_file).ok()?.to_string()),
            'Y' => return Some(self.tree.resolve(self.unit_file).ok()?.parent().to_string()),
            'l' => return Some(self.first_line(letter)?.split('.').next()?.to_owned()),
            'p' => prefix,
            'i' => instance.unwrap_or_default(),
            'j' => last,
            'C' => "/var/cache",
            'E' => "/etc",
            'L' => "/var/log",
            'S' => "/var/lib",
            't' => "/run",
            'T' => "/tmp",
            'V' => "/var/tmp",
            'h' => "/root",
            'u' | 'g' => "root",
            'U' | 'G' => "0",
            _ => return self.first_line(letter),
        };
        Some(fixed.to_owned())
    }

    fn first_line(&self, letter: char) -> Option<String> {
        let (_, path) = FILES.iter().find(|(known, _)| *known == letter)?;
        let bytes = self.tree.read(&HostPath::clean(path)).ok()??;
        let mut lines = str::from_utf8(&bytes).ok()?.lines().map(str::trim);
        lines
            .find(|line| !line.is_empty() && !line.starts_with('#'))
            .map(str::to_owned)
    }
}

/// Undoes `systemd-escape`.
fn unescape(text: &str) -> Option<String> {
    let text = text.replace('-', "/");
    let mut parts = text.split('\\');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
