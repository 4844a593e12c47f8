//! Runs the checks that apply to a file.

use std::cell::OnceCell;

use jiff::Timestamp;
use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath, Severity, Tree, is_world_readable};

use super::{
    file::{Extent, File, Surroundings},
    kinds::{self, FORMATS, Format, PATH_CHECKS},
};
use crate::kubelet::Kubelet;

/// No real file of these kinds is larger, and parsing takes many times a file's size in memory.
const LARGEST_CHECKED: usize = 4 << 20;

pub struct Checker<'a>(Surroundings<'a>);

/// A file that the manifests give contents for.
pub struct Candidate<'a> {
    pub declared: &'a HostPath,
    pub physical: &'a HostPath,
    pub bytes: &'a [u8],
    pub mode: u32,
    pub extent: Extent,
    /// What the node had at this path before mcfgd, if that is known.
    pub original: Option<&'a [u8]>,
}

impl<'a> Checker<'a> {
    /// For files that are not on a running node. `tree` and `kubelet` are as they will be after the change.
    pub fn new(tree: &'a dyn Tree, kubelet: &'a Kubelet, now: Timestamp) -> Self {
        Self(Surroundings {
            tree,
            kubelet,
            is_live: false,
            now,
            containerd_imports: kinds::containerd_imports(tree),
            sysctls: OnceCell::new(),
        })
    }

    /// Also checks that what the files refer to exists.
    pub fn on_running_node(mut self) -> Self {
        self.0.is_live = true;
        self
    }

    pub fn check(&self, candidate: &Candidate) -> Vec<Diagnostic> {
        let mut findings = self.findings(candidate, candidate.bytes);
        if let (Extent::Appended, Some(original)) = (candidate.extent, candidate.original)
            && findings.iter().any(Diagnostic::is_error)
        {
            // The manifests are not to blame for a fault in the node's own part of the file.
            let in_original = self.findings(candidate, original);
            for finding in &mut findings {
                if in_original.contains(finding) {
                    finding.severity = Severity::Warning;
                }
            }
        }
        if let (Extent::Patched, Some(original)) = (candidate.extent, candidate.original) {
            // A patch moves lines, so the original's findings are known by their words.
            for old in self.findings(candidate, original) {
                if let Some(at) = findings.iter().position(|new| new.message == old.message) {
                    findings.remove(at);
                }
            }
        }
        if is_world_readable(candidate.mode) {
            findings
        } else {
            findings
                .into_iter()
                .map(Diagnostic::without_lines)
                .collect()
        }
    }

    fn findings(&self, candidate: &Candidate, bytes: &[u8]) -> Vec<Diagnostic> {
        let file_at = |path| File {
            path,
            bytes,
            mode: candidate.mode,
            extent: candidate.extent,
            original: candidate.original,
            node: &self.0,
            decoded: OnceCell::new(),
        };
        let format_of = |file: &File| FORMATS.iter().find(|format| (format.applies)(file));
        // A program may know the file by either spelling of its path.
        let mut file = file_at(candidate.declared);
        let mut format = format_of(&file);
        if format.is_none() && candidate.physical != candidate.declared {
            let physical = file_at(candidate.physical);
            format = format_of(&physical);
            if format.is_some() {
                file = physical;
            }
        }
        let mut found = Diagnostics::default();
        for check in PATH_CHECKS {
            check(&file, &mut found);
        }
        if let Some(format) = format {
            check_format(format, &file, &mut found);
        }
        found.into_iter().collect()
    }
}

fn check_format(format: &Format, file: &File, found: &mut Diagnostics) {
    let encoding = encoding_rs::Encoding::for_bom(file.bytes).map(|(encoding, _)| encoding);
    if file.bytes.len() > LARGEST_CHECKED {
        let limit = LARGEST_CHECKED >> 20;
        let warning = Diagnostic::warning(format!(
            "the file is not checked: it is larger than {limit} MiB"
        ));
        found.push(
            warning
                .at(&file.whole())
                .help("make sure that this is the right file"),
        );
    } else if encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8)
        && !format.reads_utf_16
    {
        let fault = Diagnostic::error("the file is UTF-16, which its program cannot read");
        found.push(
            fault
                .at(&file.whole())
                .help("save it as UTF-8 without a byte order mark"),
        );
    } else if file.extent != Extent::Fragment || format.is_made_of_lines {
        (format.check)(file, found);
    }
}
