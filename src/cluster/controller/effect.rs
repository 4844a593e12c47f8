//! The condition Effective, which is false for what the nodes know to have no effect. It degrades nothing. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    conditions::{Announce, Cause, Conditions},
    target::Origins,
};
use crate::{
    crd::{ConditionType, Reason},
    node::NodeInfo,
    outline::{self, Outline, Outlines},
};

/// For each object, what the first node by name says of it. Counting the nodes would rewrite the object for each one.
pub type Sentences = BTreeMap<String, String>;

pub fn gather(nodes: &[&NodeInfo], outlines: &Outlines, origins: &Origins) -> Sentences {
    let mut sentences = Sentences::new();
    let mut seen = BTreeSet::new();
    for node in nodes {
        // Nodes that say the same share one copy, so each copy is read once.
        if let Some(report) = &node.report
            && seen.insert(Arc::as_ptr(&report.without_effect))
        {
            for (object, sentence) in report.without_effect.iter() {
                let rendering = outline::or_nothing(outlines, node.current());
                for heir in heirs(object, sentence, rendering, origins) {
                    sentences
                        .entry(heir.to_owned())
                        .or_insert_with(|| format!("on {}, {sentence}", node.name));
                }
            }
        }
    }
    sentences
}

/// The objects that now give the files which `object` gave in a node's rendering. Of several files, those count that
/// the sentence names.
fn heirs<'a>(
    object: &'a str,
    sentence: &str,
    outline: &Outline,
    origins: &'a Origins,
) -> Vec<&'a str> {
    let files = outline
        .rendering
        .origins()
        .filter(|(_, origin)| origin.object == object);
    let mut paths = Vec::from_iter(files.map(|(path, _)| path));
    if paths.iter().any(|path| sentence.contains(path.as_str())) {
        paths.retain(|path| sentence.contains(path.as_str()));
    }
    let heirs = Vec::from_iter(
        paths
            .into_iter()
            .filter_map(|path| Some(origins.by_path.get(path)?.as_str())),
    );
    if heirs.is_empty() {
        vec![object]
    } else {
        heirs
    }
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
