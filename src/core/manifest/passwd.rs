//! A config's `passwd`, of which mcfgd takes only the SSH keys of users that the node already has.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use sha2::{Digest, Sha256};
use ssh_key::PublicKey;

use super::{
    names::account_name,
    refuse::{empty_list, empty_string},
};
use crate::{
    base::{Diagnostic, Diagnostics, text::closest},
    model::{Origin, SshKeys},
    yaml::{Field, Fields, Shape},
};

const ONLY_KEYS: &str =
    "mcfgd never creates or changes an account: keep only `name` and `sshAuthorizedKeys`";
/// Ignition's other fields of a user.
const ACCOUNT_FIELDS: [&str; 12] = [
    "uid",
    "gecos",
    "homeDir",
    "noCreateHome",
    "primaryGroup",
    "groups",
    "noUserGroup",
    "noLogInit",
    "shell",
    "system",
    "create",
    "sshAuthorizedKeysLocal",
];
/// What may stand before a key. sshd ignores a line with any other option.
const OPTIONS: &str = "agent-forwarding cert-authority command environment expiry-time from \
    no-agent-forwarding no-port-forwarding no-pty no-touch-required no-user-rc no-verify-required \
    no-x11-forwarding permitlisten permitopen port-forwarding principals pty restrict \
    touch-required tunnel user-rc verify-required x11-forwarding";

pub fn shape() -> Shape {
    let keys = Shape::strings(
        "Public keys, each as a line of `authorized_keys`. The keys of all objects together replace that file.",
    );
    let user = Shape::map("")
        .optional("user", Shape::string("Another spelling of `name`."))
        .optional("name", Shape::string("The user's name."))
        .required("sshAuthorizedKeys", keys)
        .refused(&["passwordHash"], empty_string(), ONLY_KEYS)
        .refused(&ACCOUNT_FIELDS, Shape::not_in_api(), ONLY_KEYS)
        .refused(
            &["shouldExist"],
            Shape::not_in_api().only([true]),
            ONLY_KEYS,
        )
        .keeping_unknown_fields()
        .rule("has(self.name) || has(self.user)", "a user needs a name");
    let users = Shape::list("Users that the node already has.", user).max(100);
    let no_groups = "mcfgd never creates or changes a group: remove it";
    Shape::map("SSH keys. mcfgd never creates or changes a user or a group.")
        .optional("users", users)
        .refused(&["groups"], empty_list(), no_groups)
}

/// The keys of each user, by the user's name.
pub fn read(mut passwd: Fields, object: &str, found: &mut Diagnostics) -> Vec<(String, SshKeys)> {
    let users = passwd.list("users", found);
    let users = users
        .iter()
        .filter_map(|field| user(field, object, found))
        .collect();
    passwd.finish_allowing_blanks(found);
    users
}

fn user(field: &Field, object: &str, found: &mut Diagnostics) -> Option<(String, SshKeys)> {
    let mut fields = field.map(found)?;
    let name_field = name_field(&mut fields, found);
    let name = name_field
        .as_ref()
        .and_then(|field| account_name(field, found));
    let list = fields.take("sshAuthorizedKeys");
    fields.finish_allowing_blanks(found);
    let Some(list) = list else {
        let message =
            "`spec.config.passwd` is not supported for a user with no `sshAuthorizedKeys`";
        let remedy = "mcfgd never creates an account: give the keys of a user that the node has, or remove the entry";
        found.push(
            Diagnostic::error(message)
                .at(&field.node.place)
                .help(remedy),
        );
        return None;
    };
    let mut keys = Vec::new();
    for item in list.list(found) {
        keys.extend(read_keys(&item, found));
    }
    let origin = Origin {
        object: object.to_owned(),
        place: Some(name_field?.node.place.clone()),
    };
    Some((name?, SshKeys { keys, origin }))
}

/// Ignition calls the field `name`, and Alauda calls it `user`.
fn name_field<'a>(fields: &mut Fields<'a>, found: &mut Diagnostics) -> Option<Field<'a>> {
    let Some(user) = fields.filled("user") else {
        return fields.require("name", found);
    };
    if fields
        .filled("name")
        .is_some_and(|name| name.node.as_str() != user.node.as_str())
    {
        found.push(
            user.error("differs from `name`")
                .help("keep one of the two"),
        );
    }
    Some(user)
}

