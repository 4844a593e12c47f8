//! Generated manifests.

use mcfgd_core::{base::Diagnostics, yaml};
use serde_json::json;

use crate::{Error, Exit, Global};

/// Prints no manifest if there is an error, so that what reads them applies nothing.
pub fn manifests(yaml: &str, found: &Diagnostics, global: &Global) -> Result<Exit, Error> {
    super::diagnostics(found);
    if found.has_errors() {
        super::refusal(found, "");
        return Ok(Exit::Refused);
    }
    if global.json() {
        let items = yaml::parse("the generated manifests", yaml.as_bytes())?;
        super::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    } else {
        super::out(&format!("{yaml}{}", super::warned::comments(found)));
    }
    Ok(Exit::Done)
}
