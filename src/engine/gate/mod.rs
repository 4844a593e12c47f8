//! The health gate. [`run`] is the only way to a verdict, whatever the trigger.

mod look;

use std::collections::BTreeSet;

use futures_util::{FutureExt, StreamExt, stream};
use mcfgd_core::stored::{Baseline, Doubt, Evidence, Failure, Sign};

pub use self::look::{Look, Looks, Series, Terms, Trigger, Watch};
use crate::{fault::Fault, host::Host};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Causes stand before their effects.
    pub failures: Vec<Failure>,
    pub doubts: Vec<Doubt>,
    pub held: BTreeSet<Sign>,
    /// The signs that did not hold at every look.
    pub slow: BTreeSet<Sign>,
}

impl Verdict {
    /// For a gate that rolls nothing back, where a failure is a doubt too.
    pub fn all_doubts(&self) -> impl Iterator<Item = Doubt> {
        let failed = self.failures.iter().map(|failure| {
            Doubt::new(failure.sign.clone().unwrap_or(Sign::Change), &failure.cause)
        });
        failed.chain(self.doubts.iter().cloned())
    }

    pub fn evidence<'a>(&'a self, doubts: Vec<Doubt>, boot: &'a str) -> Evidence<'a> {
        Evidence {
            held: &self.held,
            doubts,
            boot,
        }
    }
}

enum Progress {
    Looked(usize, Result<Look, Fault>),
    TimeIsUp,
}

/// Watches the node until every sign in `baseline` holds, or it is clear that one does not.
pub async fn run(
    host: &mut impl Host,
    baseline: &Baseline,
    terms: &Terms,
) -> Result<Verdict, Fault> {
    let Watch { series, deadline } = host.watch(baseline, terms);
    let mut latest = Vec::from_iter(
        series
            .iter()
            .map(|series| (series.sign.clone(), Look::Settling)),
    );
    let numbered = series.into_iter().enumerate().map(|(index, series)| {
        series
            .looks
            .map(move |look| Progress::Looked(index, look))
            .boxed_local()
    });
    let deadline = deadline.into_stream().map(|()| Progress::TimeIsUp);
    let mut progress = stream::select_all(numbered.chain([deadline.boxed_local()]));
    let mut slow = BTreeSet::new();
    let mut is_late = false;
    while !is_decided(&latest, is_late, terms) {
        match progress.next().await {
            Some(Progress::Looked(index, look)) => {
                let look = look?;
                slow.extend(look.troubled_sign().cloned());
                latest[index].1 = look;
            }
            Some(Progress::TimeIsUp) => is_late = true,
            None => break,
        }
    }
    Ok(Verdict {
        slow,
        ..verdict(&latest, is_late)
    })
}

fn is_decided(latest: &[(Sign, Look)], is_late: bool, terms: &Terms) -> bool {
    let mut open = latest.iter().filter(|(_, look)| look.is_open(is_late));
    if !latest.iter().any(|(_, look)| matches!(look, Look::Bad(_))) {
        return open.next().is_none();
    }
    // After a rollback, it is the sign which caused it that tells whether the change is to blame.
    match &terms.trigger {
        Trigger::Rollback { cause: Some(cause) } => !open.any(|(sign, _)| sign.is_like(cause)),
        _ => true,
    }
}

fn verdict(latest: &[(Sign, Look)], is_late: bool) -> Verdict {
    let mut verdict = Verdict::default();
    let mut overdue = Vec::new();
    for (sign, look) in latest {
        match look {
            _ if look.is_open(is_late) => {}
            Look::Bad(failure) => verdict.failures.push(failure.clone()),
            Look::Awaited(failure) => overdue.push(failure.clone()),
            Look::Hoped(doubt) | Look::Doubted(doubt) => {
                if !verdict.doubts.iter().any(|known| known.sign == doubt.sign) {
                    verdict.doubts.push(doubt.clone());
                }
            }
            Look::Good | Look::Settling => {}
        }
        if latest
            .iter()
            .all(|(other, look)| other != sign || *look == Look::Good)
        {
            verdict.held.insert(sign.clone());
        }
    }
    verdict.failures.extend(overdue);
    verdict
}

#[cfg(test)]
mod tests {
    use super::{Look::*, *};

    fn failure(cause: &str) -> Failure {
        Failure::of(Sign::Unit(cause.to_owned()), cause)
    }

    /// The causes and the number of doubts, once the gate has decided.
    fn outcome(looks: &[Look], is_late: bool, trigger: Trigger) -> Option<(String, usize)> {
        let signs = ["a", "b", "c"].map(|name| Sign::Unit(name.to_owned()));
        let latest = Vec::from_iter(signs.into_iter().zip(looks.iter().cloned()));
        let Verdict {
            failures, doubts, ..
        } = verdict(&latest, is_late);
        let causes = String::from_iter(failures.into_iter().map(|failure| failure.cause));
        is_decided(&latest, is_late, &Terms::new(trigger)).then_some((causes, doubts.len()))
    }

    #[test]
    fn the_verdict_waits_for_every_series_but_not_after_a_failure() {
        let doubt = || Doubt::new(Sign::Change, "doubt");
        let is = |causes: &str, doubts| Some((causes.to_owned(), doubts));
        for (latest, in_time, late) in [
            (vec![Good, Good], is("", 0), is("", 0)),
            (vec![Settling, Bad(failure("a"))], is("a", 0), is("a", 0)),
            (vec![Settling, Awaited(failure("a"))], None, None),
            (
                vec![Hoped(doubt()), Awaited(failure("a")), Awaited(failure("b"))],
                None,
                is("ab", 1),
            ),
            (vec![Good, Hoped(doubt())], None, is("", 1)),
            (vec![Good, Doubted(doubt())], is("", 1), is("", 1)),
        ] {
            let outcomes = [false, true].map(|is_late| outcome(&latest, is_late, Trigger::Change));
            assert_eq!(outcomes, [in_time, late], "{latest:?}");
        }
    }

    #[test]
    fn a_rollback_waits_for_the_sign_that_caused_it() {
        let after = |unit: &str| Trigger::Rollback {
            cause: Some(Sign::Unit(unit.to_owned())),
        };
        let latest = [Settling, Bad(failure("b")), Good];
        assert_eq!(outcome(&latest, false, after("a")), None);
        assert_eq!(
            outcome(&latest, false, after("c")),
            Some(("b".to_owned(), 0))
        );
    }
}
