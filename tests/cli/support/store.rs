//! A look into the state folder.

use std::{fs, io::Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;

use super::{Host, STATE};

/// Contents that are too long to be kept inside a revision.
pub fn long(text: impl std::fmt::Display) -> String {
    format!("{text}{}", "-".repeat(50))
}

impl Host {
    /// A revision's JSON.
    pub fn revision(&self, number: u64) -> String {
        let path = format!("{STATE}/revisions/{number:06}.json.gz");
        String::from_utf8(self.unzipped(&path).unwrap()).unwrap()
    }

    /// The bytes of each file, unzipped.
    pub fn state_files(&self) -> Vec<Vec<u8>> {
        let paths = self
            .stamps()
            .into_keys()
            .filter(|path| path.starts_with(STATE));
        paths.filter_map(|path| self.unzipped(&path)).collect()
    }

    /// Whether some file has these contents, as they are or in base64.
    pub fn state_holds(&self, contents: &str) -> bool {
        let forms = [contents.to_owned(), BASE64_STANDARD.encode(contents)];
        let has = |bytes: &Vec<u8>| {
            forms
                .iter()
                .any(|form| String::from_utf8_lossy(bytes).contains(form))
        };
        self.state_files().iter().any(has)
    }

    fn unzipped(&self, path: &str) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path(path)).ok()?;
        let mut unzipped = Vec::new();
        let is_gzip = GzDecoder::new(&bytes[..])
            .read_to_end(&mut unzipped)
            .is_ok();
        Some(if is_gzip { unzipped } else { bytes })
    }
}
