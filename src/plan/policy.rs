//! Which policy a path takes.

use serde::{Deserialize, Serialize};

use super::Claim;
use crate::{
    base::HostPath,
    model::{Action, Origin, Policies, Policy},
};

/// A policy as it applies to one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub actions: Vec<Action>,
    /// The path or unit that the policy names; `None` for a default.
    pub target: Option<String>,
    pub origin: Origin,
}

impl Asked {
    fn new(policy: &Policy, target: Option<&str>) -> Self {
        Self {
            actions: policy.actions.clone(),
            target: target.map(str::to_owned),
            origin: policy.origin.clone(),
        }
    }

    pub fn describe(&self) -> String {
        match &self.target {
            Some(target) => format!("policy for {target} in {}", self.origin.object),
            None => format!("default policy in {}", self.origin.object),
        }
    }
}

/// The policy of the drop-in's unit, else that of the longest matching path, else the default.
pub fn policy_for(policies: &Policies, physical: &HostPath, claim: &Claim) -> Option<Asked> {
    if let Some((unit, policy)) = claim
        .unit
        .as_ref()
        .and_then(|unit| policies.units.get_key_value(unit))
    {
        return Some(Asked::new(policy, Some(unit)));
    }
    // Either spelling of the path may be named; the match that leaves the least of it over is the longest.
    let nearest = |path: &HostPath| {
        let mut candidates = [path.as_str()]
            .into_iter()
            .chain(path.ancestors())
            .chain(["/"])
            .enumerate();
        candidates.find_map(|(distance, candidate)| {
            Some((distance, policies.files.get_key_value(candidate)?))
        })
    };
    match [&claim.declared, physical]
        .into_iter()
        .filter_map(nearest)
        .min_by_key(|(distance, _)| *distance)
    {
        Some((_, (path, policy))) => Some(Asked::new(policy, Some(path.as_str()))),
        None if claim.unit.is_some() => policies
            .default_units
            .as_ref()
            .map(|policy| Asked::new(policy, None)),
        None => policies
            .default_files
            .as_ref()
            .map(|policy| Asked::new(policy, None)),
    }
}

/// What to keep for the path's removal: a named policy outlasts its object, and beats any default.
pub fn to_record(current: Option<&Asked>, recorded: Option<&Asked>) -> Option<Asked> {
    let named = |asked: &&Asked| asked.target.is_some();
    current
        .filter(named)
        .or(recorded.filter(named))
        .or(current)
        .or(recorded)
        .cloned()
}

/// A policy that goes with the path still counts, unless one that fits as closely remains.
pub fn for_removal(current: Option<Asked>, recorded: Option<&Asked>) -> Option<Asked> {
    let closeness = |asked: &Asked| match &asked.target {
        None => 0,
        Some(path) if path.starts_with('/') => path.len(),
        Some(_unit) => usize::MAX,
    };
    recorded
        .cloned()
        .into_iter()
        .chain(current)
        .max_by_key(closeness)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_then_the_longest_path_then_the_default() {
        let policy = |name: &str| Policy {
            actions: vec![Action::None],
            origin: name.to_owned().into(),
        };
        let policies = Policies {
            files: ["/etc", "/etc/a", "/etc/a/b.conf", "/var/opt/x"]
                .map(|p| (HostPath::clean(p), policy(p)))
                .into(),
            units: [("a.service".to_owned(), policy("unit"))].into(),
            default_files: Some(policy("default")),
            ..Policies::default()
        };
        for (declared, physical, unit, expected) in [
            ("/etc/a/b.conf", None, None, Some("/etc/a/b.conf")),
            ("/etc/a/c/d", None, None, Some("/etc/a")),
            ("/etc/ab", None, None, Some("/etc")),
            ("/etc/a/b.conf", None, Some("a.service"), Some("unit")),
            (
                "/etc/a/b.conf",
                None,
                Some("b.service"),
                Some("/etc/a/b.conf"),
            ),
            ("/opt/x/y", Some("/var/opt/x/y"), None, Some("/var/opt/x")),
            ("/srv/a", None, None, Some("default")),
            ("/srv/a", None, Some("b.service"), None),
        ] {
            let physical = HostPath::clean(physical.unwrap_or(declared));
            let (declared, unit) = (HostPath::clean(declared), unit.map(str::to_owned));
            let claim = Claim {
                declared,
                object: String::new(),
                unit,
                patched: false,
            };
            let found = policy_for(&policies, &physical, &claim).map(|asked| asked.origin.object);
            assert_eq!(found.as_deref(), expected, "{claim:?}");
        }
    }

    #[test]
    fn a_removal_takes_the_closer_of_the_recorded_and_the_remaining_policy() {
        let asked = |target: &str| {
            let origin = target.to_owned().into();
            Asked {
                actions: vec![Action::None],
                target: Some(target.to_owned()).filter(|_| target != "default"),
                origin,
            }
        };
        for (remaining, recorded, expected) in [
            ("/etc", "/etc/a", "/etc/a"),
            ("/etc/a", "/etc", "/etc/a"),
            ("/etc/a/b", "a.service", "a.service"),
            ("default", "/", "/"),
        ] {
            assert_eq!(
                for_removal(Some(asked(remaining)), Some(&asked(recorded))),
                Some(asked(expected))
            );
        }
    }
}
