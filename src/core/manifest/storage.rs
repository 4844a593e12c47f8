//! The entries of `storage.files`, `storage.directories` and `storage.links`.

use super::{
    declared::{Declared, DeclaredBody},
    mode,
    names::{account_name, host_path, path_shape, path_slip},
    refuse::{empty_list, only_false},
    source::{self, DecodedTotal},
    version::Version,
};
use crate::{
    base::Diagnostics,
    model::Account,
    yaml::{Field, Fields, Shape, Value},
};

const LONGEST_TARGET: usize = 4095;
/// Far above real use. Each folder on the way to a path is looked up by its own whole path.
const DEEPEST_PATH: usize = 64;

#[derive(Clone, Copy)]
enum List {
    Files,
    Directories,
    Links,
}

pub fn shape() -> Shape {
    let list = |description, item, most| Shape::list(description, item).max(most).keyed_by("path");
    let directory = entry_shape(Some(mode::shape()));
    Shape::map("Paths on the node. Removing an entry restores what was there before.")
        .optional("files", list("Regular files.", file_shape(), 1000))
        .optional("directories", list("Directories.", directory, 500))
        .optional("links", list("Symbolic links.", link_shape(), 500))
        .refused(
            &["disks", "filesystems", "raid", "luks"],
            empty_list(),
            "mcfgd does not touch disks: remove it, and set them up when the node is provisioned",
        )
}

fn entry_shape(mode: Option<Shape>) -> Shape {
    let path = path_shape("The absolute path on the node.")
        .rule(
            "!self.matches('^/(proc|sys|dev|boot)(/|$)')",
            "mcfgd does not write under /proc, /sys, /dev or /boot",
        )
        .rule(
            "!self.matches('^/(etc|run|lib|usr/lib|usr/local/lib)/systemd/system/[^/]+[.](service|socket|timer|mount|path|target|slice)$')",
            "this is a whole unit, which mcfgd never creates or replaces; use a drop-in, as docs/recipes.md shows",
        );
    let overwrite = Shape::boolean(
        "False refuses to replace something that mcfgd does not own. The default is true.",
    );
    let mut entry = Shape::map("").required("path", path);
    if let Some(mode) = mode {
        entry = entry.optional("mode", mode);
    }
    entry
        .optional("user", account_shape("The owner."))
        .optional("group", account_shape("The group."))
        .optional("overwrite", overwrite)
        .refused(
            &["filesystem"],
            Shape::string("For Ignition 2.2; must be `root`.").only(["", "root"]),
            "remove it, and give the path as the node sees it",
        )
}

fn file_shape() -> Shape {
    let append = Shape::list(
        "What follows the contents, or follows the node's original file if there are none.",
        source::shape(""),
    )
    .max(100)
    .rule(
        "self.all(part, has(part.source) || has(part.inline))",
        "each part needs a source, or inline text",
    );
    entry_shape(Some(mode::shape()))
        .optional("contents", source::shape("What the file holds."))
        .optional("append", append)
        // The server may drop a misspelt field without a word, so a file must say what it holds.
        .rule(
            "(has(self.contents) && (has(self.contents.source) || has(self.contents.inline) \
             || has(self.contents.template) || has(self.contents.secretKeyRef))) \
             || (has(self.append) && size(self.append) > 0)",
            "a file needs contents.source, .inline, .template, .secretKeyRef or append; check their spelling. To \
             keep the node's own contents and set only the mode or owner, write append: [{source: 'data:,'}]",
        )
}

fn link_shape() -> Shape {
    let remedy =
        "a hard link cannot be undone apart from its target: remove `hard` to get a symbolic link";
    entry_shape(None)
        .required("target", Shape::string("Where the link leads.").min(1))
        .refused(&["hard"], only_false(), remedy)
}

fn account_shape(description: &'static str) -> Shape {
    Shape::map(description)
        .optional("id", Shape::int64("The number.").min(0))
        .optional("name", Shape::string("The name, which each node looks up."))
        .rule(
            "!has(self.id) || !has(self.name) || self.name == ''",
            "id and name exclude each other",
        )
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
        if path.ancestors().count() >= DEEPEST_PATH {
            let fault = field.error(format!("is deeper than the limit of {DEEPEST_PATH} levels"));
            found.push(fault.help("use fewer folders"));
            return None;
        }
        Some((path, field.node.place.clone()))
    });
    let mode_field = match list {
        List::Links => None,
        _ => fields.filled("mode"),
    };
    let mode = mode_field
        .as_ref()
        .and_then(|field| mode::read(field, version, found));
    let mode_slip = mode_field
        .zip(mode)
        .and_then(|(field, mode)| mode::slip(&field, mode));
    let user = fields
        .filled("user")
        .and_then(|field| account(&field, found));
    let group = fields
        .filled("group")
        .and_then(|field| account(&field, found));
    let overwrite = fields
        .filled("overwrite")
        .and_then(|field| field.boolean(found));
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
        mode_slip: mode_slip.map(Box::new),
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
        if append.iter().any(|part| part.filling.is_some()) {
            let fault = field.error("cannot take a `template` or a `secretKeyRef`");
            found.push(fault.help("give the whole file in `contents`"));
        }
    }
    DeclaredBody::File { contents, append }
}

fn link(fields: &mut Fields, found: &mut Diagnostics) -> Option<DeclaredBody> {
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
    found.extend(path_slip(&field, target));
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
