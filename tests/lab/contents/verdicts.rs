//! mcfgd refuses a file exactly when the real program cannot use it.

use super::debian::unpack;
use crate::{
    harness::{Lab, Node, source},
    objects::files,
};

struct Case {
    kind: &'static str,
    path: &'static str,
    only_warns: bool,
    text: String,
}

fn cases(node: &Node) -> Vec<Case> {
    let default = node.sh(
        "containerd config default | sed 's/snapshotter = \"overlayfs\"/snapshotter = \"native\"/'",
    );
    let base = node.read("/etc/containerd/config.toml");
    let ca = node.sh("openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=a");
    let mut cases = Vec::new();
    for group in include_str!("verdicts.txt").split("\n== ").skip(1) {
        let mut parts = group
            .split("\n--\n")
            .flat_map(|part| part.split_inclusive("\n-- warns\n"));
        let (kind, path) = parts.next().unwrap().split_once(' ').unwrap();
        let mut only_warns = false;
        for part in parts {
            let text = part.trim_end_matches("-- warns\n").trim_end().to_owned() + "\n";
            let text = text
                .replace("@CRI", r#"plugins."io.containerd.grpc.v1.cri""#)
                .replace("@DEFAULT", &default)
                .replace("@BASE", base.trim_end())
                .replace("@CA", ca.trim_end());
            cases.push(Case {
                kind,
                path,
                only_warns,
                text,
            });
            only_warns = part.ends_with("-- warns\n");
        }
    }
    cases
}

#[test]
#[ignore = "needs the lab"]
fn the_verdicts_are_those_of_the_real_programs() {
    let node = Lab::new().create(1);
    // skopeo reads the same files as CRI-O, with the same code.
    unpack("skopeo libgpgme11 libassuan0", &node.path("/"));
    node.start();
    node.copy_in(source("tests/lab/contents/judge"), "/usr/bin/judge");
    let cases = cases(&node);
    let mut disagreements = Vec::new();
    for Case {
        kind,
        path,
        only_warns,
        text,
    } in &cases
    {
        let copy = format!("/srv{path}");
        node.write(&copy, text);
        let theirs = node.try_sh(&format!("judge {kind} {copy}")).exits(0);
        let ours = node
            .feed("mcfgd validate -", &files("case", &[(path, text)]))
            .wait();
        let agrees = match (theirs.stdout.trim(), ours.code) {
            ("accepts", 0) => ours.stderr.is_empty() && !only_warns,
            ("rejects", 0) => ours.stderr.contains("warning") && *only_warns,
            ("rejects", 1) => !only_warns,
            _ => false,
        };
        if !agrees {
            disagreements.push(format!(
                "{text}{kind} {}{}mcfgd says:\n{}",
                theirs.stdout, theirs.stderr, ours.stderr
            ));
        }
    }
    println!("compared {} files", cases.len());
    assert!(cases.len() > 70);
    assert!(
        disagreements.is_empty(),
        "{}",
        disagreements.join("\n========\n")
    );
}
