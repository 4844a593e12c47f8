//! The module as its callers see it. Each verdict here was seen on a real kubelet; tests/lab keeps comparing.

mod admission;
mod forecast;
mod merging;
mod nodes;
mod releases;
mod snippets;
mod wrappers;

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostics, HostPath, Overlay, Planned},
    model::Origin,
};

use super::*;

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const BASE: &str = "/var/lib/kubelet/config.yaml";
const VENDOR: &str = "/usr/lib/systemd/system/kubelet.service";
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/50-ours.conf";
const SNIPPET: &str = "/etc/kubernetes/kubelet.conf.d/50-ours.conf";
const ARGS: &str =
    "--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml";
const SNIPPETS_ON: &str = "--config-dir=/etc/kubernetes/kubelet.conf.d";

type Files = Vec<(&'static str, String)>;

fn config(body: &str) -> String {
    format!("{HEADER}{body}\n")
}

fn exec_start(command: &str) -> String {
    format!("[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=\nExecStart={command}\n")
}

fn with<'a>(base: &'a Overlay, files: &Files) -> Overlay<'a> {
    let mut tree = Overlay::on(base);
    files.iter().for_each(|(path, text)| {
        tree.put(HostPath::clean(path), Planned::File(text.as_str().into()))
    });
    tree
}

fn managed(files: &Files) -> BTreeMap<HostPath, Origin> {
    files
        .iter()
        .map(|(path, _)| (HostPath::clean(path), Origin::from("ours".to_owned())))
        .collect()
}

/// A node, and mcfgd's files on it before a change.
struct TestNode {
    own: Files,
    before: Files,
    rules: Rules,
    facts: Facts,
}

struct Verdict {
    found: Diagnostics,
    review: Review,
}

impl TestNode {
    /// As kubeadm sets it up, with snippets on.
    fn new() -> Self {
        let own = vec![
            (
                VENDOR,
                exec_start(&format!(
                    "/usr/bin/kubelet {ARGS} {SNIPPETS_ON} $KUBELET_EXTRA_ARGS"
                )),
            ),
            (
                BASE,
                config(
                    "clusterDomain: cluster.local\nstaticPodPath: /etc/kubernetes/manifests\nsyncFrequency: 0s",
                ),
            ),
        ];
        let facts = Facts {
            version: "1.34".parse().ok(),
            ..Facts::default()
        };
        Self {
            own,
            before: Vec::new(),
            rules: Rules::default(),
            facts,
        }
    }

    fn has(mut self, path: &'static str, text: impl Into<String>) -> Self {
        self.own.push((path, text.into()));
        self
    }

    fn flags(self, flags: &str) -> Self {
        self.has(
            "/etc/default/kubelet",
            format!("KUBELET_EXTRA_ARGS={flags}\n"),
        )
    }

    fn version(mut self, version: &str) -> Self {
        self.facts.version = version.parse().ok();
        self
    }

    fn change(&self, files: Files) -> Verdict {
        let empty = Overlay::default();
        let mut found = Diagnostics::default();
        let stock = with(&empty, &self.own);
        let before = with(&stock, &self.before);
        let after = with(&stock, &files);
        let views = Views {
            stock: View {
                tree: &stock,
                kubelet: &inspect(&stock),
            },
            before: View {
                tree: &before,
                kubelet: &inspect(&before),
            },
            after: View {
                tree: &after,
                kubelet: &inspect(&after),
            },
        };
        let review = review(
            &views,
            &managed(&files),
            &self.rules,
            &self.facts,
            &mut found,
        );
        Verdict { found, review }
    }

    fn snippet(&self, body: &str) -> Verdict {
        self.change(vec![(SNIPPET, config(body))])
    }

    fn kubelet(&self) -> Kubelet {
        inspect(&with(&Overlay::default(), &self.own))
    }

    fn shown(&self) -> Shown {
        let empty = Overlay::default();
        let found = &mut Diagnostics::default();
        let view = View {
            tree: &with(&empty, &self.own),
            kubelet: &self.kubelet(),
        };
        Shown::new(view, &BTreeMap::new(), &self.facts, found).unwrap()
    }
}

impl Verdict {
    #[track_caller]
    fn is_clean(&self) -> &Self {
        assert_eq!(self.found, Diagnostics::default());
        self
    }

    /// Exactly one error, which says `words`.
    #[track_caller]
    fn refuses(&self, words: &str) -> &Self {
        let errors = Vec::from_iter(self.found.errors().map(ToString::to_string));
        assert!(
            matches!(errors.as_slice(), [error] if error.contains(words)),
            "{words:?} in {errors:#?}"
        );
        self
    }

    /// No error, and a warning that says `words`.
    #[track_caller]
    fn warns(&self, words: &str) -> &Self {
        let says = self
            .found
            .warnings()
            .any(|warning| warning.to_string().contains(words));
        assert!(
            says && !self.found.has_errors(),
            "{words:?} in {:#?}",
            self.found
        );
        self
    }
}
