//! Each effect of the machine, as it is performed on the real node.

use std::time::Duration;

use mcfgd_core::{
    model::Action,
    stored::{Form, Item, Journal, LogLine, Phase, Step},
};
use mcfgd_engine::{
    Event, Fault, Host,
    admit::Confirmation,
    machine::{Effect, Files, Observation},
};
use mcfgd_host::{RunningKernel, Spares, Target, logs, systemd::Job};

use super::{kernel, node::LocalNode, reboot, services, session::Session};

const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

pub async fn perform(
    session: &mut Session<'_>,
    effect: &Effect,
    journal: &Journal,
) -> Result<Observation, Fault> {
    let node = session.node;
    let has_services = session.has_services();
    // The change may be what has taken the bus away.
    node.systemd.allow_revival(true);
    match effect {
        Effect::Inspect => inspect(session, journal),
        Effect::WaitAndInspect => {
            tokio::time::sleep(OUTAGE_PAUSE).await;
            inspect(session, journal)
        }
        Effect::SaveElsewhere => {
            if let Err(error) = session.store.fallback.save_rollback(journal) {
                node.tell(Event::Trouble(&error.to_string()));
            }
            Ok(Observation::SavedElsewhere)
        }
        Effect::Write => write(session, journal),
        Effect::FetchLog => Ok(Observation::LogFetched(fetch_log(session, journal).await)),
        Effect::DiscardSpares => {
            // The change has had its verdict, which a leftover must not overturn.
            if let Err(error) = spares(session, journal).and_then(|spares| spares.discard()) {
                node.tell(Event::Trouble(&error.to_string()));
            }
            if journal.reboots()
                && !reboot::is_only_witness(session, journal)
                && let Err(fault) = reboot::remove(&node.root)
            {
                node.tell(Event::Trouble(&fault.to_string()));
            }
            Ok(Observation::SparesDiscarded)
        }
        Effect::Arm if node.root.is_live() && journal.phase == Phase::Write => {
            reboot::arm(session, journal).await
        }
        Effect::StopKubelet if !has_services => Ok(Observation::KubeletStopped),
        _ if !has_services => Ok(Observation::TooEarly),
        Effect::StopKubelet => Ok(
            match services::run_job(node, Job::Stop, journal.baseline.kubelet_unit()).await? {
                Observation::ActionDone => Observation::KubeletStopped,
                failed => failed,
            },
        ),
        Effect::Run(action) => services::run(node, action, journal).await,
        Effect::Confirm => match confirm(node, &journal.record.config).await {
            Confirmation::NotAsked | Confirmation::Confirmed(_) => Ok(Observation::Confirmed),
            Confirmation::Withdrawn => Ok(Observation::Withdrawn),
            Confirmation::Unknown(error) => Err(error.into()),
        },
        Effect::Arm => reboot::arm(session, journal).await,
        Effect::Reboot => reboot::reboot(session, journal).await,
        Effect::SettleKernel => {
            let report =
                RunningKernel::of(&node.root).map(|kernel| kernel::settle(&kernel, journal));
            Ok(Observation::KernelSettled(report.unwrap_or_default()))
        }
        Effect::Revive => services::revive(node, journal, &session.now().moment.boot).await,
        // The driver sees to these itself.
        Effect::Save | Effect::Verify | Effect::Close | Effect::Suspend(_) => {
            Ok(Observation::TooEarly)
        }
    }
}

/// Asks the API server whether the node's assignment is still `config`.
pub async fn confirm(node: &LocalNode, config: &str) -> Confirmation {
    if !node.root.is_live() {
        return Confirmation::NotAsked;
    }
    match async { node.required_api().await?.confirm(config).await }.await {
        Ok(Some(limits)) => Confirmation::Confirmed(limits),
        Ok(None) => Confirmation::Withdrawn,
        Err(error) => Confirmation::Unknown(error),
    }
}

