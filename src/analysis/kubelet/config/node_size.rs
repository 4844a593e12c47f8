//! Reservations that depend on the node's size: `auto`, or a percentage.
//!
//! The kubelet knows neither. They stay as they are in manifests and renderings, which are the same for all nodes,
//! and each node replaces them with amounts as it plans its files.

use mcfgd_core::{
    base::{Content, Diagnostic, HostPath, Tree},
    yaml::Repeats,
};
use serde_json::Value;

use super::{
    document::{self, Document},
    effective::Config,
};
use crate::kubelet::{
    schema::{go::CpuSet, key::Key},
    startup::problem::{Consequence, Problem},
};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const RESERVATIONS: [&str; 2] = ["systemReserved", "kubeReserved"];
const RESOURCES: [&str; 2] = ["cpu", "memory"];
/// Shares are counted in hundredths of a percent.
const WHOLE: u64 = 10_000;

/// `auto` reserves `share` of the capacity that lies between the tier before and `up_to`.
struct Tier {
    up_to: u64,
    share: u64,
}

/// In thousandths of a CPU.
#[rustfmt::skip]
const CPU_TIERS: [Tier; 4] = [
    Tier { up_to: 1000, share: 600 },
    Tier { up_to: 2000, share: 100 },
    Tier { up_to: 4000, share: 50 },
    Tier { up_to: u64::MAX, share: 25 },
];
#[rustfmt::skip]
const MEMORY_TIERS: [Tier; 5] = [
    Tier { up_to: 4 * GIB, share: 2500 },
    Tier { up_to: 8 * GIB, share: 2000 },
    Tier { up_to: 16 * GIB, share: 1000 },
    Tier { up_to: 128 * GIB, share: 600 },
    Tier { up_to: u64::MAX, share: 200 },
];
/// What `auto` reserves on a node with less than 1 GiB.
const LEAST_MEMORY: u64 = 255 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeSize {
    pub cpus: u64,
    pub memory_bytes: u64,
}

impl NodeSize {
    /// Stands in for a node where there is none, so that the rest of a snippet can be checked.
    pub const EXAMPLE: Self = Self {
        cpus: 8,
        memory_bytes: 32 * GIB,
    };

    /// Reads the files from which the kubelet takes the node's capacity.
    pub fn of(tree: &dyn Tree) -> Option<Self> {
        let text = |path| String::from_utf8(tree.read(&HostPath::clean(path)).ok()??.to_vec()).ok();
        let online = text("/sys/devices/system/cpu/online")?;
        let meminfo = text("/proc/meminfo")?;
        let total = meminfo
            .lines()
            .find_map(|line| line.strip_prefix("MemTotal:"))?;
        let kibibytes: u64 = total.split_whitespace().next()?.parse().ok()?;
        Some(Self {
            cpus: CpuSet::parse(online.trim())?.count(),
            memory_bytes: kibibytes.checked_mul(1024)?,
        })
    }
}

#[derive(Clone, Copy)]
enum Relative {
    Auto,
    Share(u64),
}

impl Relative {
    /// A percentage must be below 100, and have at most two decimals.
    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("auto") {
            return Some(Self::Auto);
        }
        let number = text.strip_suffix('%')?.trim_end();
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        if decimals.len() > 2 || !number.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let share = format!("0{whole}{decimals:0<2}").parse().ok()?;
        (share < WHOLE).then_some(Self::Share(share))
    }

    /// Rounded up to a thousandth of a CPU, or to a MiB.
    fn amount(self, resource: &str, size: NodeSize) -> String {
        if resource == "cpu" {
            return format!(
                "{}m",
                self.part_of(size.cpus.saturating_mul(1000), &CPU_TIERS)
            );
        }
        let bytes = match self {
            Self::Auto if size.memory_bytes < GIB => LEAST_MEMORY,
            _ => self.part_of(size.memory_bytes, &MEMORY_TIERS),
        };
        format!("{}Mi", bytes.div_ceil(MIB))
    }

    fn part_of(self, capacity: u64, auto: &[Tier]) -> u64 {
        let tiers = match self {
            Self::Auto => auto,
            Self::Share(share) => &[Tier {
                up_to: u64::MAX,
                share,
            }],
        };
        let mut start = 0;
        let mut sum = 0u64;
        for tier in tiers {
            let end = tier.up_to.min(capacity);
            sum = sum.saturating_add((end - start).saturating_mul(tier.share));
            start = end;
        }
        sum.div_ceil(WHOLE)
    }
}

/// Replaces each relative reservation in `settings`. Returns what they were, each as `KEY=VALUE`.
pub fn resolve_settings(settings: &mut Value, size: NodeSize) -> Vec<String> {
    let mut replaced = Vec::new();
    for reservation in RESERVATIONS {
        for resource in RESOURCES {
            if let Some(Value::String(text)) =
                settings.pointer_mut(&format!("/{reservation}/{resource}"))
                && let Some(relative) = Relative::parse(text)
            {
                replaced.push(format!(
                    "{reservation}.{resource}={}",
                    text.replace(char::is_whitespace, "")
                ));
                *text = relative.amount(resource, size);
            }
        }
    }
    replaced
}

