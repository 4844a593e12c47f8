//! The renderings that a pass stores, delivers and deletes.

use std::collections::BTreeSet;

use super::{Controller, Writes};
use crate::{
    controller::{secrets, unused},
    delivery,
    outline::Outlines,
};

impl Controller {
    pub(super) async fn create_renderings(&mut self, writes: &mut Writes) {
        for target in self.targets.values_mut().flatten() {
            writes
                .answers
                .extend(target.store(&self.view, &self.writer).await);
            if let Some(rejection) = &target.rejection {
                writes.wake_by(rejection.resend_at);
            }
        }
    }

    fn is_target(&self, rendering: &str) -> bool {
        let mut targets = self.targets.values().flatten();
        targets.any(|target| target.configuration.name == rendering)
    }

    fn is_delivered(&self, rendering: &str) -> bool {
        delivery::is_delivered(&self.view.namespace, rendering)
    }

    /// For those from before an upgrade, and those whose Secrets someone has deleted.
    pub(super) async fn deliver_earlier_renderings(&self, writes: &mut Writes) {
        for (name, outline) in self.view.outlines() {
            if !self.is_delivered(name)
                && !self.is_target(name)
                && !outline.rendering.has_secrets()
                && let Some(gzip) = self.view.gzip_of(name)
            {
                let (namespace, answers) = (&self.view.namespace, &mut writes.answers);
                let result = secrets::deliver(name, &gzip, namespace, &self.writer, answers).await;
                writes.errors.extend(result.err());
            }
        }
    }

    /// Without the renderings that no node can get any more, since the values of their Secrets are lost.
    pub(super) fn usable_outlines(&self) -> Outlines<'_> {
        let mut outlines = self.view.outlines();
        outlines.retain(|name, outline| {
            self.is_delivered(name) || self.is_target(name) || !outline.rendering.has_secrets()
        });
        outlines
    }

    pub(super) async fn delete_unused(&self, writes: &mut Writes) {
        let targets = self.targets.values().flatten();
        let targets = BTreeSet::from_iter(targets.map(|target| target.configuration.name.as_str()));
        for (key, stored) in unused::renderings(&self.view, &targets) {
            writes.record(self.writer.delete(key, stored).await);
        }
        for (kind, resource) in unused::resources(&self.view, &targets) {
            writes.record(self.writer.delete_resource(kind, resource).await);
        }
    }
}
