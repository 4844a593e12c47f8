//! A program's configuration with all that it includes, ready to be copied to another folder.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Content, HostPath, Kind, Tree},
    unit,
};

use super::{
    includes::{Include, IncludeKind},
    program::Program,
};

/// More files than this are not followed, which bounds a loop of wildcards.
const MOST_FILES: usize = 1000;

pub struct Staging {
    pub main: HostPath,
    /// By the path under which the program opens it.
    files: BTreeMap<HostPath, StagedFile>,
    /// The folders that are included whole, and that exist.
    pub folders: BTreeSet<HostPath>,
}

struct StagedFile {
    bytes: Content,
    /// In the order of the text.
    includes: Vec<Include>,
}

impl Staging {
    /// `None` if the node has no main file for the program.
    pub fn of(program: &Program, tree: &dyn Tree) -> Option<Self> {
        let mut mains = program
            .configurations
            .iter()
            .map(|path| HostPath::clean(path));
        let main = mains.find(|path| matches!(tree.target_kind(path), Ok(Some(Kind::File))))?;
        let mut staging = Self {
            main: main.clone(),
            files: BTreeMap::new(),
            folders: BTreeSet::new(),
        };
        let mut pending = vec![(main, IncludeKind::Files)];
        while let Some((path, kind)) = pending.pop() {
            if staging.files.contains_key(&path) || staging.files.len() >= MOST_FILES {
                continue;
            }
            // A file that cannot be read is left out, and the checker says whether that matters.
            let Some(bytes) = read(tree, &path) else {
                continue;
            };
            let mut includes = Vec::new();
            if kind != IncludeKind::Data {
                includes = (program.includes)(&path, &same_length_text(&bytes));
            }
            for include in &includes {
                let mut pattern = include.path.clone();
                if include.kind == IncludeKind::Folder && matches!(tree.list(&pattern), Ok(Some(_)))
                {
                    staging.folders.insert(pattern.clone());
                    pattern = pattern.join("*");
                }
                let matches = unit::expand_glob(tree, &pattern).unwrap_or_default();
                pending.extend(matches.into_iter().map(|path| (path, include.kind)));
            }
            staging.files.insert(path, StagedFile { bytes, includes });
        }
        Some(staging)
    }

    /// Each file's path, and its contents as they are.
    pub fn files(&self) -> impl Iterator<Item = (&HostPath, &[u8])> {
        self.files.iter().map(|(path, file)| (path, &*file.bytes))
    }

    /// Each file's path, and its contents with `prefix` before the path of every include.
    pub fn files_below<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a HostPath, Vec<u8>)> {
        self.files.iter().map(move |(path, file)| {
            let mut bytes = Vec::new();
            let mut copied = 0;
            for include in &file.includes {
                bytes.extend(&file.bytes[copied..include.range.start]);
                bytes.extend(format!("{prefix}{}", include.path).bytes());
                copied = include.range.end;
            }
            bytes.extend(&file.bytes[copied..]);
            (path, bytes)
        })
    }
}

/// A link to /dev/null is an empty file.
fn read(tree: &dyn Tree, path: &HostPath) -> Option<Content> {
    if tree.resolve(path).ok()?.as_str() == "/dev/null" {
        return Some(Content::default());
    }
    tree.read(path).ok()?
}

/// Text in which every byte keeps its offset. A byte that is not UTF-8 becomes a question mark.
fn same_length_text(bytes: &[u8]) -> String {
    let part =
        |chunk: std::str::Utf8Chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len());
    bytes.utf8_chunks().map(part).collect()
}
