//! Collects the problems that the rules find in one configuration.

use crate::kubelet::{
    config::effective::Config,
    schema::key::Key,
    startup::problem::{Consequence, Problem},
};

pub struct Findings<'a> {
    pub config: &'a Config,
    pub problems: Vec<Problem>,
}

impl Findings<'_> {
    /// The first of `keys` that a snippet sets gets the blame.
    pub fn add(
        &mut self,
        consequence: Consequence,
        keys: &[&str],
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.problems.push(Problem::new(
            consequence,
            keys.iter().map(|key| Key::parse(key)).collect(),
            cause,
            remedy,
        ));
    }

    pub fn stops(&mut self, keys: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Consequence::Stops, keys, cause, remedy);
    }

    pub fn warn(&mut self, keys: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Consequence::Uncertain, keys, cause, remedy);
    }

    /// `key` has a value that is allowed only with `gate` on.
    pub fn needs_gate(&mut self, key: &str, gate: &str) {
        let switch = format!("featureGates.{gate}");
        let remedy = format!("set `{switch}: true`, or `{key}: null`");
        match self.config.gate(gate) {
            Some(true) => {}
            Some(false) => {
                let group = ["featureGates.AllBeta"]
                    .into_iter()
                    .filter(|group| self.config.get(group) == false);
                let keys = Vec::from_iter([key, &switch].into_iter().chain(group));
                self.stops(
                    &keys,
                    format!("`{key}` needs the feature gate {gate}"),
                    remedy,
                );
            }
            None => self.warn(
                &[key],
                format!(
                    "`{key}` stops the kubelet unless the feature gate {gate} is on in this release"
                ),
                "look it up in the release's list of feature gates",
            ),
        }
    }
}
