//! The files that containerd reads when it starts.

use std::collections::VecDeque;

use mcfgd_core::{
    base::{HostPath, Tree},
    unit::{self, CommandLine},
};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::checks::containerd;

/// The last value of a flag. containerd takes one dash or two.
pub fn flag(line: &CommandLine, names: &[&str]) -> Option<String> {
    let mut words = line.argv.iter().skip(1);
    let mut value = None;
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')) else {
            continue;
        };
        match flag.split_once('=') {
            Some((name, given)) if names.contains(&name) => value = Some(given),
            None if names.contains(&flag) => value = words.next().map(String::as_str),
            _ => {}
        }
    }
    value.filter(|value| !value.is_empty()).map(str::to_owned)
}

pub struct ConfigFile {
    pub path: HostPath,
    /// With its keys in lower case, since containerd ignores their case. Empty if the file is not there.
    pub settings: Value,
}

/// The configuration and then its imports. A later file overrides an earlier one.
pub struct ConfigFiles(pub Vec<ConfigFile>);

impl ConfigFiles {
    /// `None` if the unit runs something else than containerd, or a file cannot be read.
    pub fn of_command(tree: &dyn Tree, line: &CommandLine) -> Option<Self> {
        Self::read(tree, main_file(line)?, None)
    }

    /// `usual_import` counts if `main` has no `imports`.
    pub fn read(
        tree: &dyn Tree,
        main: HostPath,
        mut usual_import: Option<HostPath>,
    ) -> Option<Self> {
        let mut pending = VecDeque::from([main]);
        let mut files = Vec::<ConfigFile>::new();
        while let Some(path) = pending.pop_front() {
            if files.len() > containerd::MOST_IMPORTS || files.iter().any(|seen| seen.path == path)
            {
                continue;
            }
            let usual = Vec::from_iter(usual_import.take());
            for pattern in containerd::import_patterns(tree, &path).unwrap_or(usual) {
                pending.extend(unit::expand_glob(tree, &pattern).ok()?);
            }
            let bytes = tree.read(&path).ok()?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let settings = to_json(&DeValue::Table(DeTable::parse(&text).ok()?.into_inner()));
            files.push(ConfigFile { path, settings });
        }
        Some(Self(files))
    }

    pub fn paths(&self) -> impl Iterator<Item = &HostPath> {
        self.0.iter().map(|file| &file.path)
    }

    /// A setting outside the plugins' sections.
    pub fn text(&self, key: &[&str]) -> Option<String> {
        self.0.iter().rev().find_map(|file| {
            let value = key.iter().fold(&file.settings, |value, name| &value[name]);
            value
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        })
    }
}

/// `None` if `line` runs something else than containerd.
pub fn main_file(line: &CommandLine) -> Option<HostPath> {
    let named = flag(line, &["config", "c"]);
    let main = HostPath::clean(named.as_deref().unwrap_or(containerd::CONFIG));
    (HostPath::clean(&line.program).name() == "containerd").then_some(main)
}

/// Lists, times and fractions are left out, since nothing here asks for one.
fn to_json(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .into(),
        DeValue::Table(table) => table
            .iter()
            .map(|(key, value)| (key.get_ref().to_lowercase(), to_json(value.get_ref())))
            .collect(),
        _ => Value::Null,
    }
}
