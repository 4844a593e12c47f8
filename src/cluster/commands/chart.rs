//! The objects of the Helm chart, made from those of `cluster manifests`. The chart's template adds the user's values.

use mcfgd_core::{base::Diagnostic, manifest::ObjectKind, model::GROUP};
use serde_json::{Value, json};

use super::{
    daemon_set, deployment,
    install::{self, CONTROLLER},
};
use crate::{crd, namespace::NAMESPACE};

/// The template replaces it.
const IMAGE: &str = "mcfgd";

pub fn objects() -> Result<String, Diagnostic> {
    install::to_yaml("cluster chart-objects", &documents())
}

fn documents() -> Vec<Value> {
    let mut documents = install::documents(None);
    // Helm makes the namespace, and must not delete it with the Secrets that users keep there.
    documents.retain(|document| document["kind"] != "Namespace");
    documents.iter_mut().for_each(mark_crd);
    let bindings = Vec::from_iter(documents.iter().filter_map(binding_for_pods));
    documents.extend(bindings);
    documents.extend(deployment::documents(NAMESPACE, IMAGE, &["--all-workers"]));
    documents.push(daemon_set::document(NAMESPACE, IMAGE));
    documents
}

/// The CRDs are ordinary objects of the chart, since Helm never upgrades those in `crds/`. Deleting one would delete
/// its objects.
fn mark_crd(document: &mut Value) {
    let is_it = |kind: &ObjectKind| document["metadata"]["name"] == crd::name(*kind);
    if let Some(kind) = ObjectKind::ALL.into_iter().find(is_it) {
        document["metadata"]["annotations"] = json!({
            "helm.sh/resource-policy": "keep",
            format!("{GROUP}/ownField"): crd::own_field(kind),
        });
    }
}

/// A binding of its own, which applying `cluster manifests` does not replace.
fn binding_for_pods(document: &Value) -> Option<Value> {
    let mut subjects = document["subjects"].as_array()?.iter();
    subjects.find(|subject| subject["name"] == CONTROLLER)?;
    let mut binding = document.clone();
    binding["metadata"]["name"] =
        format!("{}-chart", document["metadata"]["name"].as_str()?).into();
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": CONTROLLER}]);
    Some(binding)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chart_is_current() {
        let read = |name| {
            let top = env!("CARGO_MANIFEST_DIR");
            std::fs::read_to_string(format!("{top}/../../packaging/chart/{name}")).unwrap()
        };
        let is_current = super::objects().unwrap() == read("objects.yaml");
        assert!(is_current, "run packaging/generate");
        let version = env!("CARGO_PKG_VERSION");
        let versions = format!("\nversion: {version}\nappVersion: {version}\n");
        assert!(read("Chart.yaml").contains(&versions));
    }
}
