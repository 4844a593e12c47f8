//! The effective configuration, with the source of every value.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    decode::is_zero,
    effective::Config,
    merge::{Base, Layers, Source},
};
use crate::kubelet::{
    Kubelet,
    discovery::{command_line::not_known, facts::Facts, wrapper},
    review::{
        command_warnings,
        key_rules::check_protected_key,
        owners::{Managed, Owners},
        view::View,
    },
    schema::{
        key::Key,
        secrets::{MASK, masked},
    },
    startup::problem::as_warning,
};

/// What the kubelet runs with at its next start. Secrets are masked.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    pub config: Value,
    /// By dotted key, for each value that is not a map.
    pub sources: BTreeMap<String, Provenance>,
    pub command_line: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Provenance {
    Default,
    Base {
        file: HostPath,
    },
    Snippet {
        file: HostPath,
        object: Option<String>,
    },
    Flag {
        flag: String,
        file: HostPath,
        object: Option<String>,
    },
}

impl Provenance {
    fn file(&self) -> Option<&HostPath> {
        match self {
            Self::Default => None,
            Self::Base { file } | Self::Snippet { file, .. } | Self::Flag { file, .. } => {
                Some(file)
            }
        }
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = match self {
            Self::Default => return f.write_str("default"),
            Self::Base { file } => return write!(f, "base file {file}"),
            Self::Snippet { file, object } => write!(f, "snippet {file}").map(|()| object)?,
            Self::Flag { flag, file, object } => {
                write!(f, "flag {flag} in {file}").map(|()| object)?
            }
        };
        match object {
            Some(object) => write!(f, " ({object})"),
            None => Ok(()),
        }
    }
}

impl Shown {
    /// `managed` has mcfgd's files by physical path. `found` gets a warning for each reason why the
    /// real kubelet may differ.
    pub fn new(
        view: View,
        managed: &Managed,
        facts: &Facts,
        found: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        let View { tree, kubelet } = view;
        let layers = &view.kubelet.layers;
        let command = kubelet.command.as_ref().map_err(|reason| {
            not_known(reason).help(
                "a running kubelet tells its configuration at /api/v1/nodes/NAME/proxy/configz",
            )
        })?;
        if let Some(binary) = kubelet.binary()
            && wrapper::is_script(view, managed, facts)
        {
            found.push(command_warnings::script(binary));
        }
        if let (Base::Unknown, Some(path)) = (&layers.base, &command.base) {
            found.push(Diagnostic::warning(format!(
                "the base file {path} is not there, so its settings are missing"
            )));
        }
        let errors = layers.files().flat_map(|file| file.load_errors.clone());
        found.extend(errors.map(|error| as_warning(error, "as things are")));

        let config = layers.merge(facts.release());
        let owners = Owners { tree, managed };
        let shown = config.shown();
        let leaves = Key::default().leaves(&shown).into_iter();
        let sources = leaves
            .map(|(key, _)| {
                (
                    key.parts().join("."),
                    provenance(owners, layers, &config, &key),
                )
            })
            .collect();
        Ok(Self {
            config: shown,
            sources,
            command_line: masked(command.argv.clone()),
        })
    }

    /// Masks all that comes from the files `secrets`. `kubelet` is the one that is shown.
    pub fn hiding(mut self, secrets: &BTreeSet<HostPath>, kubelet: &Kubelet) -> Self {
        for (key, source) in &self.sources {
            if source.file().is_some_and(|file| secrets.contains(file)) {
                json_patch::merge(&mut self.config, &Key::parse(key).wrap(MASK.into()));
            }
        }
        let flags = kubelet.command.iter().flat_map(|command| &command.flags);
        for flag in flags.filter(|flag| secrets.contains(&flag.file)) {
            for word in &mut self.command_line {
                if *word == flag.value {
                    *word = MASK.to_owned();
                } else if let Some(name) = word.strip_suffix(&format!("={}", flag.value)) {
                    *word = format!("{name}={MASK}");
                }
            }
        }
        self
    }

    /// Keeps what lies at or below the dotted `keys`; everything if there are none.
    pub fn only(mut self, keys: &[String]) -> Result<Self, Diagnostic> {
        if keys.is_empty() {
            return Ok(self);
        }
        let mut config = json!({});
        for text in keys {
            check_protected_key(text).map_err(Diagnostic::error)?;
            let key = Key::parse(text);
            if let Some(value) = key.get(&self.config) {
                json_patch::merge(&mut config, &key.wrap(value.clone()));
            }
        }
        self.sources
            .retain(|key, _| Key::parse(key).get(&config).is_some());
        Ok(Self { config, ..self })
    }

    /// Each key with its value and source, in order.
    pub fn rows(&self) -> impl Iterator<Item = (&str, &Value, &Provenance)> {
        self.sources.iter().filter_map(|(key, source)| {
            Some((key.as_str(), Key::parse(key).get(&self.config)?, source))
        })
    }
}

fn provenance(owners: Owners, layers: &Layers, config: &Config, key: &Key) -> Provenance {
    let is_counted =
        *key == Key::parse("systemReserved.cpu") && config.is_set("reservedSystemCPUs");
    let key = if is_counted {
        &Key::parse("reservedSystemCPUs")
    } else {
        key
    };
    let source = layers.source(key);
    let object = owners.of_source(source).map(|origin| origin.object.clone());
    let is_nothing =
        |value: &Value| value.is_null() || key.kind().is_some_and(|kind| is_zero(kind, value));
    // kubeadm writes `0s` for every duration that it leaves to the kubelet.
    let is_defaulted = |said: Option<&Value>| {
        said.is_none_or(is_nothing) && !key.get(&config.values).is_some_and(is_nothing)
    };
    match source {
        Source::Flag(flag) => Provenance::Flag {
            flag: format!("--{}", flag.flag.name),
            file: flag.flag.file.clone(),
            object,
        },
        Source::Snippet(file) if !is_defaulted(file.value_at(key)) => Provenance::Snippet {
            file: file.path.clone(),
            object,
        },
        Source::Base(file) if !is_defaulted(file.value_at(key)) => Provenance::Base {
            file: file.path.clone(),
        },
        _ => Provenance::Default,
    }
}
