//! `generate-docs`: man pages and shell completions, for the packages.

use std::{fs, io, path::Path};

use clap::Command;
use clap_complete::Shell;
use mcfgd_core::base::Diagnostic;

use super::{Error, Exit};

pub fn run(mcfgd: Command, folder: &Path) -> Result<Exit, Error> {
    write(mcfgd, folder).map_err(|cause| {
        Diagnostic::error(format!("cannot write to {}: {cause}", folder.display()))
    })?;
    Ok(Exit::Done)
}

fn write(mcfgd: Command, folder: &Path) -> io::Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    fs::create_dir_all(&man)?;
    fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(mcfgd.clone(), man)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut mcfgd.clone(), "mcfgd", &completions)?;
    }
    Ok(())
}
