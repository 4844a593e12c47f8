//! `generate-docs`: man pages and shell completions, for the packages.

use std::{fs, io, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit};
use crate::{base::Diagnostic, reconcile::Fault};

pub fn run(folder: &Path) -> Result<Exit, Fault> {
    write(folder).map_err(|cause| {
        Diagnostic::error(format!("cannot write to {}: {cause}", folder.display()))
    })?;
    Ok(Exit::Done)
}

fn write(folder: &Path) -> io::Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    fs::create_dir_all(&man)?;
    fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "mcfgd", &completions)?;
    }
    Ok(())
}
