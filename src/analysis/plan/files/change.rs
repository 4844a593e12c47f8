//! A managed path that differs from what it should be.

use mcfgd_core::{
    base::{HostPath, text},
    stored::{Asked, Claim, Form, Item, Shape, Step},
};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Create,
    /// Replaces the node's own file, which is kept as the original.
    Replace,
    Update,
    Remove,
    /// Puts the original back.
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The manifests changed.
    Desired,
    /// Someone changed the path.
    Drift,
    /// The platform put its own version back.
    Renewed,
    /// The node's size changed, and the file is computed from it.
    Resized,
}

#[derive(Clone, Debug)]
pub struct PathChange {
    pub step: Step,
    pub verb: Verb,
    pub cause: Cause,
    pub claim: Claim,
    /// Earlier objects that name the path too.
    pub overrides: Vec<String>,
    pub policy: Option<Asked>,
    /// The unit whose drop-in this is.
    pub drop_in: Option<String>,
    pub concerns_kubelet: bool,
    /// The kubelet takes such a manifest up by itself, so it needs no policy.
    pub is_patched_pod: bool,
}

/// Drift that the plan leaves as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Drift {
    pub path: HostPath,
    pub object: String,
    /// Such as "content, mode" or "missing".
    pub difference: String,
    #[serde(skip)]
    pub found: Option<Shape>,
}

impl PathChange {
    pub fn as_drift(&self) -> Drift {
        let difference = difference(self.step.before.as_ref(), self.step.after.as_ref());
        let found = match &self.step.before {
            Some(item) if self.cause == Cause::Drift => Some(item.fingerprint().form),
            _ => None,
        };
        Drift {
            path: self.step.path.clone(),
            object: self.claim.object.clone(),
            difference,
            found,
        }
    }
}

fn difference(found: Option<&Item>, wanted: Option<&Item>) -> String {
    let (Some(found), Some(wanted)) = (found, wanted) else {
        return "missing".to_owned();
    };
    if matches!(found.form, Form::Link(_)) != matches!(wanted.form, Form::Link(_)) {
        return "type".to_owned();
    }
    let aspects = [
        ("content", found.form != wanted.form),
        ("mode", found.mode != wanted.mode),
        ("owner", (found.uid, found.gid) != (wanted.uid, wanted.gid)),
    ];
    text::list(
        aspects
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(aspect, _)| aspect),
    )
}
