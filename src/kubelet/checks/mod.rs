//! Rules that the merged configuration must keep, most of them across several keys.

mod general;
mod managers;
mod node;

pub use node::Machine;

use super::{
    config::Config,
    fault::{Fault, Harm},
    schema::Key,
};

/// `machine` is `None` where there is no node to ask.
pub fn check(config: &Config, machine: Option<&Machine>) -> Vec<Fault> {
    let mut findings = Findings {
        config,
        faults: Vec::new(),
    };
    general::check(&mut findings);
    managers::check(&mut findings, machine);
    if let Some(machine) = machine {
        node::check(&mut findings, machine);
    }
    findings.faults
}

struct Findings<'a> {
    config: &'a Config,
    faults: Vec<Fault>,
}

impl Findings<'_> {
    /// The first of `keys` that a snippet sets gets the blame.
    fn add(
        &mut self,
        harm: Harm,
        keys: &[&str],
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.faults.push(Fault::new(
            harm,
            keys.iter().map(|key| Key::parse(key)).collect(),
            cause,
            remedy,
        ));
    }

    fn stops(&mut self, keys: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Harm::Stops, keys, cause, remedy);
    }

    fn doubt(&mut self, keys: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Harm::Doubtful, keys, cause, remedy);
    }

    /// `key` has a value that is allowed only with `gate` on.
    fn needs_gate(&mut self, key: &str, gate: &str) {
        let switch = format!("featureGates.{gate}");
        let remedy = format!("set `{switch}: true`");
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
            None => self.doubt(
                &[key],
                format!(
                    "`{key}` stops the kubelet unless the feature gate {gate} is on in this release"
                ),
                "look it up in the release's list of feature gates",
            ),
        }
    }
}
