//! Seeded sets of snippets, valid and faulty, judged by mcfgd and then by the kubelet.
//!
//! `KUBELET_SETS` is how many, `KUBELET_SEED` the first one's seed, and `KUBELET_BINARY` another kubelet than the
//! lab's. With `--nocapture` the test prints a tally.

use std::{collections::BTreeMap, env};

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Lab, Node};

const POOL: &str = include_str!("kubelet_sets.txt");
const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const FOLDER: &str = "/etc/kubernetes/kubelet.conf.d";
/// In an order that differs from the one in which they are read.
const NAMES: [&str; 5] = ["9-a.conf", "10-b.conf", "10/c.conf", ".d.conf", "Z.conf"];

const CLEAR: &str =
    "systemctl stop kubelet; rm -f /var/lib/kubelet/{cpu,memory}_manager_state; : >/run/kubelet.log
    find /etc/kubernetes/kubelet.conf.d -mindepth 1 -delete";
/// Prints /configz, or nothing if the kubelet exits. The last of its parts that can refuse to start is the
/// container manager, and the plugin manager starts after that.
const START: &str = r#"systemctl start kubelet; pid=$(systemctl show --value -p MainPID kubelet)
    while [[ -e /proc/$pid ]]; do
        [[ $(</run/kubelet.log) == *'Starting Kubelet Plugin Manager'* ]] &&
            answer=$(curl -sfk https://127.0.0.1:10250/configz) && sleep 0.1 && [[ -e /proc/$pid ]] &&
            { echo "$answer"; exit; }
        sleep 0.1
    done
    tail -n 3 /run/kubelet.log >&2"#;
const TO_FILE: &str = "[Service]\nRestart=no\nStandardOutput=append:/run/kubelet.log\n";

#[derive(Debug)]
struct Set {
    flags: String,
    files: BTreeMap<&'static str, String>,
}

impl Set {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let themes = Vec::from_iter(POOL.split("\n\n").skip(1));
        let names = Vec::from_iter((0..rng.usize(1..=3)).map(|_| rng.choice(NAMES).unwrap()));
        let (mut flags, mut files) = (Vec::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let is_faulty = rng.u8(..3) == 0;
        for _ in 0..rng.usize(1..=2) {
            for line in rng.choice(&themes).unwrap().lines() {
                match line.split_once(": ") {
                    None if rng.u8(..5) == 0 => flags.push(line),
                    Some((key, values)) if rng.u8(..3) == 0 => {
                        let (right, wrong) = values.split_once(" || ").unwrap_or((values, values));
                        let values = Vec::from_iter(
                            if is_faulty && rng.u8(..4) == 0 {
                                wrong
                            } else {
                                right
                            }
                            .split(" | "),
                        );
                        // Now and then two files set one key.
                        for _ in 0..1 + usize::from(rng.u8(..6) == 0) {
                            files
                                .entry(*rng.choice(&names).unwrap())
                                .or_default()
                                .insert(key, *rng.choice(&values).unwrap());
                        }
                    }
                    _ => {}
                }
            }
        }
        files.entry(names[0]).or_default();
        let text = |keys: BTreeMap<_, _>| {
            keys.iter().fold(HEADER.to_owned(), |text, (key, value)| {
                format!("{text}{key}: {value}\n")
            })
        };
        Self {
            flags: flags.join(" "),
            files: files
                .into_iter()
                .map(|(name, keys)| (name, text(keys)))
                .collect(),
        }
    }

    fn manifest(&self) -> String {
        let file = |(name, text)| {
            let source = format!("data:;base64,{}", BASE64_STANDARD.encode(text));
            json!({"path": format!("{FOLDER}/{name}"), "contents": {"source": source}})
        };
        let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": Vec::from_iter(self.files.iter().map(file))}});
        json!({
            "apiVersion": "machineconfiguration.alauda.io/v1alpha1",
            "kind": "MachineConfig",
            "metadata": {"name": "set"},
            "spec": {"config": config},
        })
        .to_string()
    }

    /// How it went, or what mcfgd got wrong.
    fn run(&self, node: &Node) -> Result<&'static str, String> {
        let script = format!(
            "{CLEAR}; echo 'KUBELET_EXTRA_ARGS={}' >/etc/default/kubelet; mcfgd plan -f -",
            self.flags
        );
        let plan = node.feed(&script, &self.manifest()).wait();
        assert!(plan.code == 0 || plan.code == 1, "{}", plan.stderr);
        for (name, text) in &self.files {
            let path = node.path(&format!("{FOLDER}/{name}"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let kubelet = node.try_sh(START).exits(0);
        let says_fatal = plan
            .stderr
            .lines()
            .any(|line| line.starts_with("error") && line.contains("would not start"));
        if kubelet.stdout.is_empty() {
            return match plan.code {
                0 => Err(format!(
                    "accepted, but the kubelet stopped: {}",
                    kubelet.stderr
                )),
                _ => Ok("refused, and the kubelet stopped"),
            };
        }
        let (shown, mut real) = (
            node.mcfgd("kubelet show -o json").exits(0).json(),
            kubelet.json(),
        );
        // The kubelet names the certificate that it makes for itself, and from 1.36 the type.
        real["kubeletconfig"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| {
                !matches!(
                    &**key,
                    "tlsCertFile" | "tlsPrivateKeyFile" | "apiVersion" | "kind"
                )
            });
        let differences = differences("", &shown["config"], &real["kubeletconfig"]);
        match plan.code {
            _ if !differences.is_empty() => Err(differences.join("; ")),
            0 => Ok("accepted, and the kubelet ran"),
            _ if says_fatal => {
                println!(
                    "refused as fatal, but the kubelet ran: {self:#?}\n{}",
                    plan.stderr
                );
                Ok("refused as fatal, but the kubelet ran")
            }
            _ => Ok("refused as ignored or platform-managed, and the kubelet ran"),
        }
    }
}

/// /configz leaves out most values that are zero.
fn differences(key: &str, shown: &Value, real: &Value) -> Vec<String> {
    let is_zero = |value| {
        [
            json!(null),
            json!(0),
            json!(false),
            json!(""),
            json!([]),
            json!({}),
        ]
        .contains(value)
    };
    match (shown, real) {
        (Value::Object(one), Value::Object(other)) => {
            let names = one
                .keys()
                .chain(other.keys().filter(|name| !one.contains_key(*name)));
            names
                .flat_map(|name| differences(&format!("{key}.{name}"), &shown[name], &real[name]))
                .collect()
        }
        _ if shown == real || (real.is_null() && is_zero(shown)) => Vec::new(),
        _ => vec![format!("{key} is shown as {shown} and is {real}")],
    }
}

/// Boots a node with the lab's kubelet, or with the one that `KUBELET_BINARY` names.
pub fn boot_with_chosen_kubelet(lab: &Lab) -> Node {
    let node = lab.create(1);
    if let Some(binary) = env::var_os("KUBELET_BINARY") {
        node.copy_in(binary, "/usr/bin/kubelet");
        // The machine that runs the lab may have cgroup v1.
        node.offline("echo 'failCgroupV1: false' >>/var/lib/kubelet/config.yaml");
    }
    node.start();
    node
}

#[test]
#[ignore = "needs the lab"]
fn no_accepted_set_stops_the_kubelet_and_show_equals_configz() {
    let number =
        |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (first, count) = (number("KUBELET_SEED", 0), number("KUBELET_SETS", 20));
    let node = boot_with_chosen_kubelet(&Lab::with_api());
    node.write("/etc/systemd/system/kubelet.service.d/20-log.conf", TO_FILE);
    node.sh("mcfgd kubelet enable | mcfgd apply -f -");

    let (mut tally, mut wrong) = (BTreeMap::<_, u32>::new(), Vec::new());
    for seed in first..first + count {
        let set = Set::new(seed);
        match set.run(&node) {
            Ok(outcome) => *tally.entry(outcome).or_default() += 1,
            Err(fault) => wrong.push(format!("seed {seed}: {fault}\n{set:#?}")),
        }
    }
    println!("{tally:#?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(
        count < 20 || tally.len() >= 2,
        "the sets are all of one kind"
    );
}
