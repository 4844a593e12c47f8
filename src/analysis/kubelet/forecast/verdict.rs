//! The forecast itself: one pure function of two configurations and a node's workload.

use std::{collections::BTreeSet, fmt};

use mcfgd_core::base::text::{count, list};
use serde::Serialize;

use super::{
    admission::{Rejection, rejections, requested},
    allocatable::{allocatable, changed_keys},
    eviction,
    pod::Pod,
    resources::{Amounts, Resource},
    sysctls,
    workload::Workload,
};
use crate::kubelet::{
    config::effective::Config,
    schema::key::Key,
    startup::problem::{Consequence, Problem},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// Each resource whose allocatable amount changes.
    pub allocatable: Vec<AllocatableChange>,
    /// What could not be forecast, and why.
    pub unknown: Vec<String>,
    /// The change could cost pods, and those are not known.
    #[serde(skip)]
    pub(crate) needs_pods: bool,
    /// These hold with or without a drain.
    #[serde(skip)]
    pub(in crate::kubelet) problems: Vec<Problem>,
    /// These go away if the node is drained first.
    #[serde(skip)]
    pub(in crate::kubelet) unless_drained: Vec<Problem>,
}

impl Forecast {
    pub fn leaves_less_room(&self) -> bool {
        self.allocatable.iter().any(AllocatableChange::is_lowered)
    }
}

/// CPU is counted in thousandths, memory and storage in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AllocatableChange {
    pub resource: Resource,
    /// `None` where the kubelet sets no limit.
    pub old: Option<u64>,
    pub new: Option<u64>,
    /// By the pods that are on the node; `None` if those are not known.
    pub requested: Option<u64>,
}

impl AllocatableChange {
    fn is_lowered(&self) -> bool {
        self.new.unwrap_or(u64::MAX) < self.old.unwrap_or(u64::MAX)
    }
}

impl fmt::Display for AllocatableChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |amount: Option<u64>| {
            amount.map_or("unlimited".to_owned(), |amount| self.resource.show(amount))
        };
        write!(
            f,
            "{}: {} → {}",
            self.resource,
            show(self.old),
            show(self.new)
        )?;
        match self.requested {
            Some(requested) => write!(f, "  ({} requested)", self.resource.show(requested)),
            None => f.write_str("  (requests not known)"),
        }
    }
}

/// Whether a change between these two configurations has anything to forecast.
pub fn matters(before: &Config, after: &Config) -> bool {
    let is_changed = |resource| !changed_keys(before, after, resource).is_empty();
    Resource::ALL.into_iter().any(is_changed)
        || before.allocatable_ignores_eviction != after.allocatable_ignores_eviction
        || eviction::differs(before, after)
        || sysctls::are_narrowed(before, after)
}

/// Only what the change itself causes is an error.
pub fn forecast(before: &Config, after: &Config, workload: &Workload) -> Forecast {
    let old = allocatable(before, &workload.capacity);
    let new = allocatable(after, &workload.capacity);
    let pods = workload
        .pods
        .as_ref()
        .map(|pods| Vec::from_iter(pods.iter().filter(|pod| !pod.is_finished)));
    let change = |resource| AllocatableChange {
        resource,
        old: old.get(&resource).copied(),
        new: new.get(&resource).copied(),
        requested: pods.as_ref().ok().map(|pods| requested(pods, resource)),
    };
    let mut forecast = Forecast {
        allocatable: Resource::ALL
            .into_iter()
            .map(change)
            .filter(|change| change.old != change.new)
            .collect(),
        ..Forecast::default()
    };
    let lowered = forecast
        .allocatable
        .iter()
        .filter(|change| change.is_lowered());
    let fit = Fit {
        before,
        after,
        old: &old,
        new: &new,
        lowered: lowered.map(|change| change.resource).collect(),
    };
    match &pods {
        Ok(pods) => fit.check(pods, &mut forecast),
        Err(_) if fit.lowered.is_empty() && !sysctls::are_narrowed(before, after) => {}
        Err(reason) => {
            forecast.needs_pods = true;
            forecast.unknown.push(format!(
                "whether the node's pods still fit is not known: {reason}"
            ));
        }
    }

    let thresholds = eviction::check_thresholds(before, after, &workload.usage);
    forecast.problems.extend(thresholds.problems);
    for key in thresholds.unmeasured {
        forecast.unknown.push(format!(
            "whether the node is past `{key}` is not known: its usage could not be measured"
        ));
    }
    match eviction::check_pods_memory(before, after, workload) {
        Some(problem) if problem.consequence == Consequence::Uncertain => {
            forecast.problems.push(problem)
        }
        problem => forecast.unless_drained.extend(problem),
    }
    forecast
}

