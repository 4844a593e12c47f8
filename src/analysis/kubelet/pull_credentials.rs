//! The node's own credentials for a registry, found as the kubelet finds them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use mcfgd_core::base::{HostPath, Tree};
use serde::Deserialize;

use super::Kubelet;

/// After the kubelet's root folder. The first file that can be read is the only one that counts.
const FOLDERS: [&str; 3] = ["/", "/root/.docker", "/.docker"];

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(PartialEq)]
pub struct PullCredentials {
    pub username: String,
    pub password: String,
}

#[derive(Deserialize)]
struct Config {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

/// `repository` is spelt out in full, as in `docker.io/library/busybox`.
pub fn pull_credentials(
    tree: &dyn Tree,
    kubelet: &Kubelet,
    repository: &str,
) -> Option<PullCredentials> {
    let mut folders = [kubelet.root_dir()]
        .into_iter()
        .chain(FOLDERS.map(HostPath::clean));
    let config: Config = folders.find_map(|folder| {
        serde_json::from_slice(&tree.read(&folder.join("config.json")).ok()??).ok()
    })?;
    // In reverse, a longer path comes before a shorter one, and a name before a `*`.
    let (_, entry) = config
        .auths
        .into_iter()
        .rev()
        .find(|(key, _)| covers(key, repository))?;
    if entry.auth.is_empty() {
        return Some(PullCredentials {
            username: entry.username,
            password: entry.password,
        });
    }
    let pair = BASE64_STANDARD_NO_PAD
        .decode(entry.auth.replace(['\r', '\n', '='], ""))
        .ok()?;
    let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some(PullCredentials {
        username: username.to_owned(),
        password: password.to_owned(),
    })
}

fn covers(key: &str, repository: &str) -> bool {
    let key = key.rsplit("://").next().unwrap_or(key);
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let host = if host == "index.docker.io" {
        "docker.io"
    } else {
        host
    };
    let path = ["v1/", "v2/"]
        .iter()
        .find_map(|version| path.strip_prefix(version))
        .unwrap_or(path);
    let (registry, name) = repository.split_once('/').unwrap_or((repository, ""));
    let fits = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    let (patterns, labels) = (host.split(['.', ':']), registry.split(['.', ':']));
    patterns.clone().count() == labels.clone().count()
        && patterns.zip(labels).all(fits)
        && name.starts_with(path)
}

#[cfg(test)]
mod tests {
    use mcfgd_core::base::Overlay;

    use super::*;
    use crate::kubelet::inspect;

    #[test]
    fn the_most_specific_entry_of_the_kubelets_file_counts() {
        let config = r#"{"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
            "*.example.com": {"username": "any"},
            "a.example.com/team": {"username": "team"},
            "a.example.com:5000": {"username": "port"}}}"#;
        let tree = Overlay::of(&[("/var/lib/kubelet/config.json", config)]);
        let find = |repository| {
            pull_credentials(&tree, &inspect(&tree), repository)
                .map(|it| (it.username, it.password))
        };
        for (repository, user, password) in [
            ("docker.io/library/busybox", "hub", "a:b"),
            ("a.example.com/team/app", "team", ""),
            ("a.example.com/other", "any", ""),
            ("a.example.com:5000/team/app", "port", ""),
        ] {
            assert_eq!(
                find(repository),
                Some((user.to_owned(), password.to_owned()))
            );
        }
        assert_eq!(find("example.com/app"), None);
    }
}
