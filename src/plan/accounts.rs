//! Users and groups by name, as the host's own files give them.

use super::item::unreadable;
use crate::{
    base::{Diagnostic, HostPath, Tree},
    model::Account,
};

#[derive(Clone, Copy)]
pub enum Database {
    Users,
    Groups,
}

pub fn id(tree: &dyn Tree, database: Database, account: &Account) -> Result<u32, Diagnostic> {
    let name = match account {
        Account::Id(id) => return Ok(*id),
        Account::Name(name) if name == "root" => return Ok(0),
        Account::Name(name) => name,
    };
    let (noun, file) = match database {
        Database::Users => ("user", "passwd"),
        Database::Groups => ("group", "group"),
    };
    // Immutable hosts keep the image's accounts under /usr/lib.
    for path in ["/etc", "/usr/lib"].map(|folder| HostPath::clean(folder).join(file)) {
        let bytes = tree
            .read(&path)
            .map_err(unreadable(&path))?
            .unwrap_or_default();
        let entry = |line: &str| {
            line.strip_prefix(name)?
                .strip_prefix(':')?
                .split(':')
                .nth(1)?
                .parse()
                .ok()
        };
        if let Some(id) = String::from_utf8_lossy(&bytes).lines().find_map(entry) {
            return Ok(id);
        }
    }
    Err(
        Diagnostic::error(format!("the node has no {noun} named `{name}`"))
            .help(format!("name one from /etc/{file}, or give its `id`")),
    )
}
