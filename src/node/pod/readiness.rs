//! Whether the pod is Ready, in a file of its container that the probe reads.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
};

use mcfgd_core::base::{Diagnostic, text::printable};

/// A container that starts again has a new root, so no verdict outlives its process.
const FILE: &str = "/readiness";
const READY: &str = "ready";

pub struct Readiness {
    file: File,
    said: String,
}

impl Readiness {
    pub fn create() -> io::Result<Self> {
        Ok(Self {
            file: File::create(FILE)?,
            said: String::new(),
        })
    }

    /// The error says why the pod is not Ready. The kubelet puts that in an event.
    pub fn probe() -> Result<(), Diagnostic> {
        match fs::read_to_string(FILE) {
            Ok(text) if text == READY => Ok(()),
            Ok(cause) if !cause.is_empty() => Err(Diagnostic::error(cause)),
            _ => Err(Diagnostic::error("the pod is starting")),
        }
    }

    pub(super) fn set(&mut self, verdict: Result<(), String>) -> Result<(), Diagnostic> {
        let text = verdict.err().unwrap_or_else(|| READY.to_owned());
        if text == self.said {
            return Ok(());
        }
        tracing::info!("{}", printable(&text));
        self.file
            .set_len(0)
            .and_then(|()| self.file.write_all_at(text.as_bytes(), 0))
            .map_err(|cause| Diagnostic::error(format!("cannot write {FILE}: {cause}")))?;
        self.said = text;
        Ok(())
    }
}
