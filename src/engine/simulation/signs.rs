//! The simulated node's health signs, and the outages that strike them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    future::poll_fn,
    mem,
    rc::Rc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, stream};
use mcfgd_core::stored::{
    Answer, Baseline, Doubt, Failure, Health, Pull, Sign, Trial, WorkingTrial,
};

use super::world::{AGENT, Quality, UNITS, Version, World};
use crate::gate::{Look, Series, Terms, Trigger, Watch};

pub const TRIGGERS: [&str; 5] = [CHANGE, ROLLBACK, NEXT_START, SOAK_END, RECHECK];
const CHANGE: &str = "a gate followed a change";
const ROLLBACK: &str = "a gate followed a rollback";
const NEXT_START: &str = "a gate followed a later start";
const SOAK_END: &str = "a gate followed a soak";
const RECHECK: &str = "a doubt was looked at again";
const REGISTRY: &str = "registry";

/// For each sign and each version that all its readers had loaded, whether the sign held at the last look.
pub type Seen = Rc<RefCell<BTreeMap<(Sign, Version), bool>>>;

/// It ends in the middle of its last gate, as a real one would.
pub struct Outage {
    sign: Sign,
    pub gates: u32,
}

/// What a node must show to count as verified. A registry is asked only if it answered before.
pub fn essential_signs() -> impl Iterator<Item = Sign> {
    let units = UNITS[..AGENT]
        .iter()
        .map(|unit| Sign::Unit((*unit).to_owned()));
    units.chain([Sign::TrialPod, Sign::Node])
}

impl World {
    pub fn baseline(&self) -> Baseline {
        let health = |index| {
            if self.is_up(index) {
                Health::Healthy
            } else {
                Health::Failing
            }
        };
        let pull = Pull {
            image: String::new(),
            answer: Answer::Served,
        };
        let worked = Trial::Worked(WorkingTrial::default());
        Baseline {
            units: (0..AGENT)
                .map(|index| (UNITS[index].to_owned(), health(index)))
                .collect(),
            other_units: (0..UNITS.len())
                .filter(|index| self.is_up(*index))
                .map(|index| UNITS[index].to_owned())
                .collect(),
            trial: if self.starts_pods() {
                worked
            } else {
                Trial::DidNotWork
            },
            api_trouble: self.is_away(&Sign::ApiServer).then(String::new),
            pulls: (!self.is_away(&registry()))
                .then(|| (REGISTRY.to_owned(), pull))
                .into_iter()
                .collect(),
            ..Baseline::default()
        }
    }

    pub fn is_up(&self, service: usize) -> bool {
        !self.services[service].is_stopped && !self.has_loaded(service, Quality::Bad)
    }

    pub fn has_loaded(&self, service: usize, quality: Quality) -> bool {
        let loaded = self.services[service].loaded;
        service != AGENT
            && loaded
                .iter()
                .any(|version| self.quality(*version) == quality)
    }

    pub fn starts_pods(&self) -> bool {
        (0..AGENT).all(|service| self.is_up(service)) && !self.has_loaded(0, Quality::Subtle)
    }

    fn is_away(&self, sign: &Sign) -> bool {
        self.outage
            .as_ref()
            .is_some_and(|outage| outage.sign == *sign)
    }

