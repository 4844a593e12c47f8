//! The version of Ignition's specification that a config follows.

use crate::{base::Diagnostics, yaml::Field};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 2.2.0.
    Two,
    /// 3.0.0 and later, with the minor number.
    Three(u8),
}

impl Version {
    pub const NEWEST: Self = Self::Three(6);

    pub fn read(field: &Field, found: &mut Diagnostics) -> Option<Self> {
        match field.node.as_str().map(str::as_bytes) {
            Some(b"2.2.0") => Some(Self::Two),
            Some([b'3', b'.', minor @ b'0'..=b'6', b'.', b'0']) => Some(Self::Three(minor - b'0')),
            _ => {
                let fault = field.error("is not a supported version of Ignition");
                found.push(
                    fault.help("write 2.2.0 or one of 3.0.0 to 3.6.0, with all three numbers"),
                );
                None
            }
        }
    }

    /// Whether Ignition applies the setuid, setgid and sticky bits of a mode.
    pub fn has_special_bits(self) -> bool {
        matches!(self, Self::Three(6..))
    }
}
