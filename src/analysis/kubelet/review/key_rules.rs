//! Which keys a snippet may not name, and which it may although mcfgd does not know them.

use mcfgd_core::base::text::{brief, closest};

use crate::kubelet::{
    schema::{fields::CONFIGURATION, go, key::Key, types::Type},
    startup::problem::Problem,
};

/// No setting frees these.
const PLATFORM_KEYS: [&str; 4] = [
    "cgroupDriver",
    "clusterDomain",
    "staticPodPath",
    "clusterDNS",
];

/// From mcfgd's settings. Keys are dotted, as in `authentication.anonymous` or `featureGates.SomeGate`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub protected_keys: Vec<String>,
    pub extra_keys: Vec<String>,
}

/// Refuses a dotted key that the kubelet does not have. As an entry of `protectedKubeletKeys` it would protect nothing.
pub fn check_protected_key(key: &str) -> Result<(), String> {
    let mut kind = CONFIGURATION;
    for part in Key::parse(key).parts() {
        kind = match (kind, kind.field(part)) {
            (Type::Map(_, item), _) => *item,
            (_, Some(field)) => field.kind,
            (_, None) => {
                let near = closest(part, kind.fields().iter().map(|field| field.name));
                let hint = near
                    .map(|near| format!("; did you mean `{near}`?"))
                    .unwrap_or_default();
                return Err(format!("the kubelet has no setting `{}`{hint}", brief(key)));
            }
        };
    }
    Ok(())
}

/// Refuses an entry of `extraKubeletKeys` that is a platform-managed key in any spelling.
pub fn check_extra_key(key: &str) -> Result<(), String> {
    match Rules::default().protects(&Key::parse(key)) {
        Some(protected) => Err(format!(
            "`{protected}` is managed by the platform, and no setting frees it"
        )),
        None => Ok(()),
    }
}

impl Rules {
    pub(crate) fn protected(&self) -> impl Iterator<Item = Key> {
        PLATFORM_KEYS
            .into_iter()
            .chain(self.protected_keys.iter().map(String::as_str))
            .map(Key::parse)
    }

    /// The protected key that a value at `key` would change, as the kubelet matches names.
    pub(crate) fn protects(&self, key: &Key) -> Option<Key> {
        let alike = |(one, other): (&String, &String)| go::folded(one) == go::folded(other);
        self.protected()
            .find(|protected| protected.parts().iter().zip(key.parts()).all(alike))
    }

    /// Whether `extraKubeletKeys` allows the name that `problem` is about. A wrong value is never allowed.
    pub(crate) fn allows(&self, problem: &Problem) -> bool {
        problem.is_in_name
            && self
                .extra_keys
                .iter()
                .any(|extra| problem.keys.contains(&Key::parse(extra)))
    }
}
