//! The settings that a MachineConfiguration may give as well as a node's own file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Origin;

/// By key. Each value has been checked, and has one spelling.
pub type SettingValues = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub value: Value,
    pub origin: Origin,
}
