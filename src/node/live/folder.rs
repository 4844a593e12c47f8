//! The manifest folder as a source, and the edits that `apply -f` and `delete` make to it.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_analysis::{
    plan::{Disk, unreadable},
    settings::MANIFESTS,
};
use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics, Digest, HostPath, Tree, text},
    manifest::{self, Object, ObjectKind},
    stored::{Edits, Form, Item, Ledger, Step},
};
use mcfgd_host::{Root, Snapshot, facts};

use mcfgd_engine::Edit;

/// Marks the files that mcfgd may edit.
const HEADER: &str = "# Written by `mcfgd apply -f`, and removed by `mcfgd delete`.\n";
const LONGEST_STEM: usize = 200;

struct File {
    has_header: bool,
    /// Besides the header.
    has_comment: bool,
    objects: Vec<Object>,
    found: Diagnostics,
}

/// The objects in the folder once `edits` and `edit` are made, and the fault if some look lost by accident.
/// `edits` gains what `edit` comes to.
pub fn objects(
    tree: &dyn Tree,
    ledger: &Ledger,
    edits: &mut Edits,
    edit: Option<&Edit>,
    found: &mut Diagnostics,
) -> (Vec<Object>, Option<Diagnostic>) {
    let mcfgd_host::Folder {
        exists,
        files: mut contents,
    } = mcfgd_host::read_folder(tree, &HostPath::clean(MANIFESTS), found);
    for (name, content) in edits.iter() {
        match content {
            Some(content) => contents.insert(name.clone(), content.clone()),
            None => contents.remove(name),
        };
    }
    let parse = |(name, content): (String, Content)| (name.clone(), File::parse(&name, content));
    let mut files: BTreeMap<_, _> = contents.into_iter().map(parse).collect();
    let was_empty = files.values().flat_map(|file| &file.objects).all(is_secret);

    let mut objects = match edit {
        Some(Edit::Apply(manifests)) => add(manifests, &mut files, edits, found),
        Some(Edit::Delete(names)) => {
            names
                .iter()
                .for_each(|name| delete(name, &mut files, ledger, edits, found));
            Vec::new()
        }
        None => Vec::new(),
    };
    let blank = files
        .iter()
        .find(|(_, file)| file.is_blank())
        .map(|(name, _)| name.clone());
    for file in files.into_values() {
        objects.extend(file.objects);
        found.extend(file.found);
    }

    let configs = objects
        .iter()
        .filter(|object| object.kind == ObjectKind::MachineConfig);
    let wanted: BTreeSet<_> = configs.map(|object| object.name.as_str()).collect();
    let is_deleted =
        |name: &str| edits.get(&file_name(ObjectKind::MachineConfig, name)) == Some(&None);
    let owners: BTreeSet<_> = ledger
        .owned
        .values()
        .map(|owned| owned.claim.object.as_str())
        .collect();
    let lost: Vec<_> = owners
        .into_iter()
        .filter(|name| !wanted.contains(name) && !is_deleted(name))
        .collect();
    let accident = match blank {
        _ if lost.is_empty() || found.has_errors() => return (objects, None),
        _ if !exists => format!("{MANIFESTS} is missing"),
        _ if was_empty => format!("{MANIFESTS} has no manifests"),
        Some(name) => format!("{MANIFESTS}/{name} is empty"),
        None => return (objects, None),
    };
    let fault = Diagnostic::error(format!(
        "{accident}, but the node has files of {}",
        text::list(&lost)
    ));
    let remedy = "put the manifests back; to remove the files on purpose, use `mcfgd delete NAME...` or `mcfgd reset`";
    (objects, Some(fault.help(remedy)))
}

fn is_secret(object: &Object) -> bool {
    object.kind == ObjectKind::Secret
}

/// The edits that remove the Secrets which `apply -f` has stored. Those in other files get a warning.
pub fn without_secrets(tree: &dyn Tree, found: &mut Diagnostics) -> Edits {
    // No fault in the manifests may stand in the way of a reset.
    let ignored = &mut Diagnostics::default();
    let mut edits = Edits::default();
    for (name, content) in mcfgd_host::read_folder(tree, &HostPath::clean(MANIFESTS), ignored).files
    {
        let file = File::parse(&name, content);
        if !file.objects.iter().any(is_secret) {
            continue;
        }
        if file.is_ours() {
            edits.insert(name, None);
        } else {
            let warning =
                format!("{MANIFESTS}/{name} has a Secret, and stays since mcfgd did not write it");
            found.push(Diagnostic::warning(warning).help("remove it yourself"));
        }
    }
    edits
}

fn file_name(kind: ObjectKind, name: &str) -> String {
    let stem = format!("{name}.{}", kind.to_string().to_lowercase());
    match stem
        .get(..LONGEST_STEM)
        .filter(|_| stem.len() > LONGEST_STEM)
    {
        Some(start) => format!("{start}-{}.yaml", Digest::of(stem.as_bytes()).short(16)),
        None => format!("{stem}.yaml"),
    }
}

impl File {
    fn parse(name: &str, content: Content) -> Self {
        let after_header = content.strip_prefix(HEADER.as_bytes());
        let has_header = after_header.is_some();
        let has_comment = after_header.unwrap_or(&content).contains(&b'#');
        let mut found = Diagnostics::default();
        Self {
            has_header,
            has_comment,
            objects: manifest::parse(&format!("{MANIFESTS}/{name}"), content, &mut found),
            found,
        }
    }