/// An item may hold several lines, as when a whole file was pasted.
fn read_keys(item: &Field, found: &mut Diagnostics) -> Vec<String> {
    let Some(text) = item.string(found) else {
        return Vec::new();
    };
    let lines = text
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    let keys = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#')));
    let verdict = if text.trim().is_empty() {
        Err(BadKey::Empty)
    } else if text.contains("PRIVATE KEY") {
        Err(BadKey::Private)
    } else {
        keys.iter().try_for_each(|line| parse_key(line).map(drop))
    };
    if let Err(bad) = verdict {
        // What stands there may be a secret that was pasted by mistake.
        let fault = item
            .error(format!("is not an SSH public key: {bad}"))
            .without_lines();
        found.push(fault.help(bad.remedy()));
        return Vec::new();
    }
    keys.into_iter().map(str::to_owned).collect()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum BadKey {
    #[error("it is empty")]
    Empty,
    #[error("it is a private key")]
    Private,
    #[error("it does not start with a key's type, or with options that sshd knows")]
    Start { meant: Option<&'static str> },
    #[error("its data is cut short, damaged, or of another type than it says")]
    Data,
}

impl BadKey {
    fn remedy(&self) -> String {
        match self {
            Self::Private => {
                "use the .pub file, and replace this key pair if others could read the manifest"
                    .to_owned()
            }
            Self::Start {
                meant: Some(option),
            } => format!("did you mean the option `{option}`?"),
            _ => "paste the whole line of the .pub file, as in `ssh-ed25519 AAAA… comment`"
                .to_owned(),
        }
    }
}

/// The SHA-256 fingerprint and the comment of each key in the text of an `authorized_keys` file.
pub fn keys_in(text: &str) -> impl Iterator<Item = (String, String)> {
    let keys = text.lines().filter_map(|line| parse_key(line.trim()).ok());
    keys.filter_map(|(key, comment)| {
        let sum = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key.to_bytes().ok()?));
        Some((format!("SHA256:{sum}"), comment))
    })
}

/// The key and its comment. `line` is `[OPTIONS] TYPE DATA [COMMENT]`. The ssh-key crate's own reader of such lines refuses a space in a
/// quoted option, which is common.
fn parse_key(line: &str) -> Result<(PublicKey, String), BadKey> {
    if line.contains(|c: char| c.is_control() && c != '\t') {
        return Err(BadKey::Data);
    }
    let is_key_type = |word: &&str| {
        ["ssh-", "ecdsa-", "sk-"]
            .iter()
            .any(|start| word.starts_with(start))
    };
    let mut words = split_outside_quotes(line, &[' ', '\t'])
        .filter(|word| !word.is_empty())
        .peekable();
    if let Some(options) = words.next_if(|word| !is_key_type(word)) {
        for option in split_outside_quotes(options, &[',']) {
            let name = option.split('=').next().unwrap_or_default();
            if !OPTIONS
                .split(' ')
                .any(|known| known.eq_ignore_ascii_case(name))
            {
                return Err(BadKey::Start {
                    meant: closest(name, OPTIONS.split(' ')),
                });
            }
        }
    }
    let key_type = words
        .next()
        .filter(is_key_type)
        .ok_or(BadKey::Start { meant: None })?;
    let data = words.next().ok_or(BadKey::Data)?;
    let key = PublicKey::from_openssh(&format!("{key_type} {data}")).map_err(|_| BadKey::Data)?;
    Ok((key, Vec::from_iter(words).join(" ")))
}

fn split_outside_quotes<'a>(
    text: &'a str,
    separators: &'a [char],
) -> impl Iterator<Item = &'a str> {
    let mut is_quoted = false;
    let mut previous = ' ';
    text.split(move |c| {
        is_quoted ^= c == '"' && previous != '\\';
        previous = c;
        !is_quoted && separators.contains(&c)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDFQ1MrPc0eo/r9FUTowsQgA12v79zKeQh+9tK5q9GBE";

    #[test]
    fn keys_as_sshd_takes_them_are_accepted() {
        for line in [
            KEY.to_owned(),
            format!("{KEY} a \"comment with spaces"),
            KEY.replace(' ', "\t "),
            format!(r#"restrict,PTY,from="10.0.0.0/8,::1",command="echo \"a ssh-b\"" {KEY} a"#),
            "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBDE/OJugl7KN1yxgdwlCQvJp1LDR58hAXKjgGoig8TAS+Mn1G9ZKUIMwXpb+Ra6926DwgwpF5ydeYa3eTwB85Jk=".to_owned(),
        ] {
            assert_eq!(parse_key(&line).map(drop), Ok(()), "{line}");
        }
    }

    #[test]
    fn malformed_keys_are_refused() {
        let unknown_start = || BadKey::Start { meant: None };
        for (line, bad) in [
            (KEY[..KEY.len() - 4].to_owned(), BadKey::Data),
            (KEY.replace("ssh-ed25519", "ssh-rsa"), BadKey::Data),
            (KEY.replace("AAAAI", "AAAA I"), BadKey::Data),
            (format!("{KEY} a\rb"), BadKey::Data),
            ("ssh-rsa AAAA...".to_owned(), BadKey::Data),
            ("ssh-rsa".to_owned(), BadKey::Data),
            (KEY.replace("ssh-ed25519 ", ""), unknown_start()),
            (format!("host.example.org {KEY}"), unknown_start()),
            (format!("command=\"a {KEY}"), unknown_start()),
            (
                format!("restict {KEY}"),
                BadKey::Start {
                    meant: Some("restrict"),
                },
            ),
        ] {
            assert_eq!(parse_key(&line).map(drop), Err(bad), "{line}");
        }
    }
}
