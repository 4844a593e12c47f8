//! Whether a change may start now. [`admit`] is pure, and has every rule for that.

use std::{fmt, time::Duration};

use mcfgd_analysis::settings::{self, Settings, Source};
use mcfgd_api::ApiError;
use mcfgd_core::{
    base::{Diagnostic, HostPath},
    model::{Closed, DisruptionLimits, Schedule},
    stored::{Blame, Intent, Moment, Now, State},
};

use crate::state::Transitions;

/// How soon the daemon looks again at the pods that hold a change up.
const PODS_RECHECK: Duration = Duration::from_secs(15);

/// What matters about a planned change before it starts.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The rendering's name.
    pub config: String,
    pub purpose: Purpose,
    pub asker: Asker,
    pub disruption: Disruption,
    /// It comes from the stored assignment, and the node does not have it yet.
    pub is_assigned: bool,
    /// The node and its records are as it asks already.
    pub changes_nothing: bool,
    pub intent: Intent,
    pub from_cluster: bool,
    pub record: RecordLifetime,
    /// Those that are stored with the assignment.
    pub limits: DisruptionLimits,
    /// Why it could cost pods at this moment, through no fault of its own.
    pub costs_pods: Option<Diagnostic>,
}

/// Whether the record of a change would last as long as its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordLifetime {
    /// As far as can be told, the state folder outlives a boot.
    Persistent,
    /// It is lost with the next boot, and so is every file that the change writes.
    Volatile,
    /// It is lost with the next boot, and this file is not.
    ShorterThan(HostPath),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To give the node what its manifests, the cluster or a command ask for.
    Change,
    /// To put back what is applied already.
    Repair,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asker {
    /// A command, whose user approves of what the plan says.
    Person,
    /// A command that waits for its drain. What it finds now may not be what its user saw.
    WaitingCommand,
    Daemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    None,
    Drain,
    Reboot,
}

/// What the API server has just said about the stored assignment.
#[derive(Clone, Debug)]
pub enum Confirmation {
    NotAsked,
    /// With the limits as they are now.
    Confirmed(DisruptionLimits),
    Withdrawn,
    Unknown(ApiError),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    Go,
    /// Ask again when something changes, and at `until` if that is given.
    Wait {
        why: Why,
        until: Option<Moment>,
    },
    Refuse(Diagnostic),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    Paused,
    /// Drift never causes a Drain or a Reboot.
    DisruptiveRepair,
    RolledBack {
        config: String,
        cause: String,
        blame: Blame,
    },
    /// The last attempt failed, though the change may be good.
    Retry {
        config: String,
        cause: String,
        blame: Blame,
    },
    NeedsApproval,
    OutsideWindow(Closed),
    PoolPaused,
    Withdrawn {
        config: String,
    },
    /// With why the API server could not be asked.
    Unconfirmed(String),
    /// With what would become of them, or why that is not known.
    Pods(String),
}

impl Proposal {
    /// An assignment that was stored before an outage or a restart may have been withdrawn since.
    pub fn needs_confirmation(&self) -> bool {
        self.is_assigned && (self.asker != Asker::Person || self.disruption != Disruption::None)
    }
}

pub fn admit(
    state: &State,
    proposal: &Proposal,
    confirmation: &Confirmation,
    settings: &Settings,
    now: &Now,
) -> Admission {
    // Only the first rule that applies is told, and a pause must not hide a failure.
    let rule = disruptive_repair(proposal)
        .or_else(|| forgetful(state, proposal).map(Admission::Refuse))
        .or_else(|| rolled_back(state, proposal, now))
        .or_else(|| unapproved(state, proposal, settings))
        .or_else(|| paused(state, proposal))
        .or_else(|| untimely(proposal, confirmation, settings, now))
        .or_else(|| costs_pods(proposal, now))
        .or_else(|| unconfirmed(proposal, confirmation));
    rule.unwrap_or(Admission::Go)
}

fn wait(why: Why) -> Option<Admission> {
    Some(Admission::Wait { why, until: None })
}

