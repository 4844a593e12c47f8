//! What the checker needs to know about one kind of file.

use mcfgd_core::base::Diagnostics;

use crate::checks::file::File;

pub struct Format {
    pub applies: fn(&File) -> bool,
    pub check: fn(&File, &mut Diagnostics),
    /// Whether each line stands alone, so that appended text can be checked without the rest of the file.
    pub is_made_of_lines: bool,
    pub reads_utf_16: bool,
}

impl Format {
    pub const fn document(applies: fn(&File) -> bool, check: fn(&File, &mut Diagnostics)) -> Self {
        Self {
            applies,
            check,
            is_made_of_lines: false,
            reads_utf_16: false,
        }
    }

    /// A document for Go's YAML reader, which also takes UTF-16.
    pub const fn yaml(applies: fn(&File) -> bool, check: fn(&File, &mut Diagnostics)) -> Self {
        Self {
            reads_utf_16: true,
            ..Self::document(applies, check)
        }
    }

    pub const fn lines(applies: fn(&File) -> bool, check: fn(&File, &mut Diagnostics)) -> Self {
        Self {
            is_made_of_lines: true,
            ..Self::document(applies, check)
        }
    }
}
