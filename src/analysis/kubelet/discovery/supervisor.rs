//! The command line that k3s, RKE2 or k0s gives its kubelet, worked out from that program's own options.
//!
//! Only the flags that bear on the kubelet's files and settings are reproduced.

use mcfgd_core::{
    base::{HostPath, Tree},
    unit::CommandLine,
    yaml::{self, Repeats},
};
use serde_json::Value;

use super::{
    command_line::Command,
    distribution::{Distribution, Supervisor},
};
use crate::kubelet::schema::flags;

/// A value of one of the supervisor's options, and the file that gave it.
struct Given {
    value: String,
    file: HostPath,
}

/// Each flag, and the name that its file or folder gets in the snippet folder.
const COPIES: [(&str, &str); 2] = [
    ("config=", "10-cli-config.conf"),
    ("config-dir=", "20-cli-config-dir"),
];

/// A file or folder that k3s or RKE2 copies into its snippet folder at each start.
#[derive(Clone)]
pub struct Copied {
    pub source: HostPath,
    pub copy: HostPath,
    /// The file that gives the option.
    pub named_in: HostPath,
}

/// A supervisor as one node runs it.
pub struct Supervised<'a> {
    supervisor: &'a Supervisor,
    line: &'a CommandLine,
    /// The files of options, in the order in which they are read.
    files: Vec<(HostPath, Value)>,
    /// The paths at or below which a change could alter the options.
    pub inputs: Vec<HostPath>,
}

impl<'a> Supervised<'a> {
    pub fn new(supervisor: &'a Supervisor, line: &'a CommandLine) -> Self {
        Self {
            supervisor,
            line,
            files: Vec::new(),
            inputs: Vec::new(),
        }
    }

    /// The error says which file of options cannot be read.
    pub(crate) fn read_files(&mut self, tree: &dyn Tree) -> Result<(), String> {
        let Some(usual) = self.supervisor.options_file else {
            return Ok(());
        };
        let named = self.arguments(&["--config", "-c"]).pop();
        let main = HostPath::clean(named.as_ref().map_or(usual, |given| &given.value));
        let folder = HostPath::clean(&format!("{main}.d"));
        self.inputs = vec![main.clone(), folder.clone()];
        let names = tree
            .list(&folder)
            .map_err(|error| format!("cannot list {folder}: {error}"))?;
        let names = names
            .into_iter()
            .flatten()
            .filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        for file in [main]
            .into_iter()
            .chain(names.map(|name| folder.join(&name)))
        {
            let Some(content) = tree
                .read(&file)
                .map_err(|error| format!("cannot read {file}: {error}"))?
            else {
                continue;
            };
            // The parser's message is left out, since the file holds the cluster's token.
            let documents = yaml::parse_all(file.as_str(), &content, Repeats::Anywhere)
                .map_err(|_| format!("{file} is not valid YAML"))?;
            self.files
                .extend(documents.first().map(|options| (file, options.to_json())));
        }
        Ok(())
    }

    /// The values of an option on the supervisor's command line, under any of its `spellings`.
    fn arguments(&self, spellings: &[&str]) -> Vec<Given> {
        let mut words = self.line.argv.iter().zip(&self.line.sources);
        let mut values = Vec::new();
        while let Some((word, file)) = words.next() {
            let value = match word.split_once('=') {
                Some((name, value)) if spellings.contains(&name) => Some(value),
                None if spellings.contains(&word.as_str()) => {
                    words.next().map(|(next, _)| next.as_str())
                }
                _ => None,
            };
            values.extend(value.map(|value| Given {
                value: value.to_owned(),
                file: file.clone(),
            }));
        }
        values
    }

    /// The files' values, and then the command line's. A later file replaces an earlier one, unless its key ends in `+`.
    fn option(&self, name: &str) -> Vec<Given> {
        let mut values = Vec::new();
        for (file, options) in &self.files {
            if !options[name].is_null() {
                values.clear();
            }
            for value in [&options[name], &options[format!("{name}+")]] {
                let items = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                let texts = items.iter().filter_map(Value::as_str);
                values.extend(texts.map(|text| Given {
                    value: text.to_owned(),
                    file: file.clone(),
                }));
            }
        }
        values.extend(self.arguments(&[&format!("--{name}")]));
        values
    }

