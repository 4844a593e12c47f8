//! The entries of `storage.files`, `storage.directories` and `storage.links`.

use super::{
    ignition::{Reader, Version},
    mode,
    refuse::refuse_unless,
    source::{self, Source},
};
use crate::{
    base::{Diagnostics, HostPath, Place, text::brief},
    model::Account,
    yaml::{Field, Fields, Value},
};

const LONGEST_TARGET: usize = 4095;

/// One path as one object gives it. What it leaves out may come from an earlier object.
#[derive(Clone, Debug)]
pub struct Declared {
    pub path: HostPath,
    pub place: Place,
    pub body: DeclaredBody,
    pub mode: Option<u32>,
    pub user: Option<Account>,
    pub group: Option<Account>,
    pub overwrite: Option<bool>,
    /// Set for a drop-in.
    pub unit: Option<String>,
}

#[derive(Clone, Debug)]
pub enum DeclaredBody {
    File {
        contents: Option<Source>,
        append: Vec<Source>,
    },
    Folder,
    Link {
        target: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Files,
    Directories,
    Links,
}

/// `None` where the path or the contents are in doubt, since later checks of them would only mislead.
pub fn entry(
    field: &Field,
    list: List,
    reader: &mut Reader,
    found: &mut Diagnostics,
) -> Option<Declared> {
    let mut fields = field.map(found)?;
    let path = fields.require("path", found).and_then(|field| {
        let path = host_path(&field, found)?;
        if path.is_root() {
            found.push(
                field
                    .error("is the root folder")
                    .help("name a path below it"),
            );
            return None;
        }
        Some((path, field.node.place.clone()))
    });
    let mode = match list {
        List::Links => None,
        _ => fields
            .filled("mode")
            .and_then(|field| mode::read(&field, reader.version, found)),
    };
    let user = fields
        .filled("user")
        .and_then(|field| account(&field, found));
    let group = fields
        .filled("group")
        .and_then(|field| account(&field, found));
    let overwrite = fields
        .filled("overwrite")
        .and_then(|field| field.boolean(found));
    refuse_unless(
        &mut fields,
        "filesystem",
        &"root".into(),
        "remove it, and give the path as the node sees it",
        found,
    );
    let mut doubts = Diagnostics::default();
    let body = match list {
        List::Files => Some(file(&mut fields, reader, &mut doubts)),
        List::Directories => Some(DeclaredBody::Folder),
        List::Links => link(&mut fields, &mut doubts),
    };
    fields.finish_allowing_blanks(&mut doubts);
    let body = body.filter(|_| !doubts.has_errors());
    found.extend(doubts);
    let (path, place) = path?;
    Some(Declared {
        path,
        place,
        body: body?,
        mode,
        user,
        group,
        overwrite,
        unit: None,
    })
}

pub fn host_path(field: &Field, found: &mut Diagnostics) -> Option<HostPath> {
    let text = field.string(found)?;
    let remedy = "write the full path from `/`, with single slashes between plain names";
    HostPath::new(text)
        .map_err(|fault| {
            found.push(
                field
                    .error(format!("cannot be `{}`: {fault}", brief(text)))
                    .help(remedy),
            )
        })
        .ok()
}

fn file(fields: &mut Fields, reader: &mut Reader, found: &mut Diagnostics) -> DeclaredBody {
    let mut contents = fields
        .take("contents")
        .and_then(|field| source::read(&field, reader.budget, found));
    let mut append = Vec::new();
    if let Some(field) = fields.filled("append") {
        match (reader.version, &field.node.value) {
            (_, Value::Bool(false)) => {}
            (Version::Two, Value::Bool(true)) => append.extend(contents.take()),
            (Version::Two, _) => found.push(
                field
                    .error("must be a boolean in Ignition 2.2")
                    .help("write `append: true` beside `contents`"),
            ),
            (_, Value::Bool(true)) => found.push(
                field
                    .error("must be a list in Ignition 3")
                    .help("move `contents` into it: `append: [{source: ...}]`"),
            ),
            _ => {
                let items = field.list(found);
                append.extend(
                    items
                        .iter()
                        .filter_map(|item| source::read(item, reader.budget, found)),
                );
            }
        }
    }
    DeclaredBody::File { contents, append }
}

fn link(fields: &mut Fields, found: &mut Diagnostics) -> Option<DeclaredBody> {
    let remedy =
        "a hard link cannot be undone apart from its target: remove `hard` to get a symbolic link";
    refuse_unless(fields, "hard", &false.into(), remedy, found);
    let field = fields.require("target", found)?;
    let target = field.string(found)?;
    if target.is_empty() || target.len() > LONGEST_TARGET || target.contains(char::is_control) {
        found.push(
            field
                .error("is empty, too long or has a control character")
                .help("give the path to point to"),
        );
        return None;
    }
    Some(DeclaredBody::Link {
        target: target.to_owned(),
    })
}

fn account(field: &Field, found: &mut Diagnostics) -> Option<Account> {
    let mut fields = field.map(found)?;
    let (id, name) = (fields.filled("id"), fields.filled("name"));
    fields.finish_allowing_blanks(found);
    match (id, name) {
        // To chown, the highest number means "leave it".
        (Some(id), None) => id.number(u32::MAX - 1, found).map(Account::Id),
        (None, Some(field)) => {
            let name = field.string(found)?;
            if name.contains(|c: char| c == ':' || c.is_whitespace() || c.is_control()) {
                found.push(
                    field
                        .error("is not an account's name")
                        .help("give one name, with no colon or space"),
                );
                return None;
            }
            Some(Account::Name(name.to_owned()))
        }
        (Some(_), Some(_)) => {
            found.push(
                field
                    .error("has both `id` and `name`")
                    .help("keep one of the two"),
            );
            None
        }
        (None, None) => None,
    }
}
