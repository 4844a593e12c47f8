//! The SELinux label that the host's policy gives a path, read from its `file_contexts`.

use std::{cell::OnceCell, io};

use mcfgd_core::{
    base::{HostPath, Tree},
    stored::Form,
};
use regex_lite::Regex;

const SPECIAL: [char; 10] = ['.', '^', '$', '?', '*', '+', '|', '[', '(', '{'];

#[derive(Default)]
pub struct Labels {
    /// The last match wins, and plain paths stand after patterns.
    rules: Vec<Rule>,
    /// Folders that are labelled as another is, such as `/var/usrlocal` as `/usr/local`.
    aliases: Vec<Vec<(String, String)>>,
}

struct Rule {
    pattern: String,
    /// `--`, `-d`, `-l` and so on.
    file_type: Option<String>,
    label: String,
    compiled: OnceCell<Option<Regex>>,
}

impl Labels {
    /// Empty where SELinux is absent or disabled.
    pub fn load(tree: &dyn Tree) -> io::Result<Self> {
        let lines = |path: &str| -> io::Result<Vec<String>> {
            let bytes = tree.read(&HostPath::clean(path))?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            Ok(text
                .lines()
                .map(str::trim)
                .filter(|line| !line.starts_with('#'))
                .map(str::to_owned)
                .collect())
        };
        let config = lines("/etc/selinux/config")?;
        let setting = |key: &str| config.iter().find_map(|line| line.strip_prefix(key));
        let Some(policy) =
            setting("SELINUXTYPE=").filter(|_| setting("SELINUX=") != Some("disabled"))
        else {
            return Ok(Self::default());
        };
        let file = |suffix| {
            lines(&format!(
                "/etc/selinux/{policy}/contexts/files/file_contexts{suffix}"
            ))
        };
        let mut labels = Self::default();
        for suffix in ["", ".homedirs", ".local"] {
            labels
                .rules
                .extend(file(suffix)?.iter().filter_map(|line| Rule::parse(line)));
        }
        labels.rules.sort_by_key(Rule::is_plain);
        for suffix in [".subs", ".subs_dist"] {
            let pair = |line: &String| {
                line.split_once(char::is_whitespace)
                    .map(|(a, b)| (a.into(), b.trim().into()))
            };
            labels
                .aliases
                .push(file(suffix)?.iter().filter_map(pair).collect());
        }
        Ok(labels)
    }

    pub fn lookup(&self, path: &HostPath, form: &Form) -> Option<&str> {
        let mut path = path.clone();
        for aliases in &self.aliases {
            let aliased = aliases
                .iter()
                .rev()
                .find_map(|(from, to)| Some(HostPath::clean(to).join(path.below(from)?)));
            path = aliased.unwrap_or(path);
        }
        let file_type = match form {
            Form::File(_) => "--",
            Form::Folder => "-d",
            Form::Link(_) => "-l",
        };
        let rule = self
            .rules
            .iter()
            .rev()
            .find(|rule| rule.matches(path.as_str(), file_type))?;
        (rule.label != "<<none>>").then_some(&rule.label)
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let (pattern, file_type, label) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [pattern, label] => (pattern, None, label),
            [pattern, file_type, label] => (pattern, Some(file_type.to_owned()), label),
            _ => return None,
        };
        Some(Self {
            pattern: pattern.to_owned(),
            file_type,
            label: label.to_owned(),
            compiled: OnceCell::new(),
        })
    }

    fn is_plain(&self) -> bool {
        let mut escaped = false;
        self.pattern.chars().all(|c| {
            let plain = escaped || !SPECIAL.contains(&c);
            escaped = !escaped && c == '\\';
            plain
        })
    }

    fn matches(&self, path: &str, file_type: &str) -> bool {
        // A policy has thousands of patterns: compile only those whose fixed start fits. Its last character
        // does not count, as a `?` or `*` may follow.
        let mut fixed = self
            .pattern
            .split(|c| c == '\\' || SPECIAL.contains(&c))
            .next()
            .unwrap_or_default()
            .chars();
        fixed.next_back();
        let compile = || Regex::new(&format!("^(?s:{})$", self.pattern)).ok();
        path.starts_with(fixed.as_str())
            && self
                .file_type
                .as_deref()
                .is_none_or(|wanted| wanted == file_type)
            && self
                .compiled
                .get_or_init(compile)
                .as_ref()
                .is_some_and(|regex| regex.is_match(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mcfgd_core::base::Overlay;

    #[test]
    fn the_most_specific_rule_gives_the_label() {
        let files = "/etc/selinux/targeted/contexts/files/file_contexts";
        let rules = "/.* default_t\n/etc/hosts\\.allow -- plain_t\n/etc(/.*)? etc_t\n/etc/kube(/.*)? -d kube_t\n\
                     /usr/local/s?bin/.* bin_t\n/tmp/.* <<none>>\n";
        let tree = Overlay::of(&[
            (
                "/etc/selinux/config",
                "SELINUX=enforcing\nSELINUXTYPE=targeted\n",
            ),
            (files, rules),
            (
                &format!("{files}.subs_dist"),
                "# comment\n/var/usrlocal /usr/local\n",
            ),
        ]);
        let labels = Labels::load(&tree).unwrap();
        let file = Form::File("".into());
        for (path, form, label) in [
            ("/etc/hosts.allow", &file, Some("plain_t")),
            ("/etc/kube/a", &file, Some("etc_t")),
            ("/etc/kube/a", &Form::Folder, Some("kube_t")),
            ("/var/usrlocal/bin/a", &file, Some("bin_t")),
            ("/tmp/a", &file, None),
        ] {
            assert_eq!(labels.lookup(&HostPath::clean(path), form), label, "{path}");
        }
    }
}