    /// What `config` and `config-dir` among the kubelet's flags name. The last of each counts.
    pub(crate) fn copies(&self, distribution: &Distribution) -> Vec<Copied> {
        let Some(folder) = distribution.snippet_folder() else {
            return Vec::new();
        };
        let folder = relocate(folder, self.supervisor, &self.data_dir());
        let given = self.option("kubelet-arg");
        let copy = |(flag, name): (&str, &str)| {
            let (source, file) = given.iter().rev().find_map(|Given { value, file }| {
                Some((value.trim_start_matches('-').strip_prefix(flag)?, file))
            })?;
            (!source.starts_with(folder.as_str())).then(|| Copied {
                source: HostPath::clean(source),
                copy: folder.join(name),
                named_in: file.clone(),
            })
        };
        COPIES.into_iter().filter_map(copy).collect()
    }

    pub(crate) fn data_dir(&self) -> HostPath {
        let short = self
            .supervisor
            .options_file
            .and_then(|_| self.arguments(&["-d"]).pop());
        let given = short.or_else(|| self.option("data-dir").pop());
        HostPath::clean(
            given
                .as_ref()
                .map_or(self.supervisor.data_dir, |given| &given.value),
        )
    }

    pub fn command(&self, tree: &dyn Tree, distribution: &Distribution) -> Command {
        let data_dir = self.data_dir();
        let moved = |path: &str| relocate(path, self.supervisor, &data_dir);
        let unit_file = HostPath::clean(&self.line.place.file);
        let mut words = Vec::new();
        let mut add = |flag: &str, value: &str| {
            words.push(Given {
                value: format!("--{flag}={value}"),
                file: unit_file.clone(),
            })
        };
        add("kubeconfig", moved(distribution.kubeconfig).as_str());
        let root_dir = self
            .option("kubelet-root-dir")
            .pop()
            .map(|given| given.value);
        add(
            "root-dir",
            root_dir
                .as_deref()
                .unwrap_or(moved(self.supervisor.root_dir).as_str()),
        );
        if let Some(base_file) = distribution.base_file {
            add("config", base_file);
        }
        if let Some(folder) = distribution.snippet_folder() {
            add("config-dir", moved(folder).as_str());
            add("read-only-port", "0");
        }
        if let Some(name) = self.option("node-name").pop() {
            add("hostname-override", &name.value);
        }
        words.extend(self.extra_flags());

        let binary = match self.supervisor.kubelet_binary {
            Some(binary) => moved(binary),
            None => HostPath::clean(&self.line.program),
        };
        let flags = flags::parse(words.iter().map(|word| (&word.value, &word.file)));
        let argv = [binary.to_string()]
            .into_iter()
            .chain(words.iter().map(|word| word.value.clone()));
        Command::with_flags(tree, argv.collect(), flags, Some(binary), &self.line.place)
    }

    /// The operator's flags for the kubelet.
    fn extra_flags(&self) -> Vec<Given> {
        let mut flags = Vec::new();
        for Given { value, file } in self.option("kubelet-arg") {
            let flag = value.trim_start_matches('-');
            // k3s and RKE2 copy what these two name into their own snippet folder, and do not pass them on.
            if !matches!(flag.split('=').next(), Some("config" | "config-dir")) {
                flags.push(Given {
                    value: format!("--{flag}"),
                    file,
                });
            }
        }
        for Given { value, file } in self.option("kubelet-extra-args") {
            let words = value.split_whitespace();
            flags.extend(words.map(|word| Given {
                value: word.to_owned(),
                file: file.clone(),
            }));
        }
        flags
    }
}

/// A `path` of the table, on a node whose supervisor keeps its data in `data_dir`.
pub fn relocate(path: &str, supervisor: &Supervisor, data_dir: &HostPath) -> HostPath {
    let path = HostPath::clean(path);
    match path.below(supervisor.data_dir) {
        Some(rest) => data_dir.join(rest),
        None => path,
    }
}
