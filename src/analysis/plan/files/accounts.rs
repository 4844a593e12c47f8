//! Users and groups by name, as the host's own files give them.

use mcfgd_core::{
    base::{Diagnostic, HostPath, Tree},
    model::Account,
};

use super::disk::unreadable;

#[derive(Clone, Copy)]
pub enum Database {
    Users,
    Groups,
}

impl Database {
    fn file(self) -> &'static str {
        match self {
            Self::Users => "passwd",
            Self::Groups => "group",
        }
    }

    fn lacks(self, name: &str) -> Diagnostic {
        let noun = match self {
            Self::Users => "user",
            Self::Groups => "group",
        };
        Diagnostic::error(format!("the node has no {noun} named `{name}`"))
    }

    /// The first entry for `name` that `parse` accepts. `parse` gets the fields of its line.
    fn find<T>(
        self,
        tree: &dyn Tree,
        name: &str,
        parse: impl Fn(&[&str]) -> Option<T>,
    ) -> Result<Option<T>, Diagnostic> {
        // Immutable hosts keep the image's accounts under /usr/lib.
        for folder in ["/etc", "/usr/lib"] {
            let path = HostPath::clean(folder).join(self.file());
            let bytes = tree
                .read(&path)
                .map_err(unreadable(&path))?
                .unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let entries = text.lines().map(|line| Vec::from_iter(line.split(':')));
            if let Some(entry) = entries
                .filter(|fields| fields[0] == name)
                .find_map(|fields| parse(&fields))
            {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

pub fn id(tree: &dyn Tree, database: Database, account: &Account) -> Result<u32, Diagnostic> {
    let name = match account {
        Account::Id(id) => return Ok(*id),
        Account::Name(name) if name == "root" => return Ok(0),
        Account::Name(name) => name,
    };
    let id = database.find(tree, name, |fields| match fields {
        [_name, _password, id, ..] => id.parse().ok(),
        _ => None,
    })?;
    id.ok_or_else(|| {
        database.lacks(name).help(format!(
            "name one from /etc/{}, or give its `id`",
            database.file()
        ))
    })
}

pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

pub fn user(tree: &dyn Tree, name: &str) -> Result<User, Diagnostic> {
    let user = Database::Users.find(tree, name, |fields| match fields {
        [_name, _password, uid, gid, _comment, home, ..] => Some(User {
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            home: (*home).to_owned(),
        }),
        _ => None,
    })?;
    user.ok_or_else(|| {
        Database::Users
            .lacks(name)
            .help("mcfgd never creates a user: name one from /etc/passwd")
    })
}
