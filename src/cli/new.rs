//! `new`.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use clap::Args;
use mcfgd_analysis::{
    generate::{self, Encoding, LocalFile},
    plan::Assumptions,
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::Action,
    unit,
};
use mcfgd_node::live::{self, LocalNode};

use super::{Error, Exit, Global, print};

#[derive(Args)]
pub struct Arguments {
    /// The name of the MachineConfig and of its policy
    name: String,
    /// A path on the node and the local file, or - for standard input, that goes there: /etc/motd=./motd
    #[arg(required = true, value_name = "PATH=FILE", value_parser = placement)]
    files: Vec<(HostPath, PathBuf)>,
    /// The files' mode in octal. By default 0644, or 0755, 0600 or 0700 if the local file is executable or private
    #[arg(long, value_parser = mode)]
    mode: Option<u32>,
    /// When the files change, restart this unit
    #[arg(long, value_name = "UNIT", value_parser = unit_name)]
    restart: Vec<String>,
    /// When the files change, reload this unit
    #[arg(long, value_name = "UNIT", value_parser = unit_name)]
    reload: Vec<String>,
    /// When the files change, have systemd read its units again
    #[arg(long)]
    daemon_reload: bool,
    /// Before the files change, drain the node
    #[arg(long)]
    drain: bool,
    /// When the files change, drain and reboot the node
    #[arg(long, conflicts_with_all = ["restart", "reload", "daemon_reload", "drain"])]
    reboot: bool,
    #[command(flatten)]
    format: ContentFormat,
}

#[derive(Args)]
pub struct ContentFormat {
    /// Write each text file as plain text in contents.inline, not as a data: URL
    #[arg(long)]
    inline: bool,
}

impl ContentFormat {
    pub fn encoding(&self) -> Encoding {
        if self.inline {
            Encoding::Inline
        } else {
            Encoding::DataUrl
        }
    }
}

fn placement(text: &str) -> Result<(HostPath, PathBuf), String> {
    let (path, file) = text
        .split_once('=')
        .ok_or("write the node's path, `=` and the local file")?;
    Ok((
        HostPath::new(path).map_err(|cause| format!("the node's path comes first, and {cause}"))?,
        file.into(),
    ))
}

fn mode(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= 0o777)
        .ok_or("write it in octal, up to 0777")
}

/// As systemctl does, takes a bare name for a service's.
fn unit_name(text: &str) -> Result<String, String> {
    let name = if text.contains('.') {
        text.to_owned()
    } else {
        format!("{text}.service")
    };
    unit::check_name(&name).map(|()| name)
}

impl Arguments {
    fn actions(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        if self.drain {
            actions.push(Action::Drain);
        }
        if self.daemon_reload {
            actions.push(Action::DaemonReload);
        }
        if self.reboot {
            actions.push(Action::Reboot);
        }
        actions.extend(self.reload.iter().cloned().map(Action::Reload));
        actions.extend(self.restart.iter().cloned().map(Action::Restart));
        actions
    }
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let node = global.node()?;
    let mut files = Vec::new();
    let mut found = node.settings_errors.clone();
    for (at, (path, file)) in arguments.files.iter().enumerate() {
        let is_stdin = |file: &PathBuf| file.as_os_str() == "-";
        let metadata = if is_stdin(file) {
            None
        } else {
            file.metadata().ok()
        };
        if metadata.as_ref().is_some_and(|metadata| metadata.is_dir()) {
            found.push(
                Diagnostic::error(format!("{} is a folder", file.display()))
                    .help("name each file in it"),
            );
        } else if is_stdin(file)
            && arguments.files[..at]
                .iter()
                .any(|(_, earlier)| is_stdin(earlier))
        {
            found.push(
                Diagnostic::error("standard input is named twice").help("save it to a file first"),
            );
        } else if let Some((_, content)) =
            mcfgd_host::read_arguments(std::slice::from_ref(file), &mut found).pop()
        {
            let local = metadata
                .filter(|metadata| metadata.is_file())
                .map(|metadata| metadata.permissions().mode());
            let mode = arguments
                .mode
                .unwrap_or_else(|| generate::usual_mode(local));
            files.push(LocalFile {
                path: path.clone(),
                mode,
                content,
            });
        }
    }
    let assumptions = Assumptions {
        rules: node.settings.kubelet.clone(),
        ..Assumptions::default()
    };
    let role = role(&node, &mut found)?;
    let request = generate::Request {
        name: &arguments.name,
        role: &role,
        files,
        actions: arguments.actions(),
        encoding: arguments.format.encoding(),
    };
    let yaml = generate::wrap(request, &assumptions, &mut found);
    print::manifests(&yaml, &found, global)
}

/// The role that generated objects are labelled with.
pub fn role(node: &LocalNode, found: &mut Diagnostics) -> Result<String, Error> {
    let overview = live::overview(node);
    if node.role.is_none()
        && node.settings.role.is_none()
        && let Some(fault) = overview.unread
    {
        let warning = Diagnostic::warning(format!(
            "the role `{}` is a guess: {}",
            overview.role, fault.message
        ));
        found.push(warning.help("give --role, or run as root"));
    }
    Ok(overview.role)
}