    /// As a failed generator leaves it. A comment shows that it is meant to have no objects.
    fn is_blank(&self) -> bool {
        self.objects.is_empty() && !self.has_comment
    }

    fn is_ours(&self) -> bool {
        self.has_header && self.objects.len() <= 1
    }
}

/// A file that has the object, or its file's name, and is not for mcfgd to edit.
fn foreign_home<'a>(
    files: &'a BTreeMap<String, File>,
    kind: ObjectKind,
    name: &str,
) -> Option<(&'a String, &'a File)> {
    let own = file_name(kind, name);
    let has_it = |file: &File| {
        file.objects
            .iter()
            .any(|object| object.kind == kind && object.name == name)
    };
    files
        .iter()
        .find(|(file_name, file)| match **file_name == own {
            true => !file.is_ours() || !(has_it(file) || file.objects.is_empty()),
            false => has_it(file),
        })
}

fn not_ours(kind: ObjectKind, name: &str, file: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{kind} {name} belongs to {MANIFESTS}/{file}, which mcfgd did not write"
    ))
    .help("change or remove it in that file, or where that file comes from")
    .object(name)
}

fn add(
    manifests: &[(String, Content)],
    files: &mut BTreeMap<String, File>,
    edits: &mut Edits,
    found: &mut Diagnostics,
) -> Vec<Object> {
    let mut added = Vec::new();
    for object in manifest::parse_all(manifests, found) {
        match (
            foreign_home(files, object.kind, &object.name),
            object.to_yaml(),
        ) {
            (_, Err(fault)) => found.push(fault),
            (Some((_, file)), Ok(yaml))
                if file
                    .objects
                    .iter()
                    .any(|same| same.to_yaml().as_ref() == Ok(&yaml)) => {}
            (Some((name, _)), _) => {
                found.push(not_ours(object.kind, &object.name, name).at(&object.place))
            }
            (None, Ok(yaml)) => {
                let name = file_name(object.kind, &object.name);
                files.remove(&name);
                edits.insert(name, Some((HEADER.to_owned() + &yaml).into_bytes().into()));
                added.push(object);
            }
        }
    }
    added
}

fn delete(
    given: &str,
    files: &mut BTreeMap<String, File>,
    ledger: &Ledger,
    edits: &mut Edits,
    found: &mut Diagnostics,
) {
    let (kind_given, name) = given
        .split_once('/')
        .map_or((None, given), |(kind, name)| (Some(kind), name));
    let kinds = ObjectKind::ALL.into_iter().chain([ObjectKind::Secret]);
    let mut known = false;
    for kind in kinds
        .filter(|kind| kind_given.is_none_or(|given| given.eq_ignore_ascii_case(&kind.to_string())))
    {
        let own = file_name(kind, name);
        // One whose file has gone already is deleted by saying so.
        let applied = kind == ObjectKind::MachineConfig
            && ledger.rendering.objects.iter().any(|object| object == name);
        if let Some((file, _)) = foreign_home(files, kind, name) {
            found.push(not_ours(kind, name, file));
        } else if files.remove(&own).is_some() || applied || edits.contains_key(&own) {
            edits.insert(own, None);
        } else {
            continue;
        }
        known = true;
    }
    if !known {
        let names = files
            .values()
            .flat_map(|file| &file.objects)
            .map(|object| object.name.as_str());
        let remedy = text::closest(name, names)
            .map_or("`mcfgd status` lists the objects".to_owned(), |near| {
                format!("did you mean {near}?")
            });
        found.push(
            Diagnostic::error(format!("there is no object named {given} in {MANIFESTS}"))
                .help(remedy),
        );
    }
}

/// The steps that make `edits`, with the folders that `planned` does not make already.
pub fn steps(root: &Root, edits: &Edits, planned: &[Step]) -> Result<Vec<Step>, Diagnostic> {
    if edits.is_empty() {
        return Ok(Vec::new());
    }
    let (snapshot, named, owner) = (
        Snapshot::new(root),
        HostPath::clean(MANIFESTS),
        facts::owner().ids(),
    );
    let disk: &dyn Disk = &snapshot;
    let folder = root.tree().resolve(&named).map_err(unreadable(&named))?;
    let mut wanted = Vec::new();
    for (name, content) in edits {
        // Manifests may hold secrets.
        wanted.push((
            folder.join(name),
            content
                .clone()
                .map(|content| Item::new(Form::File(content), 0o600, owner)),
        ));
    }
    for path in folder
        .ancestors()
        .map(HostPath::clean)
        .chain([folder.clone()])
    {
        let is_needed =
            edits.values().any(Option::is_some) && planned.iter().all(|step| step.path != path);
        if is_needed && disk.kind(&path).map_err(unreadable(&path))?.is_none() {
            wanted.push((path, Some(Item::new(Form::Folder, 0o755, owner))));
        }
    }
    let mut steps = Vec::new();
    for (path, after) in wanted {
        let before = disk.item(&path).map_err(unreadable(&path))?;
        if before.as_ref().map(|item| &item.form) != after.as_ref().map(|item| &item.form) {
            disk.check_writable(&path)?;
            steps.push(Step {
                is_secret: before.iter().chain(&after).any(holds_a_secret),
                path,
                before,
                after,
            });
        }
    }
    Ok(steps)
}

fn holds_a_secret(manifest: &Item) -> bool {
    let Form::File(content) = &manifest.form else {
        return false;
    };
    let objects = manifest::parse("", content, &mut Diagnostics::default());
    objects.iter().any(is_secret)
}
