//! The wildcards that `EnvironmentFile=` allows.

use std::io;

use crate::base::{HostPath, Tree};

const SPECIAL: [char; 4] = ['*', '?', '[', '\\'];

/// The deepest path that every match of `pattern` is, or lies below.
pub fn fixed_part(pattern: &HostPath) -> HostPath {
    let parts = pattern
        .as_str()
        .split('/')
        .take_while(|part| !part.contains(SPECIAL));
    parts.fold(HostPath::root(), |path, part| path.join(part))
}

/// The paths that match, in order. One with no wildcard in its last part may not exist.
pub fn expand(tree: &dyn Tree, pattern: &HostPath) -> io::Result<Vec<HostPath>> {
    let mut paths = vec![HostPath::root()];
    for part in pattern.as_str().split('/') {
        let wanted = Vec::from_iter(part.chars());
        let mut found = Vec::new();
        for folder in paths {
            if !part.contains(SPECIAL) {
                found.push(folder.join(part));
                continue;
            }
            let names = tree.list(&folder)?.into_iter().flatten();
            let visible = names.filter(|name| part.starts_with('.') || !name.starts_with('.'));
            found.extend(
                visible
                    .filter(|name| matches(&wanted, &Vec::from_iter(name.chars())))
                    .map(|name| folder.join(&name)),
            );
        }
        paths = found;
    }
    paths.sort();
    Ok(paths)
}

/// Only the latest `*` is ever retried, which keeps the time quadratic at worst.
fn matches(mut pattern: &[char], mut name: &[char]) -> bool {
    let mut retry = None;
    loop {
        if let ['*', rest @ ..] = pattern {
            pattern = rest;
            retry = Some((rest, name));
        } else if let [c, name_rest @ ..] = name
            && let Some(rest) = match_one(pattern, *c)
        {
            pattern = rest;
            name = name_rest;
        } else if pattern.is_empty() && name.is_empty() {
            return true;
        } else if let Some((after_star, [_, later @ ..])) = retry {
            pattern = after_star;
            name = later;
            retry = Some((after_star, later));
        } else {
            return false;
        }
    }
}

/// The rest of `pattern`, if its first element matches `c`.
fn match_one(pattern: &[char], c: char) -> Option<&[char]> {
    let (matched, rest) = match pattern {
        [] => return None,
        ['?', rest @ ..] => (true, rest),
        ['[', rest @ ..] => match_class(rest, c).unwrap_or((c == '[', rest)),
        ['\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == c, rest),
    };
    matched.then_some(rest)
}

/// `None` if the class is never closed.
fn match_class(class: &[char], c: char) -> Option<(bool, &[char])> {
    let (negated, mut class) = if let ['!' | '^', rest @ ..] = class {
        (true, rest)
    } else {
        (false, class)
    };
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [low, '-', high, rest @ ..] if *high != ']' => (low, high, rest),
            [one, rest @ ..] => (one, one, rest),
            [] => return None,
        };
        found |= (*low..=*high).contains(&c);
        if let [']', rest @ ..] = rest {
            return Some((found != negated, rest));
        }
        class = rest;
    }
}