    pub fn watch_signs(&mut self, baseline: &Baseline, terms: &Terms) -> Watch<'static> {
        self.milestones.insert(match terms.trigger {
            Trigger::Change => CHANGE,
            Trigger::Rollback { .. } => ROLLBACK,
            Trigger::NextStart => NEXT_START,
            Trigger::SoakEnd => SOAK_END,
            Trigger::Recheck(_) => RECHECK,
        });
        self.begin_outage();
        let signs = match &terms.trigger {
            Trigger::Recheck(signs) => Vec::from_iter(signs.iter().cloned()),
            _ => {
                let units = BTreeSet::from_iter(baseline.units.keys().chain(&baseline.other_units))
                    .into_iter()
                    .cloned()
                    .map(Sign::Unit);
                units
                    .chain([Sign::Node, Sign::TrialPod])
                    .chain(baseline.pulls.keys().cloned().map(Sign::Pull))
                    .collect()
            }
        };
        let series = signs
            .into_iter()
            .map(|sign| self.series(sign, baseline, terms))
            .collect();
        self.outage.take_if(|outage| {
            outage.gates -= 1;
            outage.gates == 0
        });
        Watch {
            series,
            deadline: last_of_all().boxed_local(),
        }
    }

    /// Two outages that each spoil one attempt cannot be told from a bad change, so a version meets at most one.
    fn begin_outage(&mut self) {
        if self.outage.is_none() && self.hiccups() && self.had_outage.insert(self.stored_assignment)
        {
            self.outage = Some(Outage {
                sign: if self.random.bool() {
                    Sign::ApiServer
                } else {
                    registry()
                },
                gates: self.random.u32(1..8),
            });
        }
    }

    fn series(&mut self, sign: Sign, baseline: &Baseline, terms: &Terms) -> Series<'static> {
        let mut looks = vec![self.look(&sign, baseline, terms)];
        if matches!(&looks[0], Look::Doubted(doubt) if !doubt.sign.is_remote())
            && matches!(terms.trigger, Trigger::Change | Trigger::NextStart)
        {
            self.unprovable.insert(self.files[0]);
        }
        let is_ending = self.outage.as_ref().is_some_and(|outage| outage.gates == 1);
        if is_ending && matches!(looks[0], Look::Awaited(_) | Look::Hoped(_)) {
            looks.push(Look::Good);
        }
        self.log
            .push(format!("{:?}, {sign:?}: {looks:?}", terms.trigger));
        let is_loaded = self.services[..AGENT]
            .iter()
            .all(|service| service.loaded == self.files);
        let key = match &sign {
            Sign::ApiServer => Sign::Node,
            Sign::UntriedUnit(unit) => Sign::Unit(unit.clone()),
            other => other.clone(),
        };
        let key = is_loaded.then_some((key, self.files[0]));
        let seen = self.seen.clone();
        let note = move |look: Look| {
            seen.borrow_mut()
                .extend(key.clone().map(|key| (key, look == Look::Good)));
            Ok(look)
        };
        Series {
            sign,
            looks: stream::iter(looks).map(note).boxed_local(),
        }
    }

    fn look(&mut self, sign: &Sign, baseline: &Baseline, terms: &Terms) -> Look {
        let failure = Failure::of(sign.clone(), "it fails");
        let doubt = |sign: &Sign| Doubt::new(sign.clone(), "it fails");
        let is_recheck = matches!(terms.trigger, Trigger::Recheck(_));
        match sign {
            Sign::Unit(name) | Sign::UntriedUnit(name) => {
                let service = UNITS.iter().position(|unit| unit == name).unwrap();
                let flakes = terms.trigger == Trigger::Change
                    && self.has_loaded(service, Quality::Flaky)
                    && self.services[service].loaded == self.files
                    && self.random.u8(..4) == 0;
                match baseline.units.get(name) {
                    _ if self.is_up(service) && !flakes => Look::Good,
                    _ if is_recheck => Look::Doubted(doubt(sign)),
                    Some(Health::Failing) => Look::Doubted(doubt(&Sign::UntriedUnit(name.clone()))),
                    _ => Look::Bad(failure),
                }
            }
            Sign::TrialPod if self.has_no_room => Look::Doubted(doubt(sign)),
            Sign::TrialPod if self.starts_pods() => Look::Good,
            Sign::TrialPod if matches!(baseline.trial, Trial::Worked(_)) => Look::Bad(failure),
            Sign::TrialPod => Look::Doubted(doubt(sign)),
            Sign::Node if baseline.api_trouble.is_some() && !terms.has_old_files() => {
                Look::Doubted(doubt(&Sign::ApiServer))
            }
            Sign::Node | Sign::ApiServer if self.is_away(&Sign::ApiServer) => match terms.trigger {
                Trigger::Change => Look::Awaited(Failure::of(Sign::ApiServer, "it is away")),
                _ => Look::Hoped(doubt(&Sign::ApiServer)),
            },
            Sign::Pull(_) if self.is_away(sign) && is_recheck => Look::Doubted(doubt(sign)),
            Sign::Pull(_) if self.is_away(sign) => Look::Bad(failure.if_it_recurs()),
            _ => Look::Good,
        }
    }
}

/// Lets each series have its say first. None has more than two looks.
async fn last_of_all() {
    for _ in 0..2 {
        let mut has_yielded = false;
        let once = |context: &mut Context| {
            context.waker().wake_by_ref();
            if mem::replace(&mut has_yielded, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        };
        poll_fn(once).await;
    }
}

fn registry() -> Sign {
    Sign::Pull(REGISTRY.to_owned())
}
