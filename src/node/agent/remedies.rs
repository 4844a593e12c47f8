//! Whoever reads a Node may have no shell on it, so each command that a report names is given in its cluster form.

use mcfgd_core::{model::NodeReport, render};

/// `node` is the Node's name. A node with no assignment is in no pool, and no command of the cluster reaches it.
pub fn for_kubectl(mut report: NodeReport, node: &str) -> NodeReport {
    let Some(pool) = report.attempted.as_deref().and_then(pool_of) else {
        return report;
    };
    let for_this_node = format!("`mcfgd cluster retry {pool} --node {node}`");
    for (on_the_node, in_the_cluster) in [
        ("the daemon or `mcfgd apply`", "the daemon"),
        ("`mcfgd apply` or the daemon", "the daemon"),
        ("`mcfgd apply`", &format!("`mcfgd cluster retry {pool}`")),
        ("`mcfgd apply --repair`", &for_this_node),
        ("`mcfgd resume`", &for_this_node),
    ] {
        report.reason = report.reason.replace(on_the_node, in_the_cluster);
    }
    report
}

fn pool_of(rendering: &str) -> Option<&str> {
    Some(rendering.strip_prefix(render::PREFIX)?.rsplit_once('-')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_remedy_needs_a_shell() {
        let report = NodeReport {
            attempted: Some("rendered-big-gpu-0a1b".to_owned()),
            reason: "retry with `mcfgd apply`; paused until `mcfgd resume`; the daemon or `mcfgd apply` does that".to_owned(),
            ..NodeReport::default()
        };
        assert_eq!(
            for_kubectl(report, "a").reason,
            "retry with `mcfgd cluster retry big-gpu`; paused until `mcfgd cluster retry big-gpu --node a`; the daemon does that"
        );
    }
}
