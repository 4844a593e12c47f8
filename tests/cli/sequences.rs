//! Any sequence of changes ends where a fresh host would, and deleting everything restores the tree.

use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::support::*;

/// Few and nested, so that they collide.
const PATHS: [&str; 7] = [
    "/etc/a",
    "/etc/a/b",
    "/etc/a/b/c",
    "/etc/a/d",
    "/etc/e",
    "/etc/e/b",
    "/opt/f",
];
const TARGETS: [&str; 4] = ["a", "/etc/e", "../etc/a/b", "/nowhere"];
const NAMES: [&str; 2] = ["one", "two"];

#[derive(Clone, Debug)]
enum Thing {
    File(&'static str, Option<u32>),
    Append,
    Link(&'static str),
    Folder(Option<u32>),
}

#[derive(Clone, Debug)]
enum Step {
    Apply(&'static str, BTreeMap<&'static str, Thing>),
    Delete(&'static str),
    /// A good entry beside one that is refused.
    Refused,
    /// There and back again.
    Rollback,
}

fn things(most: usize) -> impl Strategy<Value = BTreeMap<&'static str, Thing>> {
    let thing = prop_oneof![
        4 => (select(&["x", "y", ""][..]), select(&[None, Some(0o600), Some(0o755)][..]))
            .prop_map(|(text, mode)| Thing::File(text, mode)),
        1 => Just(Thing::Append),
        2 => select(&TARGETS[..]).prop_map(Thing::Link),
        2 => select(&[None, Some(0o700)][..]).prop_map(Thing::Folder),
    ];
    btree_map(select(&PATHS[..]), thing, 0..=most)
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (select(&NAMES[..]), things(2)).prop_map(|(name, things)| Step::Apply(name, things)),
        1 => select(&NAMES[..]).prop_map(Step::Delete),
        1 => Just(Step::Refused),
        1 => Just(Step::Rollback),
    ]
}

fn stock(things: &BTreeMap<&str, Thing>) -> Host {
    let (host, mut leaves) = (Host::in_memory(), Vec::<&&str>::new());
    for (path, thing) in things {
        if leaves
            .iter()
            .any(|leaf| path.starts_with(&format!("{leaf}/")))
        {
            continue;
        }
        match thing {
            Thing::File(text, mode) => host.write(path, text).chmod(path, mode.unwrap_or(0o644)),
            Thing::Append => host.write(path, "stock"),
            Thing::Link(target) => host.link(path, target),
            Thing::Folder(mode) => host.mkdir(path).chmod(path, mode.unwrap_or(0o755)),
        };
        leaves.extend((!matches!(thing, Thing::Folder(_))).then_some(path));
    }
    host
}

fn entry((path, thing): (&&str, &Thing)) -> Entry {
    match thing {
        Thing::File(text, mode) => file(path, text).with("mode", *mode),
        Thing::Append => appended(path, "more"),
        Thing::Link(target) => link(path, target),
        Thing::Folder(mode) => folder(path).with("mode", *mode),
    }
}

fn check(things: &BTreeMap<&str, Thing>, steps: &[Step]) {
    let (host, mut objects) = (stock(things), BTreeMap::new());
    for step in steps {
        let (before, mut wanted) = (host.tree_with_manifests(), objects.clone());
        let output = match step {
            Step::Apply(name, things) => {
                wanted.insert(*name, config(name, things.iter().map(entry)));
                host.apply(&wanted[name])
            }
            Step::Delete(name) if wanted.remove(name).is_some() => {
                host.run(&format!("delete {name}"))
            }
            Step::Delete(_) => continue,
            Step::Refused => {
                wanted.insert(
                    "one",
                    config("one", [file("/etc/g", "g"), file("/proc/g", "g")]),
                );
                host.apply(&wanted["one"])
            }
            Step::Rollback => {
                let back = host.run("rollback");
                assert!(
                    back.code == 0 || back.stderr.contains("no earlier configuration"),
                    "{back}"
                );
                let applied = host.json("status")["objects"].as_array().unwrap().clone();
                host.run("resume").exits(0);
                match applied
                    .iter()
                    .map(|name| name.as_str().unwrap())
                    .collect::<Vec<_>>()
                    .join(" ")
                {
                    names if objects.is_empty() && !names.is_empty() => {
                        host.run(&format!("delete {names}"))
                    }
                    _ => host.run("apply"),
                }
            }
        };
        let fresh = stock(things);
        let at_once = fresh
            .manifest("all.yaml", wanted.values().cloned().collect::<String>())
            .run("apply");
        assert_eq!(output.code, at_once.code, "{output}\n{at_once}");
        if output.code == 0 {
            assert_same(&host.tree(), &fresh.tree());
            objects = wanted;
        } else {
            output.exits(1);
            assert_same(&host.tree_with_manifests(), &before);
        }
    }
    host.run("apply").exits(0).says("Nothing to do");
    if !objects.is_empty() {
        host.run(&format!(
            "delete {}",
            Vec::from_iter(objects.into_keys()).join(" ")
        ))
        .exits(0);
    }
    assert_same(&host.tree(), &stock(things).tree());
}

fn settings() -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(settings())]

    #[test]
    fn any_applies_and_then_deleting_all_restore_the_tree(things in things(3), steps in vec(step(), 2..8)) {
        check(&things, &steps);
    }
}