/// The settings of the file, if it is a snippet with a relative reservation. One that the kubelet could not load is
/// left as it is, for the checks to refuse.
fn relative_settings(path: &HostPath, content: &Content) -> Option<Value> {
    let names_kind = || str::from_utf8(content).is_ok_and(|text| text.contains(document::KIND));
    if !path.name().ends_with(".conf") || !names_kind() {
        return None;
    }
    let snippet = Document::new(
        path.as_str(),
        path.clone(),
        Ok(content.clone()),
        Repeats::Never,
    );
    let is_sound = snippet.load_errors.is_empty() && snippet.second_document.is_none();
    let is_relative =
        !resolve_settings(&mut snippet.settings.clone(), NodeSize::EXAMPLE).is_empty();
    (is_sound && is_relative).then_some(snippet.settings)
}

/// Whether each node gets its own contents for this file.
pub fn depends_on_size(path: &HostPath, content: &Content) -> bool {
    relative_settings(path, content).is_some()
}

/// The contents that a node of this `size` gets for a file. Only a snippet with a relative reservation changes.
pub fn for_size(
    path: &HostPath,
    content: Content,
    size: impl FnOnce() -> Option<NodeSize>,
) -> Result<Content, Diagnostic> {
    let Some(mut settings) = relative_settings(path, &content) else {
        return Ok(content);
    };
    let size = size().ok_or_else(|| {
        Diagnostic::error(format!("{path} reserves a share of the node, but /proc and /sys do not tell the node's size"))
            .help("apply it on the running node; in an image, put the manifest in /etc/mcfgd/manifests instead")
    })?;
    let replaced = resolve_settings(&mut settings, size).join(" ");
    let text = document::snippet_text(settings)?;
    Ok(
        format!("# Computed by mcfgd for this node's size, from {replaced}\n{text}")
            .as_str()
            .into(),
    )
}

/// Finds percentages that leave nothing for pods on a node of any size.
pub fn check_shares(config: &Config) -> Vec<Problem> {
    let mut problems = Vec::new();
    for resource in RESOURCES {
        let keys = RESERVATIONS.map(|reservation| format!("{reservation}.{resource}"));
        let share = |key: &String| match Relative::parse(config.text(key)) {
            Some(Relative::Share(share)) => share,
            _ => 0,
        };
        if keys.iter().map(share).sum::<u64>() >= WHOLE {
            problems.push(Problem::new(
                Consequence::Unusable,
                keys.iter().map(|key| Key::parse(key)).collect(),
                format!(
                    "`{}` together reserve all of a node's {resource}",
                    keys.join("` and `")
                ),
                "lower the percentages",
            ));
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str, resource: &str, cpus: u64, memory_bytes: u64) -> String {
        Relative::parse(text)
            .unwrap()
            .amount(resource, NodeSize { cpus, memory_bytes })
    }

    #[test]
    fn auto_follows_the_tiers() {
        for (cpus, reserved) in [
            (1, "60m"),
            (2, "70m"),
            (4, "80m"),
            (5, "83m"),
            (16, "110m"),
            (96, "310m"),
        ] {
            assert_eq!(amount("auto", "cpu", cpus, 0), reserved);
        }
        for (mebibytes, reserved) in [
            (512, "255Mi"),
            (1024, "256Mi"),
            (4096, "1024Mi"),
            (8192, "1844Mi"),
            (16384, "2663Mi"),
            (65536, "5612Mi"),
            (262144, "12166Mi"),
        ] {
            assert_eq!(amount("Auto", "memory", 0, mebibytes * MIB), reserved);
        }
    }

    #[test]
    fn a_percentage_is_rounded_up() {
        assert_eq!(amount("2.5%", "cpu", 3, 0), "75m");
        assert_eq!(amount(".01%", "cpu", 1, 0), "1m");
        assert_eq!(amount("10 %", "memory", 0, GIB), "103Mi");
        assert_eq!(amount("0%", "memory", 0, u64::MAX), "0Mi");
        for text in [
            "100%", "-1%", "+1%", "1.234%", "%", ".%", "1e1%", "5", "5%%", "1.2.%",
        ] {
            assert!(Relative::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn only_a_sound_snippet_with_a_relative_value_is_rewritten() {
        let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
        let resolved = |name: &str, body: &str| {
            let content = Content::from(format!("{header}{body}").as_str());
            let result = for_size(&HostPath::clean(name), content, || Some(NodeSize::EXAMPLE));
            String::from_utf8(result.unwrap().to_vec()).unwrap()
        };
        assert_eq!(
            resolved(
                "/a.conf",
                "kubeReserved: {cpu: auto, pid: '5'}\nmaxPods: null"
            ),
            format!(
                "# Computed by mcfgd for this node's size, from kubeReserved.cpu=auto\n\
                 {header}kubeReserved:\n  cpu: 90m\n  pid: \"5\"\nmaxPods: null\n"
            )
        );
        for (name, body) in [
            ("/a.yaml", "kubeReserved: {cpu: auto}"),
            (
                "/a.conf",
                "kubeReserved: {cpu:   1m, pid: auto} # as written",
            ),
            ("/a.conf", "kubeReserved: {cpu: auto}\n---\nmaxPods: 1"),
            ("/a.conf", "kubeReserved: {cpu: auto, cpu: auto}"),
        ] {
            assert_eq!(resolved(name, body), format!("{header}{body}"));
        }
    }
}
