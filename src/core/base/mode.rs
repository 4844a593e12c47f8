//! Permission bits.

/// Whether every user may read a file with this mode. The contents of any other file count as a secret.
pub fn is_world_readable(mode: u32) -> bool {
    mode & 0o004 != 0
}
