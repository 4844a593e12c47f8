//! Says beforehand which files would keep a rollout at its canary.

use mcfgd_analysis::plan::unread_files;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{Origin, Rendering},
};

use crate::{
    forecast::{forecast, needs_loading},
    outline::Outline,
};

/// `verified` is the pool's last verified rendering, whose files hold nothing up.
pub fn warn(verified: &Outline, new: &Rendering, found: &mut Diagnostics) {
    let (from, to) = (&verified.rendering, &Outline::new(new.clone()).rendering);
    let actions = forecast(from, to).planned;
    for (rendering, is_removal) in [(new, false), (from, true)] {
        for file in unread_files(rendering, &actions) {
            if !needs_loading(from, to, &file.path)
                || (is_removal && origin(to, &file.path).is_some())
            {
                continue;
            }
            let subject = if is_removal { "the removal of " } else { "" };
            let cause = format!(
                "no policy restarts {} for {subject}{}, so the rollout would stay at its canary",
                file.unit, file.path
            );
            let warning = Diagnostic::warning(cause).help(file.remedy());
            found.extend(origin(rendering, &file.path).map(|origin| origin.blame(warning)));
        }
    }
}

fn origin<'a>(rendering: &'a Rendering, path: &HostPath) -> Option<&'a Origin> {
    let mut origins = rendering.origins();
    origins
        .find(|(other, _)| *other == path)
        .map(|(_, origin)| origin)
}
