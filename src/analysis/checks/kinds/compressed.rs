//! A file that is still compressed, most likely because its entry lacks `compression`.

use mcfgd_core::base::{Diagnostic, Diagnostics};

use crate::checks::file::File;

const GZIP_START: [u8; 3] = [0x1f, 0x8b, 0x08];
const SUFFIXES: [&str; 6] = ["gz", "gzip", "tgz", "taz", "svgz", "z"];

pub fn check(file: &File, found: &mut Diagnostics) {
    let is_suffix = |part: &str| {
        SUFFIXES
            .iter()
            .any(|known| part.eq_ignore_ascii_case(known))
    };
    if file.bytes.starts_with(&GZIP_START) && !file.path.name().split('.').skip(1).any(is_suffix) {
        let warning =
            Diagnostic::warning("the file would be written as gzip data, still compressed");
        let remedy = "put `compression: gzip` beside `source`; if it is there, the data was compressed twice";
        found.push(warning.at(&file.whole()).help(remedy));
    }
}
