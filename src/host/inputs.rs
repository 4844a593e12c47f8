//! Reads manifests: the node's folder, and the files that a command line names.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use mcfgd_analysis::settings::Settings;
use mcfgd_core::base::{Content, Diagnostic, Diagnostics, HostPath, Kind, Tree};

/// The name under which standard input is shown.
pub const STDIN: &str = "<stdin>";

/// Bounds on what is read before the parser's own limits apply.
const MOST_BYTES: usize = 128 << 20;
const MOST_FILES: usize = 20_000;

/// The manifest folder.
#[derive(Default)]
pub struct Folder {
    pub exists: bool,
    /// By file name.
    pub files: BTreeMap<String, Content>,
}

/// Skips dot files, and so editors' swap and lock files; their backups have another suffix.
pub(super) fn is_manifest(name: &str) -> bool {
    !name.starts_with(['.', '#'])
        && [".yaml", ".yml", ".json"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
}

/// A warning for what is not a manifest by its name, but may have been meant to be read.
fn passed_over(name: &str, path: impl std::fmt::Display, is_folder: bool) -> Option<Diagnostic> {
    let remedy = match is_folder {
        true if !name.starts_with('.') => {
            "folders inside a folder of manifests are not searched; move its files up"
        }
        _ if is_manifest(name.to_lowercase().trim_end_matches(".txt")) => {
            "end its name in .yaml, .yml or .json"
        }
        _ => return None,
    };
    Some(Diagnostic::warning(format!("{path} is not read")).help(remedy))
}

fn unreadable(name: impl std::fmt::Display, cause: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {name}: {cause}"))
        .help("check the path and its permissions")
}

/// Counts what has been read, so that a flood of manifests is refused in bounded memory.
#[derive(Default)]
struct Budget {
    files: usize,
    bytes: usize,
}

impl Budget {
    fn spend(&mut self, content: &Content) -> Result<(), Diagnostic> {
        self.files += 1;
        self.bytes += content.len();
        if self.files <= MOST_FILES && self.bytes <= MOST_BYTES {
            return Ok(());
        }
        let limit = format!(
            "the manifests exceed {MOST_FILES} files or {} MiB in all",
            MOST_BYTES >> 20
        );
        Err(Diagnostic::error(limit).help("ship large files in the OS image"))
    }
}

/// Whatever cannot be read is an error, never an absence.
pub fn read_folder(tree: &dyn Tree, path: &HostPath, found: &mut Diagnostics) -> Folder {
    let listed = tree
        .resolve(path)
        .and_then(|physical| match tree.kind(&physical)? {
            None => Ok(None),
            Some(Kind::Folder) => Ok(Some((tree.names(&physical)?, physical))),
            Some(_) => Err(io::Error::other("it is not a folder")),
        });
    let (names, physical) = match listed {
        Ok(Some(listed)) => listed,
        Ok(None) => return Folder::default(),
        Err(cause) => {
            found.push(unreadable(path, &cause));
            return Folder::default();
        }
    };
    let (mut files, mut budget) = (BTreeMap::new(), Budget::default());
    for name in names.into_iter().filter(|name| !name.starts_with('.')) {
        let file = physical.join(&name);
        if !is_manifest(&name) {
            let is_folder = tree
                .target_kind(&file)
                .is_ok_and(|kind| kind == Some(Kind::Folder));
            found.extend(passed_over(&name, path.join(&name), is_folder));
            continue;
        }
        match tree
            .read(&file)
            .and_then(|read| read.ok_or_else(|| io::Error::other("it is a link to nothing")))
        {
            Err(cause) => found.push(unreadable(path.join(&name), &cause)),
            Ok(content) => {
                if let Err(exceeded) = budget.spend(&content) {
                    found.push(exceeded);
                    break;
                }
                files.insert(name, content);
            }
        }
    }
    Folder {
        exists: true,
        files,
    }
}

/// The contents of files, of folders' manifests, and of standard input for `-`, each with its name.
pub fn read_arguments(arguments: &[PathBuf], found: &mut Diagnostics) -> Vec<(String, Content)> {
    let (mut read, mut budget) = (Vec::new(), Budget::default());
    for argument in arguments {
        let files = expand(argument, found).unwrap_or_else(|cause| {
            found.push(unreadable(argument.display(), &cause));
            Vec::new()
        });
        for file in files {
            let (name, content) = match file.to_str() {
                Some("-") => (STDIN.to_owned(), slurp(io::stdin())),
                _ => (
                    file.display().to_string(),
                    fs::File::open(&file).and_then(slurp),
                ),
            };
            match content {
                Err(cause) => found.push(unreadable(name, &cause)),
                Ok(content) => {
                    if let Err(exceeded) = budget.spend(&content) {
                        found.push(exceeded);
                        return Vec::new();
                    }
                    read.push((name, content));
                }
            }
        }
    }
    read
}

/// The settings in a file that a command line names, if it names one and that can be read.
pub fn read_settings(file: Option<PathBuf>, found: &mut Diagnostics) -> Option<Settings> {
    let (name, content) = read_arguments(file.as_slice(), found).pop()?;
    Some(Settings::parse(&name, &content, found))
}

fn expand(argument: &Path, found: &mut Diagnostics) -> io::Result<Vec<PathBuf>> {
    if argument == Path::new("-") || !argument.is_dir() {
        return Ok(vec![argument.to_owned()]);
    }
    let mut files = fs::read_dir(argument)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.sort();
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if !is_manifest(&name) {
            found.extend(passed_over(&name, file.display(), file.is_dir()));
        }
        is_manifest(&name)
    });
    if files.is_empty() {
        Err(io::Error::other("it has no *.yaml, *.yml or *.json file"))
    } else {
        Ok(files)
    }
}

fn slurp(reader: impl Read) -> io::Result<Content> {
    let mut bytes = Vec::new();
    reader.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
