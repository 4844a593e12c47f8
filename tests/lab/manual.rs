//! The commands that the manual shows, run as it shows them.

use std::fs;

use crate::harness::{Lab, Node, source};

/// Runs the commands in one section of a page. The lines that a `console` block shows after a command must appear
/// in its output, in order; `…` and a line of `...` stand for anything.
fn follow(node: &Node, page: &str, heading: &str) {
    let text = fs::read_to_string(source(page)).unwrap();
    let text = text
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    for block in text.split("```").skip(1).step_by(2) {
        if let Some(script) = block.strip_prefix("sh\n") {
            node.sh(script);
        }
        for step in block
            .strip_prefix("console")
            .into_iter()
            .flat_map(|block| block.split("\n$ ").skip(1))
        {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let output = node.try_sh(&format!("exec 2>&1; {command}")).stdout;
            let mut rest = output.as_str();
            for piece in shown
                .lines()
                .filter(|line| *line != "...")
                .flat_map(|line| line.split('…'))
            {
                rest = rest
                    .split_once(piece)
                    .unwrap_or_else(|| panic!("{page}: no {piece:?} from {command}:\n{output}"))
                    .1;
            }
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_readmes_transcript_is_true() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.sh("mcfgd kubelet enable | mcfgd apply -f -");
    node.write("/etc/mcfgd/config.yaml", "settleTime: 10s\n");
    for name in ["web-1", "web-2", "web-3"] {
        lab.pod(1, name, &[]);
    }
    follow(&node, "README.md", "On a node");
    assert_eq!(node.configz()["maxPods"], 200);
}

#[test]
#[ignore = "needs the lab"]
fn the_kubelets_page_leads_from_a_stock_node_to_a_setting_and_back() {
    let node = Lab::new().boot(1);
    let stock = (node.sh("systemctl cat kubelet"), node.configz());
    follow(&node, "docs/kubelet.md", "From a stock node");
    assert_eq!((node.sh("systemctl cat kubelet"), node.configz()), stock);
    assert_eq!(node.history().len(), 4);
}
