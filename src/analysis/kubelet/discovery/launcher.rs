//! Which word of a command runs the kubelet, where another program comes first.

use mcfgd_core::base::{HostPath, Kind, Tree};

/// A program that runs the command which follows its own arguments, unchanged.
struct Launcher {
    name: &'static str,
    /// The letters and the long names of the options that take the next word as their value.
    short: &'static str,
    long: &'static str,
    /// How many words stand between the options and the command.
    operands: usize,
}

#[rustfmt::skip]
const LAUNCHERS: [Launcher; 10] = [
    Launcher { name: "chrt", short: "DPT", long: "sched-deadline sched-period sched-runtime", operands: 1 },
    Launcher { name: "env", short: "aCSu", long: "argv0 chdir split-string unset", operands: 0 },
    Launcher { name: "ionice", short: "cn", long: "class classdata", operands: 0 },
    Launcher { name: "nice", short: "n", long: "adjustment", operands: 0 },
    Launcher { name: "nsenter", short: "GStW", long: "setgid setuid target", operands: 0 },
    Launcher { name: "numactl", short: "CNimp", long: "cpunodebind interleave membind physcpubind preferred", operands: 0 },
    Launcher { name: "setsid", short: "", long: "", operands: 0 },
    Launcher { name: "systemd-cat", short: "pt", long: "identifier priority", operands: 0 },
    Launcher { name: "taskset", short: "", long: "", operands: 1 },
    Launcher { name: "unshare", short: "GRSw", long: "propagation root setgid setuid wd", operands: 0 },
];

/// `kubelet`, or a versioned name such as `kubelet-v1.34`; not `kubelet.sh` or `kubelet-wrapper`.
fn is_kubelet(program: &str) -> bool {
    let version = name(program)
        .strip_prefix("kubelet")
        .map(|rest| rest.trim_start_matches(['-', '_', '.', 'v']));
    !program.contains(' ')
        && version.is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_ascii_digit()))
}

fn name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or_default()
}

/// The index of the kubelet among `words`, which start with the program.
pub fn find_kubelet(tree: &dyn Tree, words: &[&str]) -> Option<usize> {
    let mut at = 0;
    while !is_kubelet(words.get(at)?) {
        let Some(launcher) = LAUNCHERS
            .iter()
            .find(|launcher| launcher.name == name(words[at]))
        else {
            // Any other program counts as a launcher if the binary's path is its first argument.
            let next = words
                .get(at + 1)
                .filter(|word| is_kubelet(word))
                .and_then(|word| HostPath::new(word).ok())?;
            return matches!(tree.target_kind(&next), Ok(Some(Kind::File))).then_some(at + 1);
        };
        at += 1;
        while let Some(word) = words
            .get(at)
            .filter(|word| word.starts_with('-') || word.contains('='))
        {
            at += 1 + usize::from(launcher.takes_value(word));
        }
        at += launcher.operands;
    }
    Some(at)
}

impl Launcher {
    fn takes_value(&self, word: &str) -> bool {
        match word.strip_prefix("--") {
            Some(option) => self.long.split_whitespace().any(|long| long == option),
            None => word.starts_with('-') && word.ends_with(|letter| self.short.contains(letter)),
        }
    }
}
