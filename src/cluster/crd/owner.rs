//! Tells mcfgd's CRDs from those of Alauda's operator, which have the same names.
//!
//! The schema decides. A label would be missing from the CRDs of earlier releases, and would stay if another operator
//! replaced the schema.

use mcfgd_api::{ApiError, Client};
use mcfgd_core::{manifest::ObjectKind, model::GROUP};
use serde_json::Value;

use crate::object::plural;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const APPLY: &str = "run `mcfgd cluster manifests | kubectl apply -f -`";

pub fn name(kind: ObjectKind) -> String {
    format!("{}.{GROUP}", plural(kind))
}

/// A field of `spec` that every release of mcfgd has had, and that no other operator has.
pub fn own_field(kind: ObjectKind) -> &'static str {
    match kind {
        ObjectKind::MachineConfig => "rendered",
        ObjectKind::MachineConfiguration => "drain",
        ObjectKind::MachineConfigPool => "soakTime",
        ObjectKind::Secret => "",
    }
}

fn is_own(kind: ObjectKind, definition: &Value) -> bool {
    let field = own_field(kind);
    let pointer = format!("/schema/openAPIV3Schema/properties/spec/properties/{field}");
    let mut versions = definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    versions.any(|version| version.pointer(&pointer).is_some())
}

/// The outer error is the API server's and may pass. The inner one says why the controller must not work here.
pub async fn check_owner(client: &Client) -> Result<Result<(), ApiError>, ApiError> {
    for kind in ObjectKind::ALL {
        let name = name(kind);
        let tried = format!("use the CRD {name}");
        let cause = match client.get::<Value>(&tried, CRDS, &name).await {
            Ok(Some(definition)) if is_own(kind, &definition) => continue,
            Ok(Some(_)) => "it belongs to another operator, so mcfgd leaves its objects alone; \
                            use `source: directory` on this cluster's nodes"
                .to_owned(),
            Ok(None) => format!("the CRDs are missing; {APPLY}"),
            Err(error) if error.status().is_some_and(|status| status.code == 403) => {
                format!("{}; {APPLY}", error.cause())
            }
            Err(error) => return Err(error),
        };
        return Ok(Err(ApiError::new(&tried, cause)));
    }
    Ok(Ok(()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::crd::definition;

    #[test]
    fn only_mcfgds_schemas_are_its_own() {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        for kind in ObjectKind::ALL {
            let mut definition = definition(kind);
            assert!(is_own(kind, &definition));
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = open.clone();
            assert!(!is_own(kind, &definition));
        }
    }
}
