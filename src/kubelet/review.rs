//! Judges a change on a node.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::Value;

use super::{
    Kubelet, Rules, SNIPPET_FOLDER, Version,
    changes::{self, SettingChange},
    checks::Machine,
    command_line,
    config::{Base, Config, Layers, Source},
    fault::{Harm, excused},
    flags,
    judge::{Judge, Managed},
    schema::Key,
    validate,
    version::{ASSUMED, Release},
    wrapper,
};
use crate::base::{Diagnostic, Diagnostics, HostPath, Place, Tree};

/// What is known of the machine besides its files. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub version: Option<Version>,
    /// The file that the unit runs as the kubelet is a script.
    pub is_script: bool,
    pub cpus: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub pids: Option<u64>,
    /// Of the file system that holds the kubelet's root directory.
    pub storage_bytes: Option<u64>,
    pub pod_cidrs: Vec<String>,
    /// A running node, whose files are all there, rather than a tree under `--root`.
    pub live: bool,
}

/// A node's files, and the kubelet that [`inspect`](super::inspect()) finds in them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub tree: &'a dyn Tree,
    pub kubelet: &'a Kubelet,
}

pub struct Views<'a> {
    /// The node without any of mcfgd's files.
    pub stock: View<'a>,
    pub before: View<'a>,
    pub after: View<'a>,
}

#[derive(Debug, Default)]
pub struct Review {
    pub changes: Vec<SettingChange>,
    /// The managers' state files that must go, after a drain, before the kubelet can start again.
    pub resets: Vec<HostPath>,
}

/// The kubelet in one view.
struct State<'a> {
    tree: &'a dyn Tree,
    kubelet: &'a Kubelet,
    layers: &'a Layers,
    config: Cow<'a, Config>,
}

/// `managed` has every file and link that mcfgd will own after the change, by physical path.
pub fn review(
    views: &Views,
    managed: &Managed,
    rules: &Rules,
    facts: &Facts,
    found: &mut Diagnostics,
) -> Review {
    let release = facts.version.map_or(ASSUMED, |version| version.release);
    let judge = Judge {
        tree: views.after.tree,
        managed,
        rules,
    };
    let all = [views.stock, views.before, views.after];
    let [stock, before, after] = all.map(|view| State::new(view, None, release));
    let guesses = wrapper::guess(managed, all, facts, release);
    let layers = after.layers;

    let unread = own_snippets(
        &judge,
        after.kubelet,
        guesses[2].as_ref(),
        facts,
        release,
        found,
    );
    found.extend(command_line::warnings(
        &judge,
        stock.kubelet,
        after.kubelet,
        &unread,
        release,
    ));
    let script = after
        .kubelet
        .binary()
        .filter(|_| wrapper::is_script(views.after, managed, facts));
    found.extend(script.map(|binary| judge.blame(binary, command_line::script(binary))));
    found.extend(judge.hidden(layers, &after.config));
    if after.kubelet.exec_start().is_some() {
        let likely = [0, 1, 2].map(|at| {
            guesses[at]
                .as_ref()
                .map(|guess| State::new(all[at], Some(guess), release))
        });
        let sure = [&stock, &before, &after];
        guard(
            &judge,
            [0, 1, 2].map(|at| likely[at].as_ref().unwrap_or(sure[at])),
            found,
        );
    }

    let Ok(command) = &after.kubelet.command else {
        found.extend(validate::without_base(&judge, layers, &after.config));
        return Review::default();
    };
    let changes = match before.kubelet.command {
        Ok(_) => changes::changes(&before.config, &after.config),
        Err(_) => Vec::new(),
    };
    let is_concerned = || managed.keys().any(|path| after.kubelet.depends_on(path));
    weigh(
        &judge,
        [&stock, &before, &after],
        facts,
        !changes.is_empty() || is_concerned(),
        found,
    );
    let resets = match layers.base {
        Base::Unknown => Vec::new(),
        _ => changes::resets(
            after.tree,
            &command.root_dir(),
            [&stock.config, &before.config, &after.config],
        ),
    };
    Review { changes, resets }
}

/// Checks each managed snippet, read or not. Returns the paths of those that the kubelet is not known to read.
fn own_snippets(
    judge: &Judge,
    kubelet: &Kubelet,
    guess: Option<&Layers>,
    facts: &Facts,
    release: Release,
    found: &mut Diagnostics,
) -> Vec<HostPath> {
    let usual = HostPath::clean(SNIPPET_FOLDER);
    let parsed = match &kubelet.command {
        Ok(command) => command
            .config_dir
            .as_ref()
            .filter(|_| !command.config_dir_is_link),
        Err(_) => Some(&usual),
    };
    let folders = BTreeSet::from_iter(kubelet.config_dir().into_iter().chain([&usual]));
    let others = Vec::from_iter(
        folders
            .iter()
            .copied()
            .filter(|folder| Some(*folder) != parsed)
            .cloned(),
    );
    let others = Layers::of_snippets(judge.tree, &others);
    let mut all = Vec::from_iter(kubelet.layers.snippets());
    let read = if kubelet.command.is_ok() {
        all.len()
    } else {
        0
    };
    let mut seen = BTreeSet::from_iter(all.iter().map(|snippet| &snippet.physical));
    let more = others
        .snippets()
        .iter()
        .chain(guess.into_iter().flat_map(Layers::snippets));
    all.extend(more.filter(|snippet| seen.insert(&snippet.physical)));

    let mut unread = Vec::new();
    for (at, snippet) in all
        .iter()
        .enumerate()
        .filter(|(_, snippet)| judge.owner(&snippet.path).is_some())
    {
        found.extend(match facts.version {
            Some(_) => judge.snippet(snippet, release),
            None => validate::unless_newer(|release| judge.snippet(snippet, release)),
        });
        unread.extend((at >= read).then(|| snippet.path.clone()));
    }
    folders
        .iter()
        .for_each(|folder| found.extend(judge.strays(folder, &seen)));
    unread
}

