//! Why the kubelet does not start a trial pod. The cause reaches the Node and the pool, so it is told in words of this
//! file, and never in those of the log.

use mcfgd_core::stored::LogLine;

/// After these, the kubelet does not try again for many seconds.
const REFUSALS: [&str; 4] = [
    "CreatePodSandboxError",
    "CreateContainerError",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
];

/// From the step that failed to its cause, as such a line has them.
const PHRASES: [&str; 30] = [
    "admission denied",
    "OutOfcpu",
    "OutOfmemory",
    "OutOfpods",
    "network is not ready",
    "cni plugin not initialized",
    "Unable to attach or mount volumes",
    "MountVolume.SetUp failed",
    "failed to get sandbox image",
    "failed to pull",
    "failed to setup network",
    "failed to find plugin",
    "no IP addresses available",
    "invalid CIDR address",
    "no runtime for",
    "failed to create shim",
    "OCI runtime create failed",
    "snapshotter",
    "cgroup",
    "apparmor",
    "seccomp",
    "executable file not found",
    "no such file or directory",
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "no space left on device",
    "too many open files",
    "connection refused",
    "deadline exceeded",
];

/// The cause, if the kubelet has given the pod up.
pub fn refusal(lines: &[LogLine]) -> Option<String> {
    let is_refusal = |line: &&LogLine| {
        line.mentions("Error syncing pod") && REFUSALS.iter().any(|code| line.mentions(code))
    };
    lines.iter().find(is_refusal).map(describe)
}

/// Any other error. Those about the mirror pod keep no pod from starting.
pub fn complaint(lines: &[LogLine]) -> Option<String> {
    let is_complaint = |line: &&LogLine| {
        let is_error = ["err=", "\"err\"", "denied"]
            .iter()
            .any(|word| line.mentions(word));
        is_error && !line.mentions("mirror pod") && !line.mentions("status for pod")
    };
    lines.iter().find(is_complaint).map(describe)
}

fn describe(line: &LogLine) -> String {
    let known = REFUSALS.into_iter().chain(PHRASES);
    let phrases = Vec::from_iter(known.filter(|phrase| line.mentions(phrase)));
    if phrases.is_empty() {
        return "the kubelet has logged an error about it".to_owned();
    }
    format!("the kubelet has logged {}", phrases.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_has_none_of_the_lines_own_words() {
        let line = |text: &str| [LogLine::new(text.to_owned())];
        let refused = line(
            r#""Error syncing pod" err="CreatePodSandboxError: failed to setup network: token hunter2: permission denied""#,
        );
        assert_eq!(
            refusal(&refused).unwrap(),
            "the kubelet has logged CreatePodSandboxError, failed to setup network, permission denied"
        );
        assert!(!complaint(&line("err=hunter2")).unwrap().contains("hunter2"));
    }
}
