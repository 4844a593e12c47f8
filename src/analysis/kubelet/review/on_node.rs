//! Reviews a change on a node: what it does to the kubelet, and whether it must be refused.

use std::collections::BTreeSet;

use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath};

use super::{
    command_warnings::{self, blame_command},
    ineffective,
    key_rules::Rules,
    node_flags,
    owners::{Managed, Owners},
    protected,
    view::{Comparison, Views},
};
use crate::kubelet::{
    config::{
        changes::{self, SettingChange},
        merge::{Base, Layers},
        merged_view::Merged,
    },
    discovery::{distribution::snippet_folders, facts::Facts, setup::Kubelet, wrapper},
    forecast::{self, Forecast, Workload},
    schema::key::Key,
    startup::{
        any_release,
        problem::{Problem, as_warning},
        run::Checker,
        state_files,
    },
};

#[derive(Debug, Default)]
pub struct Review {
    pub changes: Vec<SettingChange>,
    /// The managers' state files that must go, after a drain, before the kubelet can start again.
    pub resets: Vec<HostPath>,
    /// `None` if the change has no bearing on allocatable or eviction, or if there is no node.
    pub forecast: Option<Forecast>,
    /// Errors that hold only if the node is not drained for the change. The caller knows the policies.
    pub unless_drained: Vec<Diagnostic>,
}

/// `managed` has every file and link that mcfgd will own after the change, by physical path.
pub fn review(
    views: &Views,
    managed: &Managed,
    rules: &Rules,
    facts: &Facts,
    found: &mut Diagnostics,
) -> Review {
    let release = facts.release();
    let owners = Owners {
        tree: views.after.tree,
        managed,
    };
    let checker = Checker { owners, rules };
    let merged = views.map(|view| Merged::new(*view, release));
    let guesses = wrapper::guess(views, managed, facts);
    let Merged {
        kubelet,
        layers,
        config,
        ..
    } = &merged.after;

    let unread = check_managed_snippets(checker, kubelet, guesses.after.as_ref(), facts, found);
    found.extend(command_warnings::warnings(
        owners,
        views.stock.kubelet,
        kubelet,
        &unread,
        release,
    ));
    found.extend(command_warnings::lost_snippets(owners, views));
    found.extend(node_flags::warnings(owners, views, facts));
    if let Some(binary) = kubelet.binary()
        && wrapper::is_script(views.after, managed, facts)
    {
        found.push(owners.blame(binary, command_warnings::script(binary)));
    }
    found.extend(ineffective::hidden_keys(owners, layers, config));
    if kubelet.exec_start().is_some() {
        let likely = Comparison {
            stock: merged.stock.or_guess(guesses.stock.as_ref()),
            before: merged.before.or_guess(guesses.before.as_ref()),
            after: merged.after.or_guess(guesses.after.as_ref()),
        };
        found.extend(protected::check(checker, &likely));
    }

    let Ok(command) = &kubelet.command else {
        found.extend(checker.without_base(layers, config));
        return Review::default();
    };
    let mut review = Review::default();
    if views.before.kubelet.command.is_ok() {
        review.changes = changes::changes(&merged.before.config, config);
    }
    let problems = sort_problems(checker, &merged, facts, &review.changes);
    let would_start = !problems.new.iter().any(Diagnostic::is_error);
    found.extend(problems.new);
    if !review.changes.is_empty() || managed.keys().any(|path| kubelet.depends_on(path)) {
        let errors = problems.old.into_iter().filter(Diagnostic::is_error);
        found.extend(errors.map(|error| as_warning(error, "with or without this change")));
    }
    if !matches!(layers.base, Base::Unknown) {
        let configs = merged.map(|merged| &*merged.config);
        review.resets = state_files::to_reset(views.after.tree, &command.root_dir(), configs);
        if let Some(workload) = &facts.workload
            && would_start
            && needs_workload(views.before.kubelet, kubelet)
        {
            review.add_forecast(owners, &merged, workload, found);
        }
    }
    review
}

/// Whether a change between these two can cost pods, so that its review needs [`Facts::workload`].
pub fn needs_workload(before: &Kubelet, after: &Kubelet) -> bool {
    before.command.is_ok()
        && after.command.is_ok()
        && forecast::matters(&before.config, &after.config)
}

