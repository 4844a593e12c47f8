//! The condition Effective, which is false for what the nodes know to have no effect. It degrades nothing. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::conditions::{Announce, Cause, Conditions};
use crate::{
    crd::{ConditionType, Reason},
    node::NodeInfo,
};

/// For each object, what the first node by name says of it. Counting the nodes would rewrite the object for each one.
pub type Sentences = BTreeMap<String, String>;

pub fn gather(nodes: &[&NodeInfo]) -> Sentences {
    let mut sentences = Sentences::new();
    let mut seen = BTreeSet::new();
    for node in nodes {
        // Nodes that say the same share one copy, so each copy is read once.
        if let Some(report) = &node.report
            && seen.insert(Arc::as_ptr(&report.without_effect))
        {
            for (object, sentence) in report.without_effect.iter() {
                sentences
                    .entry(object.clone())
                    .or_insert_with(|| format!("on {}, {sentence}", node.name));
            }
        }
    }
    sentences
}

pub fn set_for_pool(sentences: &Sentences, conditions: &mut Conditions) {
    let all = sentences
        .iter()
        .map(|(object, sentence)| format!("{object}: {sentence}"));
    let cause = Cause::listing(Reason::NoEffect, all);
    conditions.false_if(ConditionType::Effective, cause.as_ref(), Announce::Never);
}

pub fn set_for_object(sentence: Option<&String>, conditions: &mut Conditions) {
    let cause = sentence.map(|sentence| Cause::new(Reason::NoEffect, sentence));
    conditions.false_if(
        ConditionType::Effective,
        cause.as_ref(),
        Announce::EachReason,
    );
}