/// The revision's steps, but for a static pod's manifest that the platform has rewritten meanwhile.
fn steps<'s>(session: &'s Session, journal: &Journal) -> Vec<&'s Step> {
    let was_regenerated = |step: &Step| {
        let is_foreign = |found: Option<Item>| {
            [&step.before, &step.after]
                .iter()
                .all(|ours| !Item::alike(ours.as_ref(), found.as_ref()))
        };
        journal.regenerated.contains(&step.path)
            && session.node.root.item(&step.path).is_ok_and(is_foreign)
    };
    all_steps(session)
        .filter(|step| !was_regenerated(step))
        .collect()
}

fn all_steps<'s>(session: &'s Session) -> impl Iterator<Item = &'s Step> {
    session
        .revision
        .iter()
        .flat_map(|revision| &revision.content.steps)
}

/// What a path should hold in the journal's direction, and what it holds in the other.
struct Sides<'s> {
    wanted: Option<&'s Item>,
    other: Option<&'s Item>,
}

fn sides<'s>(step: &'s Step, journal: &Journal) -> Sides<'s> {
    let (before, after) = (step.before.as_ref(), step.after.as_ref());
    if journal.is_rollback() {
        Sides {
            wanted: before,
            other: after,
        }
    } else {
        Sides {
            wanted: after,
            other: before,
        }
    }
}

fn inspect(session: &Session, journal: &Journal) -> Result<Observation, Fault> {
    if let Some(failed) = reboot::rescued(session, journal)? {
        return Ok(failed);
    }
    let mut files = Files::InPlace;
    for step in steps(session, journal) {
        let Sides { wanted, other } = sides(step, journal);
        files = match session.node.root.item(&step.path) {
            Ok(found) if Item::alike(found.as_ref(), wanted) => files,
            // A folder that is not empty is never removed.
            Ok(Some(Item {
                form: Form::Folder, ..
            })) if wanted.is_none() => files,
            Ok(found) if Item::alike(found.as_ref(), other) => Files::Reverted,
            _ if files == Files::Reverted => files,
            _ => Files::Altered,
        };
    }
    let has_permit = journal.needs_permit && session.store.fallback.has_permit()?;
    Ok(Observation::Inspected { files, has_permit })
}

/// A change that nothing checks after it is written needs none.
fn spares<'s>(
    session: &'s Session,
    journal: &Journal,
) -> Result<Spares<'s>, mcfgd_host::DiskError> {
    let steps = if journal.needs_permit {
        all_steps(session).collect()
    } else {
        Vec::new()
    };
    Spares::of(&session.node.root, &steps)
}

fn write(session: &mut Session, journal: &Journal) -> Result<Observation, Fault> {
    let is_untouched = session
        .revision
        .as_mut()
        .is_some_and(|open| std::mem::take(&mut open.is_untouched));
    let root = &session.node.root;
    let steps = steps(session, journal);
    let mut targets: Vec<Target> = steps
        .iter()
        .map(|step| (&step.path, sides(step, journal).wanted))
        .collect();
    if journal.phase == Phase::Write {
        targets.extend(journal.resets.iter().map(|path| (path, None)));
    }
    let spares = spares(session, journal)?;
    if journal.is_rollback() {
        spares.restore(&targets)?;
    } else {
        spares.keep()?;
        if is_untouched {
            mcfgd_host::converge(root, &targets)?
        } else {
            mcfgd_host::reconverge(root, &targets)?
        }
    }
    Ok(Observation::Written)
}

async fn fetch_log(session: &Session<'_>, journal: &Journal) -> Vec<LogLine> {
    let Some(rollback) = journal.rollback() else {
        return Vec::new();
    };
    let (Some(name), Some(until)) = (&rollback.failure.unit, rollback.log_until) else {
        return Vec::new();
    };
    // Without systemd's word, a line or two of the rollback may be quoted as well.
    let mut restarted = None;
    if !session.is_early_boot && journal.actions.contains(&Action::Restart(name.clone())) {
        restarted = session.node.systemd.unit(name).await.ok();
    }
    let query = logs::Query {
        unit: name,
        period: journal.record.time..until,
        later_invocation: restarted.as_ref().map(|unit| unit.invocation.as_str()),
    };
    session.last_lines(&query).await
}