fn paused(state: &State, proposal: &Proposal) -> Option<Admission> {
    if !state.paused || proposal.purpose == Purpose::Reset {
        return None;
    }
    if proposal.asker == Asker::Daemon {
        return wait(Why::Paused);
    }
    let refusal = Diagnostic::error("mcfgd is paused on this node").help("run `mcfgd resume`");
    Some(Admission::Refuse(refusal))
}

fn disruptive_repair(proposal: &Proposal) -> Option<Admission> {
    if proposal.purpose == Purpose::Repair && proposal.disruption != Disruption::None {
        return wait(Why::DisruptiveRepair);
    }
    None
}

/// A node that forgets its changes would reboot for the same one for ever, and could never restore an original.
pub fn forgetful(state: &State, proposal: &Proposal) -> Option<Diagnostic> {
    const REMEDY: &str = "make /etc/mcfgd and /var/lib/mcfgd persistent, as \"Hosts that forget\" in docs/installing.md shows";
    let reboots = proposal.disruption == Disruption::Reboot;
    let folder = settings::STATE;
    let refusal = match &proposal.record {
        RecordLifetime::Volatile | RecordLifetime::ShorterThan(_) if reboots => {
            format!(
                "the change needs a Reboot, and {folder} is kept in memory, so mcfgd would forget it"
            )
        }
        RecordLifetime::ShorterThan(path) if proposal.purpose == Purpose::Change => {
            format!(
                "{path} would outlive the record of its original, since {folder} is kept in memory"
            )
        }
        _ if reboots && state.has_forgotten_a_reboot() => {
            let refusal = "the change needs a Reboot, and mcfgd lost its state during the last one";
            let remedy = format!("{REMEDY}; `mcfgd resume` allows one more reboot");
            return Some(Diagnostic::error(refusal).help(remedy));
        }
        _ => return None,
    };
    Some(Diagnostic::error(refusal).help(REMEDY))
}

/// Whether no person has asked for this. A drain under way shows that one has, unless a reboot was added since.
fn is_unattended(state: &State, proposal: &Proposal) -> bool {
    let was_approved = state
        .drain()
        .is_some_and(|drain| drain.reboots || proposal.disruption != Disruption::Reboot);
    proposal.asker != Asker::Person && proposal.purpose != Purpose::Repair && !was_approved
}

fn rolled_back(state: &State, proposal: &Proposal, now: &Now) -> Option<Admission> {
    let earlier = state.rolled_back.as_ref()?;
    if earlier.config != proposal.config || !is_unattended(state, proposal) {
        return None;
    }
    let config = earlier.config.clone();
    let cause = earlier.cause.clone();
    let blame = earlier.blame;
    let Some(moment) = &earlier.retry_at else {
        return wait(Why::RolledBack {
            config,
            cause,
            blame,
        });
    };
    // On a node that is still unwell, the gate would no longer ask for the sign that failed.
    let is_unwell = earlier.sign.as_ref().is_some_and(|failed| {
        state.proof.broken().is_some()
            || state
                .proof
                .open_signs()
                .iter()
                .any(|open| failed.is_like(open))
    });
    let until = Some(moment.clone()).filter(|moment| !now.until(moment).is_zero());
    (is_unwell || until.is_some()).then_some(Admission::Wait {
        why: Why::Retry {
            config,
            cause,
            blame,
        },
        until,
    })
}

/// One push to a shared folder must not take a fleet down. In a cluster, the controller sees to that.
fn unapproved(state: &State, proposal: &Proposal, settings: &Settings) -> Option<Admission> {
    let needs_a_person = settings.source == Source::Directory && !settings.unattended_disruption;
    if needs_a_person && proposal.disruption != Disruption::None && is_unattended(state, proposal) {
        return wait(Why::NeedsApproval);
    }
    None
}

