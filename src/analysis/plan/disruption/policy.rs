//! Which policy a path takes.

use mcfgd_core::{
    base::HostPath,
    model::{Action, Policies},
    stored::{Asked, Claim},
};

/// SSH keys take the `sshkey` policy. Any other path takes the policy of its unit if it is a drop-in, or else that
/// of the longest matching path, or else the default.
pub fn policy_for(policies: &Policies, physical: &HostPath, claim: &Claim) -> Option<Asked> {
    if claim.ssh_user.is_some() {
        return Some(ssh_key_policy(policies));
    }
    if let Some((unit, policy)) = claim
        .unit
        .as_ref()
        .and_then(|unit| policies.units.get_key_value(unit))
    {
        return Some(Asked::new(policy, Some(unit)));
    }
    // A policy may name the path as declared or as links resolve it. The nearest match of either counts.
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

/// sshd reads the keys at each login, so they need no action unless a policy names one.
fn ssh_key_policy(policies: &Policies) -> Asked {
    match &policies.sshkey {
        Some(policy) => Asked::new(policy, Some("sshkey")),
        None => Asked {
            actions: vec![Action::None],
            target: None,
            origin: "mcfgd".to_owned().into(),
        },
    }
}

/// The policy to record for the path's later removal. One that names a path or a unit is kept after its object
/// is deleted, and is preferred to a default.
pub fn to_record(current: Option<&Asked>, recorded: Option<&Asked>) -> Option<Asked> {
    let named = |asked: &&Asked| asked.target.is_some();
    current
        .filter(named)
        .or(recorded.filter(named))
        .or(current)
        .or(recorded)
        .cloned()
}

/// The policy for removing a path: the recorded one, unless a current one matches at least as closely.
pub fn for_removal(current: Option<Asked>, recorded: Option<&Asked>) -> Option<Asked> {
    let recorded = recorded.cloned().into_iter();
    recorded.chain(current).max_by_key(Match::of)
}

/// How closely a policy matches a path, from the loosest to the closest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Default,
    Path { length: usize },
    Unit,
}

impl Match {
    fn of(policy: &Asked) -> Self {
        match &policy.target {
            None => Self::Default,
            Some(path) if path.starts_with('/') => Self::Path { length: path.len() },
            Some(_) => Self::Unit,
        }
    }
}

#[cfg(test)]
mod tests {
    use mcfgd_core::model::Policy;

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
                ssh_user: None,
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
                target: (target != "default").then(|| target.to_owned()),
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
