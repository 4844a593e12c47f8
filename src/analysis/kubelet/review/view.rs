//! A node as it is at each of the three points that a review compares.

use mcfgd_core::base::Tree;

use crate::kubelet::discovery::setup::Kubelet;

/// A node's files, and the kubelet that [`inspect`](super::inspect()) finds in them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub tree: &'a dyn Tree,
    pub kubelet: &'a Kubelet,
}

pub type Views<'a> = Comparison<View<'a>>;

#[derive(Clone, Copy)]
pub struct Comparison<T> {
    /// For the node without any of mcfgd's files.
    pub stock: T,
    /// For the node as it is.
    pub before: T,
    /// For the node with the change.
    pub after: T,
}

impl<T> Comparison<T> {
    pub(crate) fn map<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> Comparison<U> {
        Comparison {
            stock: convert(&self.stock),
            before: convert(&self.before),
            after: convert(&self.after),
        }
    }
}
