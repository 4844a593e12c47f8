//! The kubelet's part of a plan: its snippet folder, and the review of its files as they will be.

use mcfgd_core::base::{Diagnostic, Diagnostics, HostPath};

use super::contents::waive_snippet_errors;
use crate::{
    kubelet::{self, Effect, Facts, Review, SettingChange, View, Views},
    plan::{Cause, Draft, files::disk::unreadable},
};

impl Draft<'_> {
    /// Keeps the folder that `--config-dir` names, since the kubelet stops without it. Returns its physical path.
    pub(crate) fn ensure_config_dir(&mut self) -> Result<Option<HostPath>, Diagnostic> {
        let Some(named) = self.kubelet.config_dir() else {
            return Ok(None);
        };
        let folder = self
            .layout
            .tree()
            .resolve(named)
            .map_err(unreadable(named))?;
        if self.manages_kubelet() || self.context.ledger.folders.contains(&folder) {
            self.layout.ensure_folder(&folder)?;
        }
        Ok(Some(folder))
    }

    /// Whether a managed file gives the kubelet labels, which only [`Facts::node`] can show to have taken effect.
    pub fn gives_node_labels(&self) -> bool {
        let mut files = self.kubelet.label_files();
        files.any(|file| {
            let physical = self.layout.tree().resolve(file);
            physical.is_ok_and(|physical| self.layout.wanted.contains_key(&physical))
        })
    }

    /// If the manifests change one of the kubelet's files, a fault refuses the change. Otherwise the host caused
    /// the fault: it is reported, and the kubelet's files are left as they are.
    pub(crate) fn review_kubelet(&mut self, facts: &Facts, found: &mut Diagnostics) -> Review {
        if !self.manages_kubelet() {
            return Review::default();
        }
        let (mut review, mut findings) = self.kubelet_findings(facts);
        if manager_keys(&review).is_empty() {
            review.resets.clear();
        }
        if self
            .changes
            .iter()
            .any(|change| change.concerns_kubelet && change.cause == Cause::Desired)
        {
            found.extend(findings);
            return review;
        }
        if !review.resets.is_empty() {
            let cause = "restoring the kubelet's files would change a manager policy, and drift never causes a drain";
            findings.push(
                Diagnostic::error(cause)
                    .help("put the policy that the node now runs in the manifests"),
            );
        }
        // Only a change of the manifests can cause a drain.
        findings.extend(review.unless_drained.drain(..));
        found.extend(findings.warnings().cloned());
        if !findings.has_errors() {
            return review;
        }
        self.standing.extend(findings.errors().cloned());
        let repairs: Vec<_> = self
            .changes
            .extract_if(.., |change| change.concerns_kubelet)
            .collect();
        for repair in &repairs {
            self.skip_repair(repair);
        }
        Review::default()
    }

    fn kubelet_findings(&self, facts: &Facts) -> (Review, Diagnostics) {
        // The draft looked at the kubelet before it knew which paths would stay as they are.
        let is_outdated = !self.drift.is_empty()
            || self
                .owned
                .keys()
                .any(|path| !self.layout.wanted.contains_key(path));
        let after = is_outdated.then(|| self.kubelet.with_files(self.layout.tree()));
        let stock = (!self.context.ledger.owned.is_empty())
            .then(|| self.kubelet.with_files(&self.survey.stock));
        let views = Views {
            stock: View {
                tree: &self.survey.stock,
                kubelet: stock.as_ref().unwrap_or(self.context.kubelet),
            },
            before: View {
                tree: self.before(),
                kubelet: self.context.kubelet,
            },
            after: View {
                tree: self.layout.tree(),
                kubelet: after.as_ref().unwrap_or(&self.kubelet),
            },
        };
        let mut findings = Diagnostics::default();
        let mut review = kubelet::review(
            &views,
            &self.managed(),
            self.context.rules,
            facts,
            &mut findings,
        );
        let mut unless_drained = Diagnostics::default();
        unless_drained.extend(review.unless_drained);
        review.unless_drained = self
            .hide_private_lines(unless_drained)
            .into_iter()
            .collect();
        let findings = waive_snippet_errors(self.desired, findings);
        (review, self.hide_private_lines(findings))
    }
}

/// The changed settings whose state the kubelet keeps on disk.
pub fn manager_keys(review: &Review) -> Vec<&str> {
    // This one needs a reset only while a pod has one of those CPUs.
    let is_cause = |change: &&SettingChange| {
        change.effect == Effect::DrainAndReset || change.key == "reservedSystemCPUs"
    };
    review
        .changes
        .iter()
        .filter(is_cause)
        .map(|change| change.key.as_str())
        .collect()
}