/// Whether pods fit into allocatable, before a change and after it.
struct Fit<'a> {
    before: &'a Config,
    after: &'a Config,
    old: &'a Amounts,
    new: &'a Amounts,
    lowered: BTreeSet<Resource>,
}

impl Fit<'_> {
    fn check(&self, pods: &[&Pod], forecast: &mut Forecast) {
        let lasting = Vec::from_iter(pods.iter().copied().filter(|pod| pod.outlasts_drain));
        let in_spite_of_drain = self.problems(&lasting, "DaemonSet or static pod");
        if in_spite_of_drain.is_empty() {
            forecast
                .unless_drained
                .extend(self.problems(pods, "running pod"));
        }
        for mut problem in in_spite_of_drain {
            problem.remedy += "; a drain would not help, since it leaves these pods on the node";
            forecast.problems.push(problem);
        }
        let rejected = rejections(pods, self.new);
        if forecast.problems.is_empty()
            && forecast.unless_drained.is_empty()
            && !rejected.is_empty()
        {
            forecast.problems.push(Problem::new(
                Consequence::Uncertain,
                Vec::new(),
                format!(
                    "the node is overcommitted already, so at its next start the kubelet may reject {}",
                    list(rejected.iter().map(|rejection| &rejection.pod.name))
                ),
                "move some pods to other nodes",
            ));
        }
    }

    fn lost_sysctls(&self, pods: &[&Pod], noun: &str) -> Option<Problem> {
        let admitted = pods
            .iter()
            .filter(|pod| !pod.is_being_deleted && sysctls::forbidden(pod, self.before).is_none());
        let lost = Vec::from_iter(admitted.filter_map(|pod| {
            Some(format!(
                "{} ({})",
                pod.name,
                sysctls::forbidden(pod, self.after)?
            ))
        }));
        let cause = format!(
            "`{}` no longer has what the pods set, so the kubelet would reject {}: {}",
            sysctls::KEY,
            count(lost.len(), noun),
            list(&lost)
        );
        let keys = vec![Key::parse(sysctls::KEY)];
        (!lost.is_empty()).then(|| {
            Problem::new(
                Consequence::Unusable,
                keys,
                cause,
                "keep these sysctls allowed",
            )
        })
    }

    /// One problem for each lowered resource that costs a pod which fitted before. `noun` is what to call the pods.
    fn problems(&self, pods: &[&Pod], noun: &str) -> Vec<Problem> {
        let anyway = BTreeSet::from_iter(
            rejections(pods, self.old)
                .into_iter()
                .map(|rejection| &rejection.pod.name),
        );
        let mut caused = rejections(pods, self.new);
        caused.retain(|rejection| !anyway.contains(&rejection.pod.name));
        let mut problems = Vec::from_iter(self.lost_sysctls(pods, noun));
        for &resource in &self.lowered {
            let lacks_it = |rejection: &&Rejection| rejection.lacks.contains(&resource);
            let names = Vec::from_iter(
                caused
                    .iter()
                    .filter(lacks_it)
                    .map(|rejection| &rejection.pod.name),
            );
            if names.is_empty() {
                continue;
            }
            let keys = changed_keys(self.before, self.after, resource);
            let setting = if keys.is_empty() {
                "the change".to_owned()
            } else {
                list(keys.iter().map(|key| format!("`{key}`")))
            };
            let cause = format!(
                "with {setting}, allocatable {resource} falls to {} while {} {} requested, so the kubelet would reject {}: {}",
                resource.show(self.new[&resource]),
                resource.show(requested(pods, resource)),
                if resource == Resource::Pods {
                    "are"
                } else {
                    "is"
                },
                count(names.len(), noun),
                list(names),
            );
            problems.push(Problem::new(
                Consequence::Unusable,
                keys,
                cause,
                "choose a value that leaves room for the pods",
            ));
        }
        problems
    }
}
