//! The binary and the units that the pod puts on a host. None is in /usr, which may be read-only.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use mcfgd_analysis::settings::{CHART_FOLDER, OWN_UNIT};
use mcfgd_core::{
    base::{Content, HostPath},
    stored::{Form, Item},
};
use mcfgd_host::{DiskError, Root};

pub const PACKAGED_BINARY: &str = "/usr/bin/mcfgd";
const UNIT_FOLDER: &str = "/etc/systemd/system";
/// Where systemd would find the unit of a package or an extension.
const OTHER_UNIT_FOLDERS: [&str; 3] = [
    "/usr/lib/systemd/system",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
];
/// Tells the pod's units from an administrator's.
const HEADER: &str = "# Written by the mcfgd chart. Change it with a drop-in.\n";
const UNITS: [(&str, &str); 3] = [
    (OWN_UNIT, include_str!("../../../systemd/mcfgd.service")),
    (
        "mcfgd-boot.service",
        include_str!("../../../systemd/mcfgd-boot.service"),
    ),
    (
        "mcfgd-rescue.service",
        include_str!("../../../systemd/mcfgd-rescue.service"),
    ),
];

/// Paths, and what they hold. `None` is a file that is not there.
pub type Files = Vec<(HostPath, Option<Item>)>;

pub fn binary() -> HostPath {
    HostPath::clean(CHART_FOLDER).join("mcfgd")
}

fn unit(name: &str) -> HostPath {
    HostPath::clean(UNIT_FOLDER).join(name)
}

fn paths() -> impl Iterator<Item = HostPath> {
    UNITS.iter().map(|(name, _)| unit(name)).chain([binary()])
}

/// Where the last version that worked is kept, while a new one has yet to show that it does.
fn kept(path: &HostPath) -> HostPath {
    HostPath::clean(CHART_FOLDER).join(&format!("{}.previous", path.name()))
}

pub fn file(contents: Content, mode: u32) -> Item {
    Item::new(Form::File(contents), mode, (0, 0))
}

pub fn of_this_version(program: Vec<u8>) -> Files {
    let units = UNITS.map(|(_, text)| {
        let text = HEADER.to_owned() + &text.replace(PACKAGED_BINARY, binary().as_str());
        file(text.as_str().into(), 0o644)
    });
    let items = units.into_iter().chain([file(program.into(), 0o755)]);
    paths().zip(items.map(Some)).collect()
}

pub fn installed(root: &Root) -> Result<Files, DiskError> {
    paths()
        .map(|path| Ok((path.clone(), read(root, &path)?)))
        .collect()
}

/// The files that [`keep`] was given.
pub fn previous(root: &Root) -> Result<Option<Files>, DiskError> {
    let files = paths().map(|path| Ok((path.clone(), read(root, &kept(&path))?)));
    let files = files.collect::<Result<Files, DiskError>>()?;
    Ok(is_whole(&files).then_some(files))
}

pub fn is_whole(files: &Files) -> bool {
    files.iter().all(|(_, item)| item.is_some())
}

pub fn keep(root: &Root, files: &Files) -> Result<(), DiskError> {
    let copies = files.iter().map(|(path, item)| (kept(path), item.clone()));
    write(root, &Vec::from_iter(copies))
}

pub fn forget_previous(root: &Root) -> Result<(), DiskError> {
    write(
        root,
        &Vec::from_iter(paths().map(|path| (kept(&path), None))),
    )
}

/// Whether the host has the pod's own mcfgd.service.
pub fn has_own_unit() -> bool {
    fs::read(unit(OWN_UNIT).as_str()).is_ok_and(|text| text.starts_with(HEADER.as_bytes()))
}

/// Whether the host has a daemon that did not come from the pod.
pub fn is_packaged() -> bool {
    let has_unit = |folder: &str| Path::new(folder).join(OWN_UNIT).symlink_metadata().is_ok();
    OTHER_UNIT_FOLDERS.into_iter().any(has_unit) || (has_unit(UNIT_FOLDER) && !has_own_unit())
}

/// mcfgd.service goes last, since it tells that there is something to remove.
pub fn remove(root: &Root) -> Result<(), DiskError> {
    forget_previous(root)?;
    let last = unit(OWN_UNIT);
    let others = paths().filter(|path| *path != last);
    write(root, &Vec::from_iter(others.map(|path| (path, None))))?;
    let folder = HostPath::clean(CHART_FOLDER);
    remove_if_empty(&folder)?;
    remove_if_empty(&folder.parent())?;
    write(root, &vec![(last, None)])
}

/// It also leaves a folder that is a mount point.
pub fn remove_if_empty(folder: &HostPath) -> Result<(), DiskError> {
    use io::ErrorKind::{
        DirectoryNotEmpty, NotADirectory, NotFound, ReadOnlyFilesystem, ResourceBusy,
    };
    fs::remove_dir(folder.as_str()).or_else(|error| match error.kind() {
        DirectoryNotEmpty | NotADirectory | NotFound | ReadOnlyFilesystem | ResourceBusy => Ok(()),
        _ => Err(DiskError::of("remove", folder)(error)),
    })
}

/// Unlike `Root::item`, this has no limit on the size.
pub fn read(root: &Root, path: &HostPath) -> Result<Option<Item>, DiskError> {
    let read = || {
        let physical = root.tree().resolve(path)?;
        let facts = fs::metadata(root.outside(&physical))?;
        let form = Form::File(root.read_whole(&physical)?.into());
        io::Result::Ok(Item::new(
            form,
            facts.mode() & 0o7777,
            (facts.uid(), facts.gid()),
        ))
    };
    match read() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        item => item.map(Some).map_err(DiskError::of("read", path)),
    }
}

/// Each file is replaced whole, and is on the disk when this returns.
pub fn write(root: &Root, files: &Files) -> Result<(), DiskError> {
    let mut physical = Vec::new();
    for (path, item) in files {
        let place = root
            .tree()
            .resolve(path)
            .map_err(DiskError::of("read", path))?;
        if item.is_some() {
            let folder = place.parent();
            fs::create_dir_all(folder.as_str())
                .map_err(DiskError::of("make the folder", &folder))?;
        } else if !Path::new(place.as_str()).exists() {
            continue;
        }
        physical.push((place, item.as_ref()));
    }
    let targets = physical.iter().map(|(path, item)| (path, *item));
    mcfgd_host::reconverge(root, &Vec::from_iter(targets))
}
