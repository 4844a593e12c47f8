//! The values for a rendering's templates. A node gets them with its assignment and never reads them from its Node, so
//! a changed label waits for its turn as a new rendering does.

use mcfgd_core::model::{NodeValues, Placeholders};

use super::Rollout;
use crate::node::NodeInfo;

impl<'a> Rollout<'a> {
    /// The error completes a sentence that starts with the node's name.
    pub fn values_for(
        &self,
        node: &NodeInfo,
        rendering: Option<&str>,
    ) -> Result<NodeValues, String> {
        node.values.pick(&self.outline(rendering).placeholders)
    }

    fn placeholders(&self) -> &'a Placeholders {
        &self.outline(Some(&self.target)).placeholders
    }

    /// The nodes that cannot be given the target, each with why.
    pub(super) fn lacking(&self) -> Vec<(&'a NodeInfo, String)> {
        let wanted = self.placeholders();
        let why = |node: &'a NodeInfo| Some((node, node.values.pick(wanted).err()?));
        self.nodes().filter_map(why).collect()
    }

    pub(super) fn lacks_values(&self, node: &NodeInfo) -> bool {
        node.values.pick(self.placeholders()).is_err()
    }

    /// Whether it has been assigned the target, with other values than it would be now.
    pub(super) fn has_new_values(&self, node: &NodeInfo) -> bool {
        node.wants(&self.target)
            && !node.was_given_its_values(self.placeholders())
            && !self.lacks_values(node)
    }

    /// Whether it has yet to be assigned what it should have.
    pub(super) fn is_behind(&self, node: &NodeInfo) -> bool {
        !node.wants(&self.target) || self.has_new_values(node)
    }

    pub(super) fn is_up_to_date(&self, node: &NodeInfo) -> bool {
        node.has(&self.target) && node.was_given_its_values(self.placeholders())
    }

    /// Whether an assignment of `rendering` would change nothing on the node.
    pub(super) fn runs(&self, node: &NodeInfo, rendering: &str) -> bool {
        node.current() == Some(rendering)
            && node.runs_its_values(&self.outline(Some(rendering)).placeholders)
    }
}
