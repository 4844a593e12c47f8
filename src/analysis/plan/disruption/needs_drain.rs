//! Changes of the kubelet's settings that are safe only on a drained node.

use mcfgd_core::{
    base::{Diagnostic, text},
    model::Action,
    stored::Asked,
};

use super::actions::Actions;
use crate::plan::{
    draft::Draft,
    files::change::{Cause, PathChange},
};

impl Draft<'_> {
    /// A change of manager policy needs the node empty and the kubelet restarted.
    pub(crate) fn allow_reset(
        &self,
        keys: &[&str],
        actions: &mut Actions,
    ) -> Result<(), Diagnostic> {
        let drains = |policy: &Asked| policy.actions.iter().any(Action::is_disruptive);
        if self
            .kubelet_changes()
            .any(|change| change.policy.as_ref().is_some_and(drains))
        {
            self.restart_kubelet(actions, "the kubelet is stopped to reset its state");
            return Ok(());
        }
        let keys = text::list(keys);
        let cause = format!(
            "a change of {keys} needs a drain and a reset of the kubelet's state, but no policy allows a drain"
        );
        let remedy = format!(
            "give the path this policy in a MachineConfiguration:{}",
            self.drain_policy()
        );
        let error = Diagnostic::error(cause).help(remedy);
        let wanted = self
            .kubelet_changes()
            .find_map(|change| self.layout.wanted.get(&change.step.path));
        Err(match wanted {
            Some(wanted) => wanted.origin.blame(error),
            None => error,
        })
    }

    /// `errors` name pods for which the change leaves no room. They are returned unless the node is drained first.
    pub(crate) fn allow_loss_of_room(
        &self,
        errors: &[Diagnostic],
        actions: &mut Actions,
    ) -> Vec<Diagnostic> {
        if errors.is_empty() {
            return Vec::new();
        }
        if actions.drains() {
            // Otherwise the pods would come back under the old limits, and be rejected at some later restart.
            self.restart_kubelet(actions, "the lower limits must hold before pods return");
            return Vec::new();
        }
        let remedy = format!(
            "choose a value that leaves room for the pods, or drain the node for it: use `mcfgd kubelet set --drain`, \
             or give the path this policy in a MachineConfiguration, in place of the one that it has:{}",
            self.drain_policy()
        );
        errors
            .iter()
            .map(|error| error.clone().help(&remedy))
            .collect()
    }

    /// The changes that the manifests make to the kubelet's files.
    pub(crate) fn kubelet_changes(&self) -> impl Iterator<Item = &PathChange> {
        self.changes
            .iter()
            .filter(|change| change.concerns_kubelet && change.cause == Cause::Desired)
    }

    fn restart_kubelet(&self, actions: &mut Actions, reason: &str) {
        let unit = self.kubelet.unit();
        actions.imply(Action::Restart(unit.to_owned()), reason);
        if self
            .kubelet_changes()
            .any(|change| change.drop_in.is_some())
        {
            actions.imply(
                Action::DaemonReload,
                &format!("a drop-in of {unit} changed"),
            );
        }
    }

    fn drain_policy(&self) -> String {
        let changes = Vec::from_iter(self.kubelet_changes());
        policy_text(&changes, &drain_and_restart(self.kubelet.unit()))
    }
}

pub fn drain_and_restart(unit: &str) -> Vec<Action> {
    vec![Action::Drain, Action::Restart(unit.to_owned())]
}

/// The part of a MachineConfiguration's `spec` that gives these changes those actions. It starts a new line.
pub fn policy_text(changes: &[&PathChange], actions: &[Action]) -> String {
    let mut policy = "\n  nodeDisruptionPolicy:\n    files:".to_owned();
    for change in changes {
        policy += &format!(
            "\n      - path: {}\n        actions:",
            change.claim.declared
        );
        for action in actions {
            policy += &match action {
                Action::Restart(unit) => {
                    format!(
                        "\n          - type: Restart\n            restart: {{serviceName: {unit}}}"
                    )
                }
                other => format!("\n          - type: {other}"),
            };
        }
    }
    policy
}
