//! Has the linker put the functions that the daemon seldom calls together, at one end of the release binary.
//!
//! The kernel maps a binary in pieces of 64 KiB or more. While used and unused functions are mixed, nearly all of
//! it is resident in the daemon. A name in the list that no longer exists does no harm.

use std::{env, error::Error, fs, path::Path};

const COLD: &str = "benches/cold/functions.txt";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={COLD}");
    if env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let mut script = "SECTIONS { .text.cold : {\n".to_owned();
    for name in fs::read_to_string(COLD)?.lines() {
        script += &format!("*(.text.{name}*)\n");
    }
    script += "} } INSERT BEFORE .text;\n";
    let path = Path::new(&env::var("OUT_DIR")?).join("cold.ld");
    fs::write(&path, script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}
