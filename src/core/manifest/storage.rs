//! The entries of `storage.files`, `storage.directories` and `storage.links`.

use super::{
    declared::{Declared, DeclaredBody},
    mode,
    names::{account_name, host_path},
    refuse::{refuse, refuse_unless},
    source::{self, DecodedTotal},
    version::Version,
};
use crate::{
    base::Diagnostics,
    model::Account,
    yaml::{Field, Fields, Value},
};

const LONGEST_TARGET: usize = 4095;

#[derive(Clone, Copy)]
enum List {
    Files,
    Directories,
    Links,
}

pub fn read(
    mut storage: Fields,
    version: Version,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> Vec<Declared> {
    let mut entries = Vec::new();
    for (key, list) in [
        ("files", List::Files),
        ("directories", List::Directories),
        ("links", List::Links),
    ] {
        for field in storage.list(key, found) {
            entries.extend(entry(&field, list, version, decoded, found));
        }
    }
    let remedy =
        "mcfgd does not touch disks: remove it, and set them up when the node is provisioned";
    refuse(
        &mut storage,
        &["disks", "filesystems", "raid", "luks"],
        remedy,
        found,
    );
    storage.finish_allowing_blanks(found);
    entries
}

/// `None` if the path or the contents have a fault, since later checks of them would only mislead.
fn entry(
    field: &Field,
    list: List,
    version: Version,
    decoded: &mut DecodedTotal,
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
            .and_then(|field| mode::read(&field, version, found)),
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
    let mut in_body = Diagnostics::default();
    let body = match list {
        List::Files => Some(file(&mut fields, version, decoded, &mut in_body)),
        List::Directories => Some(DeclaredBody::Folder),
        List::Links => link(&mut fields, &mut in_body),
    };
    fields.finish_allowing_blanks(&mut in_body);
    let body_has_errors = in_body.has_errors();
    found.extend(in_body);
    if body_has_errors {
        return None;
    }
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

fn file(
    fields: &mut Fields,
    version: Version,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> DeclaredBody {
    let mut contents = fields
        .take("contents")
        .and_then(|field| source::read(&field, decoded, found));
    let mut append = Vec::new();
    if let Some(field) = fields.filled("append") {
        match (version, &field.node.value) {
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
                        .filter_map(|item| source::read(item, decoded, found)),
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
    let id = fields.filled("id");
    let name = fields.filled("name");
    fields.finish_allowing_blanks(found);
    match (id, name) {
        // chown(2) takes the highest number to mean "do not change the owner".
        (Some(id), None) => id.number(u32::MAX - 1, found).map(Account::Id),
        (None, Some(name)) => account_name(&name, found).map(Account::Name),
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
