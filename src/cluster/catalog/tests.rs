use mcfgd_core::{base::HostPath, model::GROUP};
use serde_json::json;

use super::*;
use crate::object::document;

fn catalog(documents: &[Value]) -> Catalog {
    let pools = ["master", "worker", "gpu"].map(|name| {
        document(
            ObjectKind::MachineConfigPool,
            json!({"name": name}),
            json!({}),
        )
    });
    Catalog::new(
        &inputs(&[documents, &pools].concat()),
        &Assumptions::default(),
    )
}

fn inputs(documents: &[Value]) -> Inputs {
    let input = |document: &Value| {
        let is_its_kind = |kind: &ObjectKind| document["kind"] == kind.as_str();
        let kind = ObjectKind::ALL.into_iter().find(is_its_kind).unwrap();
        let key = Key::new(kind, document["metadata"]["name"].as_str().unwrap());
        let input = Input::read(&key, document);
        (key, input)
    };
    documents.iter().map(input).collect()
}

fn config(name: &str, role: Option<&str>, path: &str) -> Value {
    let labels = BTreeMap::from_iter(role.map(|role| (format!("{GROUP}/role"), role)));
    let files = json!([{"path": path, "contents": {"source": "data:,x"}}]);
    let spec = json!({"config": {"ignition": {"version": "3.4.0"}, "storage": {"files": files}}});
    document(
        ObjectKind::MachineConfig,
        json!({"name": name, "labels": labels}),
        spec,
    )
}

fn policy(name: &str, action: &str) -> Value {
    let files = json!([{"path": "/etc", "actions": [{"type": action}]}]);
    let spec = json!({"nodeDisruptionPolicy": {"files": files}});
    document(
        ObjectKind::MachineConfiguration,
        json!({"name": name}),
        spec,
    )
}

/// For gpu, master and worker: the objects in the rendering.
fn outcomes(catalog: &Catalog) -> Vec<String> {
    let outcome = |rendering: &Result<Rendering, _>| {
        rendering
            .as_ref()
            .map_or("refused".into(), |r| r.objects.join(" "))
    };
    catalog.renderings.values().map(outcome).collect()
}

fn at_fault(catalog: &Catalog) -> Vec<String> {
    let faulty = catalog
        .findings
        .iter()
        .filter(|(_, findings)| findings.found.has_errors());
    faulty.map(|(key, _)| key.to_string()).collect()
}

#[test]
fn a_pool_keeps_the_rendering_that_an_earlier_release_gave_it() {
    let mut lift = config("lift", Some("worker"), "/etc/own");
    lift["spec"]["uncheckedPaths"] = json!(["/etc", "/absent"]);
    let mut documents = vec![
        lift,
        config("broken", Some("worker"), "/etc/sysctl.d/a.conf"),
        config("slip", Some("worker"), "/a "),
        document(
            ObjectKind::MachineConfigPool,
            json!({"name": "worker"}),
            json!({}),
        ),
    ];
    let refused = Catalog::new(&inputs(&documents), &Assumptions::default());
    assert_eq!(
        at_fault(&refused),
        ["MachineConfig/broken", "MachineConfig/slip"]
    );

    // That release joined all objects' unchecked paths, and knew no slips.
    let all = inputs(&documents);
    let configs = Vec::from_iter(objects(&all));
    let mut earlier = render::merge(&configs, &[], "worker", &mut Diagnostics::default());
    earlier.unchecked_paths = ["/etc", "/absent"].map(HostPath::clean).into();
    earlier.name = render::name(&earlier);
    let upgraded = |documents: &[Value]| {
        let in_use = |_: &Rendering| vec![earlier.clone()];
        Catalog::of_cluster(
            &inputs(documents),
            &Assumptions::default(),
            &in_use,
            &|_, _| {},
        )
    };
    let catalog = upgraded(&documents);
    assert_eq!(
        catalog.renderings["worker"].as_ref().unwrap().name,
        earlier.name
    );
    assert_eq!(at_fault(&catalog), [""; 0]);

    documents.push(config("new", Some("worker"), "/etc/sysctl.d/b.conf"));
    assert_eq!(at_fault(&upgraded(&documents)), ["MachineConfig/new"]);
}

#[test]
fn a_custom_pool_inherits_worker_and_an_unlabelled_object_reaches_nobody() {
    let catalog = catalog(&[
        config("a", Some("gpu"), "/a"),
        config("b", Some("worker"), "/b"),
        config("c", None, "/c"),
    ]);
    assert_eq!(outcomes(&catalog), ["b a", "", "b"]);
}

#[test]
fn an_error_stops_only_the_pools_that_select_it_and_blames_only_its_object() {
    for path in ["relative", "/etc/systemd/system/whole.service"] {
        let catalog = catalog(&[
            config("a", Some("gpu"), path),
            config("b", Some("worker"), "/b"),
            policy("a", "None"),
        ]);
        assert_eq!(outcomes(&catalog), ["refused", "", "b"]);
        assert_eq!(at_fault(&catalog), ["MachineConfig/a"]);
    }
}

#[test]
fn policies_that_disagree_stop_every_pool_and_are_both_blamed() {
    let catalog = catalog(&[
        policy("a", "None"),
        policy("b", "Reboot"),
        config("b", Some("worker"), "/b"),
    ]);
    assert_eq!(outcomes(&catalog), ["refused"; 3]);
    assert_eq!(
        at_fault(&catalog),
        ["MachineConfiguration/a", "MachineConfiguration/b"]
    );
    assert_eq!(catalog.policies, None);
}