/// Refuses a change of a protected key's effective value, whichever way it comes.
fn guard(judge: &Judge, [stock, before, after]: [&State; 3], found: &mut Diagnostics) {
    for key in judge.rules.protected() {
        let new = after.protected_value(&key);
        let layers = after.layers;
        let source = layers.source(&key);
        let is_refused = matches!(source, Source::Snippet(_)) && judge.owner_of(source).is_some();
        let is_new = |state: &State| match state.protected_value(&key) {
            // Where nothing is known of the old value, only a flag or a file of mcfgd's is sure to be a change.
            None if state.kubelet.command.is_err() => judge.owner_of(source).is_some(),
            old => old != new,
        };
        if is_refused || !is_new(stock) {
            continue;
        }
        let route = match source {
            Source::Flag(flag) => format!("the flag --{} sets it", flag.flag.name),
            Source::Snippet(file) | Source::Base(file) => format!("{} sets it", file.path),
            Source::Default => {
                "the kubelet is no longer given the flag or file that sets it".to_owned()
            }
        };
        let diagnostic = if is_new(before) {
            Diagnostic::error(format!(
                "`{key}` is managed by the platform, and this would change it: {route}"
            ))
        } else {
            Diagnostic::warning(format!(
                "`{key}` is managed by the platform, and mcfgd's files now change it: {route}"
            ))
        };
        let diagnostic = judge.locate(layers, &[key], diagnostic.help("keep the node's own value"));
        found.push(command_line::blame_if_unowned(
            judge,
            after.kubelet,
            diagnostic,
        ));
    }
}

/// Reports the faults of the configuration after the change: as errors, unless the node had them already.
fn weigh(
    judge: &Judge,
    [stock, before, after]: [&State; 3],
    facts: &Facts,
    is_concerned: bool,
    found: &mut Diagnostics,
) {
    let faults = after.faults(judge, facts);
    if faults.is_empty() {
        return;
    }
    let unowned = Managed::new();
    let [in_stock, in_before] = [stock, before].map(|state| {
        let judge = Judge {
            tree: state.tree,
            managed: &unowned,
            rules: judge.rules,
        };
        Vec::from_iter(
            state
                .faults(&judge, facts)
                .into_iter()
                .map(|fault| fault.message),
        )
    });
    for fault in faults {
        let is_ours = fault.object.is_some() && !in_stock.contains(&fault.message);
        if is_ours || !in_before.contains(&fault.message) {
            found.push(command_line::blame_if_unowned(judge, after.kubelet, fault));
        } else if fault.is_error() && is_concerned {
            found.push(excused(fault, "with or without this change"));
        }
    }
}

impl<'a> State<'a> {
    /// With a `guess`, that stands for the kubelet's own layers.
    fn new(View { tree, kubelet }: View<'a>, guess: Option<&'a Layers>, release: Release) -> Self {
        let layers = guess.unwrap_or(&kubelet.layers);
        let is_merged = guess.is_none() && kubelet.config.release == release;
        let config = if is_merged {
            Cow::Borrowed(&kubelet.config)
        } else {
            Cow::Owned(layers.merge(release))
        };
        Self {
            tree,
            kubelet,
            layers,
            config,
        }
    }

    /// `None` where it would come from a base file that is not there.
    fn protected_value(&self, key: &Key) -> Option<Value> {
        let layers = self.layers;
        let is_known = !matches!(
            (&layers.base, layers.source(key)),
            (Base::Unknown, Source::Default)
        );
        let value = key
            .get(&self.config.values)
            .filter(|value| **value != "" && **value != Value::Array(Vec::new()));
        is_known.then(|| match value {
            Some(Value::String(path)) if key.top() == "staticPodPath" => {
                HostPath::clean(path).as_str().into()
            }
            value => value.cloned().unwrap_or_default(),
        })
    }

    /// All but what is wrong with a managed snippet on its own.
    fn faults(&self, judge: &Judge, facts: &Facts) -> Vec<Diagnostic> {
        let Ok(command) = &self.kubelet.command else {
            return Vec::new();
        };
        let layers = self.layers;
        let mut faults = Vec::new();
        for flag in &command.flags {
            let fault = flags::check(flag, self.config.release).map(|fault| fault.diagnostic());
            faults.extend(
                fault.map(|fault| {
                    judge.blame(&flag.file, fault.at(&Place::whole(flag.file.as_str())))
                }),
            );
        }
        let others = layers
            .snippets()
            .iter()
            .filter(|snippet| judge.owner(&snippet.path).is_none());
        faults.extend(
            layers
                .base_file()
                .into_iter()
                .chain(others)
                .flat_map(|file| file.fatal.clone()),
        );
        if let (Base::Unknown, Some(path)) = (&layers.base, &command.base) {
            let fault = Diagnostic::error(format!(
                "the kubelet would not start: its --config, {path}, is not there"
            ));
            faults.push(
                fault
                    .at(&command.place)
                    .help("on a node that has not joined yet, kubeadm writes it"),
            );
            faults.extend(validate::without_base(judge, layers, &self.config));
            return faults;
        }
        let machine = Machine {
            tree: self.tree,
            facts,
            command,
        };
        let merged = judge.merged(layers, &self.config, Some(&machine));
        let shown = merged.iter().filter(|fault| fault.harm != Harm::Ignored);
        faults.extend(shown.map(|fault| judge.locate(layers, &fault.keys, fault.diagnostic())));
        faults
    }
}
