//! The renderings that a pool has verified. Pure.

use mcfgd_core::model::Rendering;

use super::rollout::Verified;
use crate::{crd::HistoryEntry, forecast::forecast, outline::Outlines};

const LONGEST: usize = 10;
/// Keeps the status small. `pathCount` has the whole number.
const MOST_PATHS: usize = 20;

/// `history` with `verified` at its head. Each rendering is listed once, at the last time that it passed.
pub fn updated(
    history: &[HistoryEntry],
    verified: &Verified,
    outlines: &Outlines,
) -> Vec<HistoryEntry> {
    let previous = history.first().map(|entry| entry.name.as_str());
    if previous == Some(&verified.rendering) {
        return history.to_vec();
    }
    let nothing = Rendering::default();
    let rendering = |name: Option<&str>| {
        let outline = name.and_then(|name| outlines.get(name));
        outline.map_or(&nothing, |outline| &outline.rendering)
    };
    let paths = forecast(rendering(previous), rendering(Some(&verified.rendering))).paths;
    let latest = HistoryEntry {
        name: verified.rendering.clone(),
        verified_at: verified.at,
        path_count: paths.len() as i64,
        paths: paths
            .iter()
            .take(MOST_PATHS)
            .map(ToString::to_string)
            .collect(),
    };
    let earlier = history
        .iter()
        .filter(|entry| entry.name != verified.rendering);
    [latest]
        .into_iter()
        .chain(earlier.cloned())
        .take(LONGEST)
        .collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::outline::tests::outline;

    /// Each rendering's name lists its files.
    fn after(names: &[String]) -> Vec<HistoryEntry> {
        let known = Vec::from_iter(names.iter().map(|name| outline(name.split(' '))));
        let outlines = names.iter().map(String::as_str).zip(&known).collect();
        names.iter().fold(Vec::new(), |history, name| {
            let verified = Verified {
                rendering: name.clone(),
                at: Timestamp::UNIX_EPOCH,
            };
            updated(&history, &verified, &outlines)
        })
    }

    #[test]
    fn each_rendering_is_listed_once_with_what_it_changed() {
        let history = after(&["a", "a b", "a b", "a=2 c", "a"].map(str::to_owned));
        let lines = history
            .iter()
            .map(|entry| format!("{}: {}", entry.name, entry.paths.join(" ")));
        assert_eq!(
            Vec::from_iter(lines),
            ["a: /a /c", "a=2 c: /a /b /c", "a b: /b"]
        );
    }

    #[test]
    fn the_last_ten_are_kept() {
        let history = after(&Vec::from_iter((1..=12).map(|number| number.to_string())));
        assert_eq!(history.len(), 10);
        assert_eq!(history[0].name, "12");
        assert_eq!(history[9].name, "3");
    }
}
