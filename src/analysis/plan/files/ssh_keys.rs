//! Each user's SSH keys as that user's `authorized_keys` file.
//!
//! The home folder belongs to the user, who could put a link there to have root write somewhere else. So no link
//! inside it is followed, and a link on the way to it must be root's.

use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, HostPath, Kind},
    model::{Account, Body, Entry, SshKeys},
};

use super::{
    accounts::{self, User},
    disk::unreadable,
    layout::{Layout, Site},
};

/// Adds the user's `.ssh` folder and `authorized_keys` file to `layout`, and the home folder if the node lacks it.
pub fn place(
    site: &Site,
    layout: &mut Layout,
    name: &str,
    keys: &SshKeys,
    found: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let user = accounts::user(layout.tree(), name)?;
    let home = resolve_home(site, layout, name, &user)?;
    let folder = home.join(".ssh");
    if let Some(Kind::Link(_)) = layout.tree().kind(&folder).map_err(unreadable(&folder))? {
        return Err(Diagnostic::error(format!(
            "{folder} is a symbolic link, which mcfgd does not follow in a home folder"
        ))
        .help("replace it with a directory"));
    }
    let mut paths = Vec::new();
    if site.original(&home)?.is_none() {
        paths.push((home, Body::Folder));
    }
    paths.push((folder.clone(), Body::Folder));
    // A folder that the manifests declare keeps the mode and owner that they give it.
    paths.retain(|(path, _)| !layout.wanted.contains_key(path));
    let file = Body::File {
        contents: Some(
            String::from_iter(keys.keys.iter().map(|key| format!("{key}\n")))
                .as_str()
                .into(),
        ),
        append: Content::default(),
    };
    paths.push((folder.join("authorized_keys"), file));
    for (path, body) in paths {
        let entry = Entry {
            mode: Some(if body == Body::Folder { 0o700 } else { 0o600 }),
            body,
            filling: None,
            user: Some(Account::Id(user.uid)),
            group: Some(Account::Id(user.gid)),
            overwrite: true,
            unit: None,
            origin: keys.origin.clone(),
            overrides: Vec::new(),
        };
        layout.place(site, &path, &entry, found)?;
        if let Some(wanted) = layout.wanted.get_mut(&path) {
            wanted.claim.ssh_user = Some(name.to_owned());
        }
    }
    Ok(())
}

/// The physical path of the user's home folder.
fn resolve_home(
    site: &Site,
    layout: &Layout,
    name: &str,
    user: &User,
) -> Result<HostPath, Diagnostic> {
    let home = HostPath::clean(&user.home);
    if !user.home.starts_with('/') || home.is_root() || home.as_str() == "/nonexistent" {
        return Err(
            Diagnostic::error(format!("the user `{name}` has no home folder of its own"))
                .help("give the keys to a user who can log in"),
        );
    }
    let mut links = Vec::new();
    let physical = layout
        .tree()
        .follow(&home, &mut |link| links.push(link.clone()))
        .map_err(unreadable(&home))?;
    let (own_uid, _) = site.context.owner.ids();
    for link in links {
        let item = site.context.disk.item(&link).map_err(unreadable(&link))?;
        if item.is_some_and(|item| item.uid != 0 && item.uid != own_uid) {
            return Err(Diagnostic::error(format!(
                "the way to {home} leads through {link}, a symbolic link that is not root's"
            ))
            .help("give the user a home folder that no other user can redirect"));
        }
    }
    Ok(physical)
}