/// A Drain or a Reboot begins only in a maintenance window, and not while the node's pool stands still.
fn untimely(
    proposal: &Proposal,
    confirmation: &Confirmation,
    settings: &Settings,
    now: &Now,
) -> Option<Admission> {
    let goes_back = proposal.purpose == Purpose::Reset
        || proposal.intent.rollback_to.as_ref() == Some(&proposal.config);
    if proposal.disruption == Disruption::None || goes_back {
        return None;
    }
    let limits = match confirmation {
        Confirmation::Confirmed(limits) => limits,
        _ => &proposal.limits,
    };
    let closed = Schedule(&[&limits.windows, &settings.maintenance_windows]).closed(now.wall);
    match closed {
        Some(closed) if !limits.urgent => {
            let wait = closed
                .opens
                .map(|opens| opens.duration_since(now.wall).unsigned_abs());
            Some(Admission::Wait {
                why: Why::OutsideWindow(closed),
                until: wait.map(|wait| now.after(wait)),
            })
        }
        _ if limits.paused => wait(Why::PoolPaused),
        _ => None,
    }
}

fn costs_pods(proposal: &Proposal, now: &Now) -> Option<Admission> {
    let harm = proposal.costs_pods.as_ref()?;
    Some(match proposal.asker {
        Asker::Person => Admission::Refuse(harm.clone()),
        Asker::Daemon | Asker::WaitingCommand => Admission::Wait {
            why: Why::Pods(harm.to_string()),
            until: Some(now.after(PODS_RECHECK)),
        },
    })
}

fn unconfirmed(proposal: &Proposal, confirmation: &Confirmation) -> Option<Admission> {
    let why = match confirmation {
        Confirmation::NotAsked | Confirmation::Confirmed(_) => return None,
        Confirmation::Withdrawn => Why::Withdrawn {
            config: proposal.config.clone(),
        },
        Confirmation::Unknown(error) => Why::Unconfirmed(error.to_string()),
    };
    if proposal.asker != Asker::Person {
        return wait(why);
    }
    let remedy = "try again when the daemon runs and the API server answers";
    Some(Admission::Refuse(
        Diagnostic::error(why.to_string()).help(remedy),
    ))
}

impl Why {
    /// Whether the node should have its pods back while it waits.
    pub fn ends_a_drain(&self) -> bool {
        matches!(self, Self::OutsideWindow(_) | Self::PoolPaused)
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("paused until `mcfgd resume`"),
            Self::DisruptiveRepair => f.write_str("a repair never drains or reboots the node"),
            Self::RolledBack {
                config,
                cause,
                blame,
            } => {
                let remedy = match blame {
                    Blame::Change => "correct it, or retry with `mcfgd apply`",
                    _ => "retry with `mcfgd apply`",
                };
                write!(
                    f,
                    "{config} was rolled back{}: {cause}; {remedy}",
                    because(*blame)
                )
            }
            Self::Retry {
                config,
                cause,
                blame,
            } => {
                let when = match blame {
                    Blame::Elsewhere => "once the node is well",
                    _ => "soon",
                };
                write!(
                    f,
                    "{config} was rolled back{}: {cause}; the daemon tries again {when}",
                    because(*blame)
                )
            }
            Self::NeedsApproval => f.write_str(
                "the change needs a drain or a reboot, and waits for `mcfgd apply` \
                 (or for `unattendedDisruption: true`)",
            ),
            Self::OutsideWindow(closed) => {
                write!(f, "the change needs a drain or a reboot, and {closed}")
            }
            Self::PoolPaused => f.write_str(
                "the change needs a drain or a reboot, and the pool's rollout stands still",
            ),
            Self::Pods(harm) => write!(f, "waiting, because {harm}"),
            Self::Withdrawn { config } => write!(f, "the cluster no longer asks for {config}"),
            Self::Unconfirmed(cause) => {
                write!(f, "the change waits until the cluster confirms it: {cause}")
            }
        }
    }
}

fn because(blame: Blame) -> &'static str {
    match blame {
        Blame::Host => " because the host failed",
        Blame::Chance => ", perhaps by chance",
        Blame::Change | Blame::Elsewhere | Blame::Withdrawal => "",
    }
}