impl Review {
    fn add_forecast(
        &mut self,
        owners: Owners,
        merged: &Comparison<Merged>,
        workload: &Workload,
        found: &mut Diagnostics,
    ) {
        let after = &merged.after;
        let forecast = forecast::forecast(&merged.before.config, &after.config, workload);
        let locate =
            |problem: &Problem| owners.locate(after.layers, &problem.keys, problem.diagnostic());
        found.extend(forecast.problems.iter().map(locate));
        found.extend(forecast.unknown.iter().map(Diagnostic::warning));
        self.unless_drained = forecast.unless_drained.iter().map(locate).collect();
        self.forecast = Some(forecast);
    }
}

/// Checks each managed snippet, read or not. Returns the paths of those that the kubelet is not known to read.
fn check_managed_snippets(
    checker: Checker,
    kubelet: &Kubelet,
    guess: Option<&Layers>,
    facts: &Facts,
    found: &mut Diagnostics,
) -> Vec<HostPath> {
    let owners = checker.owners;
    let mut folders = BTreeSet::from_iter(snippet_folders().map(HostPath::clean));
    folders.extend(kubelet.config_dir().cloned());
    // The folder whose snippets are in the kubelet's layers already.
    let loaded = match &kubelet.command {
        Ok(command) if command.config_dir_is_link => None,
        Ok(command) => command.config_dir.clone(),
        Err(_) => kubelet.distribution.snippet_folder().map(HostPath::clean),
    };
    let other_folders = folders
        .iter()
        .filter(|folder| Some(*folder) != loaded.as_ref());
    let others = Layers::of_snippets(owners.tree, &Vec::from_iter(other_folders.cloned()));

    let mut snippets = Vec::from_iter(kubelet.layers.snippets());
    let read_count = if kubelet.command.is_ok() {
        snippets.len()
    } else {
        0
    };
    let mut seen = BTreeSet::from_iter(snippets.iter().map(|snippet| &snippet.physical));
    let more = others
        .snippets()
        .iter()
        .chain(guess.into_iter().flat_map(Layers::snippets));
    snippets.extend(more.filter(|snippet| seen.insert(&snippet.physical)));

    let mut unread = Vec::new();
    for (at, snippet) in snippets.iter().enumerate() {
        if !owners.is_managed(&snippet.path) {
            continue;
        }
        found.extend(match facts.version {
            Some(version) => checker.snippet(snippet, version.release),
            None => any_release::on_assumed(|release| checker.snippet(snippet, release)),
        });
        if at >= read_count {
            unread.push(snippet.path.clone());
        }
    }
    for folder in &folders {
        found.extend(ineffective::misnamed_files(owners, folder, &seen));
    }
    unread
}

/// The problems of the configuration after a change.
#[derive(Default)]
struct Problems {
    /// Those that the change brings, or that are in mcfgd's own files.
    new: Vec<Diagnostic>,
    /// Those that the node's own files had already.
    old: Vec<Diagnostic>,
}

fn sort_problems(
    checker: Checker,
    merged: &Comparison<Merged>,
    facts: &Facts,
    changes: &[SettingChange],
) -> Problems {
    let changed = Vec::from_iter(changes.iter().map(|change| Key::parse(&change.key)));
    let mut sorted = Problems::default();
    let problems = merged.after.problems(checker, facts, &changed);
    if problems.is_empty() {
        return sorted;
    }
    let messages = |merged: &Merged| {
        let owners = Owners {
            tree: merged.tree,
            managed: &Managed::new(),
        };
        let problems = merged.problems(Checker { owners, ..checker }, facts, &[]);
        Vec::from_iter(problems.into_iter().map(|problem| problem.message))
    };
    let in_stock = messages(&merged.stock);
    let in_before = messages(&merged.before);
    for problem in problems {
        let is_ours = problem.object.is_some() && !in_stock.contains(&problem.message);
        if is_ours || !in_before.contains(&problem.message) {
            sorted
                .new
                .push(blame_command(checker.owners, merged.after.kubelet, problem));
        } else {
            sorted.old.push(problem);
        }
    }
    sorted
}
