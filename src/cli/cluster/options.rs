//! The options that several `cluster` commands share.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use mcfgd_api::Client;
use mcfgd_cluster::commands::{
    commit::{self, Commit},
    failed, validate,
};
use mcfgd_core::base::{Diagnostic, Diagnostics};

use crate::repository::{self, Search};

/// For a page of large objects from a busy server.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Connection {
    /// The default is kubectl's: $KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client, Diagnostic> {
        let client = match &self.kubeconfig {
            Some(path) => Client::connect(path).await,
            None => Client::connect_as_user().await,
        };
        let client = client
            .map_err(|error| failed(error).help("name an administrator's with --kubeconfig"))?;
        Ok(client.with_timeout(TIMEOUT))
    }
}

#[derive(Args)]
pub struct Files {
    /// Manifests: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    search: Search,
    /// These are all the objects that the cluster should have, so the others are to be deleted
    #[arg(long, requires = "files")]
    prune: bool,
}

impl Files {
    /// `None` without `-f`.
    pub fn read(&self, found: &mut Diagnostics) -> Option<Commit> {
        if self.files.is_empty() {
            return None;
        }
        let objects = repository::read(&self.files, self.search, found);
        if !self.prune {
            repository::require_objects(&objects, &self.files, found);
        }
        let inputs = commit::index(objects, found);
        validate::check_for_api(&inputs, found);
        Some(Commit {
            inputs,
            prune: self.prune,
        })
    }
}
