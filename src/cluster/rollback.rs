//! A pool's rollback, which is asked for by two annotations. They are not in the spec, so a tool that keeps the spec
//! in line with a repository leaves them alone.

use mcfgd_api::Metadata;
use serde_json::{Value, json};

use super::annotations;

pub const TO: &str = "machineconfiguration.alauda.io/rollbackTo";
pub const FROM: &str = "machineconfiguration.alauda.io/rollbackFrom";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollback {
    /// The rendering to hold the pool at.
    pub to: String,
    /// What the objects rendered to when it was asked for. The rollback ends when they give another rendering.
    pub from: String,
}

impl Rollback {
    pub fn read(pool: &Metadata) -> Option<Self> {
        Some(Self {
            to: annotations::name(pool, TO)?,
            from: annotations::name(pool, FROM)?,
        })
    }

    /// A merge patch that sets or removes the rollback, if the pool still has this `resourceVersion`.
    pub fn patch(rollback: Option<&Self>, version: &str) -> Value {
        json!({"metadata": {
            "resourceVersion": version,
            "annotations": {
                TO: rollback.map(|rollback| &rollback.to),
                FROM: rollback.map(|rollback| &rollback.from),
            },
        }})
    }
}
