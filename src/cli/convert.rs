//! `convert`.

use std::{collections::BTreeSet, fs, path::PathBuf};

use clap::Args;
use mcfgd_analysis::{
    generate::convert::{Converter, sources},
    kubelet::{Distribution, KUBEADM},
    plan::Assumptions,
};
use mcfgd_cluster::commands::{commit, validate};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{Foreign, Object},
    render,
    yaml::{self, Element},
};
use serde_json::json;

use super::{Error, Exit, Global, kubelet::distribution, nodeless, print};

#[derive(Args)]
pub struct Arguments {
    /// Files or folders of OpenShift's objects, Butane or Ignition, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The kind of host that the objects are for: kubeadm (the default), openshift, eks, k3s, rke2 or k0s
    #[arg(long, value_name = "KIND", value_parser = distribution)]
    host: Option<&'static Distribution>,
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let mut found = Diagnostics::default();
    let sources = read(&arguments.paths, &mut found);
    let for_a_host = |it: &Element| {
        matches!(
            Foreign::of(it),
            Some(Foreign::KubeletConfig | Foreign::ContainerRuntimeConfig)
        )
    };
    if arguments.host.is_none() && sources.iter().any(for_a_host) {
        let warning =
            Diagnostic::warning("the objects are for a stock kubeadm node, with containerd");
        found.push(warning.help("name the kind of host with --host"));
    }
    let converter = Converter::new(
        &sources,
        global.role.as_deref(),
        arguments.host.unwrap_or(&KUBEADM),
    );

    let total = sources.len();
    let mut moved = 0;
    let mut objects = Vec::new();
    let mut texts = Vec::new();
    let mut seen = BTreeSet::new();
    for source in sources {
        let mut in_source = Diagnostics::default();
        let converted = converter.convert(source, &mut in_source);
        check_alone(&converted, &mut in_source);
        // Half of a source may harm a node that the whole would not.
        if !in_source.has_errors() {
            moved += 1;
            for object in converted {
                let text = format!("---\n{}", object.to_yaml()?);
                // Several sources may need the objects that turn snippets on.
                if seen.insert(text.clone()) {
                    objects.push(object);
                    texts.push(text);
                }
            }
        }
        found.extend(in_source);
    }
    let mut together = Diagnostics::default();
    nodeless::render_pools(objects, &Assumptions::default(), &mut together);
    if together.has_errors() {
        texts.clear();
        moved = 0;
    }
    found.extend(together);
    report(&texts.concat(), moved, total, &found, global)
}

/// `read_arguments` finds only the manifests in a folder, so this names the Butane and Ignition files in it too.
fn with_other_files(path: &PathBuf) -> Vec<PathBuf> {
    // `read_arguments` reports a folder that cannot be listed, or has nothing to read.
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let entries = BTreeSet::from_iter(entries.map(|entry| entry.path()));
    let ending_in = |suffixes: &[&str]| {
        let has_one = |file: &&PathBuf| {
            suffixes
                .iter()
                .any(|it| file.extension() == Some(it.as_ref()))
        };
        Vec::from_iter(entries.iter().filter(has_one).cloned())
    };
    let mut files = ending_in(&["bu", "butane", "fcc", "ign"]);
    if files.is_empty() || !ending_in(&["yaml", "yml", "json"]).is_empty() {
        files.insert(0, path.clone());
    }
    files
}

fn read(paths: &[PathBuf], found: &mut Diagnostics) -> Vec<Element> {
    let files = Vec::from_iter(paths.iter().flat_map(with_other_files));
    let mut all = Vec::new();
    for (name, content) in mcfgd_host::read_arguments(&files, found) {
        let documents = found
            .record(yaml::parse(&name, &content))
            .unwrap_or_default();
        all.extend(documents.into_iter().flat_map(sources));
    }
    if all.is_empty() && !found.has_errors() {
        let paths = text::list(paths.iter().map(|path| path.display()));
        let error = Diagnostic::error(format!("there is nothing to convert in {paths}"));
        found.push(error.help("give OpenShift's objects, or a Butane or Ignition file"));
    }
    all
}

/// Only errors count: a warning may not hold once the other sources' objects are there too.
fn check_alone(objects: &[Object], found: &mut Diagnostics) {
    let mut alone = Diagnostics::default();
    nodeless::render_roles(
        objects,
        &render::roles(objects),
        &Assumptions::default(),
        &mut alone,
    );
    found.extend(alone.errors().cloned());
    if !found.has_errors() {
        validate::check_for_api(&commit::index(objects.to_vec(), found), found);
    }
}

fn report(
    yaml: &str,
    moved: usize,
    total: usize,
    found: &Diagnostics,
    global: &Global,
) -> Result<Exit, Error> {
    if !found.has_errors() {
        return print::manifests(yaml, found, global);
    }
    print::diagnostics(found);
    if global.json() {
        let items = yaml::parse("the converted manifests", yaml.as_bytes())?;
        print::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    } else {
        print::out(yaml);
    }
    let then = match moved {
        0 => " Nothing was converted.".to_owned(),
        _ => format!(" Converted {moved} of {total}; a source with an error is left out whole."),
    };
    print::refusal(found, &then);
    Ok(Exit::Refused)
}
