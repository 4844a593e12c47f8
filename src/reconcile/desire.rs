//! From a goal to the rendering that the node should have.

use super::{Fault, Goal, folder, work::Work};
use crate::{
    base::{Diagnostic, Diagnostics, text},
    host::Holder,
    model::{MASTER, Rendering, WORKER},
    plan,
    render::{self, Skipped},
    settings::{self, Source},
    store::{Hold, Intent, Record},
};

#[derive(Default)]
pub struct Desire {
    /// `None` while there is nothing to go by.
    pub rendering: Option<Rendering>,
    /// The name of the source's own rendering, which a hold overrules.
    pub input: Option<String>,
    pub skipped: Vec<Skipped>,
    pub intent: Intent,
    pub from_cluster: bool,
}

impl Work<'_> {
    /// The rendering is only for finding more faults if `found` gains an error.
    pub fn desire(
        &mut self,
        goal: &Goal,
        by: Holder,
        found: &mut Diagnostics,
    ) -> Result<Desire, Fault> {
        let standing = Intent {
            hold: self.state.hold.clone(),
            ..Intent::default()
        };
        let intent = self
            .state
            .drain
            .as_ref()
            .map_or(standing.clone(), |drain| drain.intent.clone());
        match goal {
            Goal::Repair => Ok(self.desire_of(
                self.state
                    .current
                    .as_ref()
                    .map(|_| self.ledger.rendering.clone()),
                standing,
            )),
            Goal::Reset => Ok(self.nothing()),
            Goal::Source | Goal::Follow { .. } if intent.reset => Ok(self.nothing()),
            Goal::Revision(number) => {
                // Faults in the source do not matter here: they may be the reason for going back.
                let input = self
                    .source(None, Intent::default(), by, &mut Diagnostics::default())?
                    .input;
                let Some(Record {
                    revision: Some(revision),
                    config,
                    ..
                }) = self.earlier(*number, found).cloned()
                else {
                    return Ok(Desire::default());
                };
                let rendering = self.store.revision(&revision)?.ledger.rendering;
                let hold = (input.as_ref() != Some(&config)).then_some(Hold {
                    revision,
                    config,
                    input,
                });
                Ok(self.desire_of(
                    Some(rendering),
                    Intent {
                        hold,
                        ..Intent::default()
                    },
                ))
            }
            Goal::Source | Goal::Follow { .. } | Goal::Edit(_) => {
                let edit = if let Goal::Edit(edit) = goal {
                    Some(edit)
                } else {
                    None
                };
                // Faults in the source may be the very reason for the rollback that the node is draining for.
                let is_rolling_back =
                    edit.is_none() && intent.hold.is_some() && intent.hold != self.state.hold;
                let mut ignored = Diagnostics::default();
                let faults = if is_rolling_back {
                    &mut ignored
                } else {
                    &mut *found
                };
                let mut desire = self.source(
                    edit,
                    Intent {
                        reset: false,
                        ..intent
                    },
                    by,
                    faults,
                )?;
                // An edit says what is wanted now, even if it leaves the folder as it was.
                let is_overruled = |hold: &mut Hold| edit.is_some() || desire.input != hold.input;
                desire
                    .intent
                    .hold
                    .take_if(|hold| desire.input.is_some() && is_overruled(hold));
                if let Some(hold) = desire.intent.hold.as_ref().filter(|_| !found.has_errors()) {
                    if by == Holder::Command && matches!(goal, Goal::Source) {
                        let held = format!(
                            "a rollback holds the node at revision {}",
                            hold.revision.number
                        );
                        found.push(
                            Diagnostic::warning(held)
                                .help("change the manifests, or run `mcfgd resume`"),
                        );
                    }
                    desire.rendering = Some(match hold.config == self.ledger.rendering.name {
                        true => self.ledger.rendering.clone(),
                        false => self.store.revision(&hold.revision)?.ledger.rendering,
                    });
                }
                Ok(desire)
            }
        }
    }

    pub fn desire_of(&self, rendering: Option<Rendering>, intent: Intent) -> Desire {
        Desire {
            rendering,
            intent,
            from_cluster: self.state.from_cluster,
            ..Desire::default()
        }
    }

    /// What the state takes on from a desire that needs no change.
    pub fn take_on(&mut self, desire: &Desire) {
        self.state.hold.clone_from(&desire.intent.hold);
        self.state.paused |= desire.intent.reset;
        self.state.from_cluster = desire.from_cluster;
    }

    fn nothing(&mut self) -> Desire {
        let rendering = render::merge(&[], &[], &self.role(), &mut Diagnostics::default());
        self.desire_of(
            Some(rendering),
            Intent {
                reset: true,
                ..Intent::default()
            },
        )
    }

    /// In a cluster, the pool's name.
    pub fn role(&mut self) -> String {
        let in_pool = self.node.settings.source == Source::Cluster && self.state.from_cluster;
        let pool = Some(&self.ledger.rendering.role).filter(|pool| in_pool && !pool.is_empty());
        if let Some(role) = self
            .node
            .role
            .as_ref()
            .or(pool)
            .or(self.node.settings.role.as_ref())
        {
            return role.clone();
        }
        // It stays so, since the pod's manifest is away for a moment during an upgrade.
        if !self.state.master {
            let (disk, kubelet) = self.look();
            self.state.master = plan::runs_control_plane(&disk, &kubelet);
            self.looked.set(Some((disk, kubelet)));
        }
        if self.state.master { MASTER } else { WORKER }.to_owned()
    }

    fn source(
        &mut self,
        edit: Option<&folder::Edit>,
        mut intent: Intent,
        by: Holder,
        found: &mut Diagnostics,
    ) -> Result<Desire, Fault> {
        found.extend(self.node.settings_faults.clone());
        let from_cluster = self.node.settings.source == Source::Cluster;
        let (rendering, skipped) = if from_cluster {
            if edit.is_some() {
                let source = format!(
                    "this node takes its objects from the cluster (`source: cluster` in {})",
                    settings::FILE
                );
                found.push(
                    Diagnostic::error(source).help("use `kubectl apply` and `kubectl delete`"),
                );
            }
            (self.assigned(by, found)?, Vec::new())
        } else {
            let role = self.role();
            if self.node.role.is_some() && self.node.root.is_live() && by == Holder::Command {
                let once = Diagnostic::warning(
                    "--role holds for this command only, and a running daemon goes by its own role",
                );
                found.push(once.help(format!("set `role: {role}` in {}", settings::FILE)));
            }
            let (objects, accident) = folder::objects(
                &self.node.root,
                &self.ledger,
                &mut intent.edits,
                edit,
                found,
            );
            let render::Rendered { rendering, skipped } = render::render(&objects, &role, found);
            // A rollback brings back files that the folder is known not to have.
            let is_held = edit.is_none()
                && self
                    .state
                    .hold
                    .as_ref()
                    .is_some_and(|hold| hold.input.as_ref() == Some(&rendering.name));
            found.extend(accident.filter(|_| !is_held));
            (Some(rendering), skipped)
        };
        let input = rendering
            .as_ref()
            .filter(|_| !found.has_errors())
            .map(|rendering| rendering.name.clone());
        Ok(Desire {
            rendering,
            input,
            skipped,
            intent,
            from_cluster,
        })
    }

    fn assigned(&self, by: Holder, found: &mut Diagnostics) -> Result<Option<Rendering>, Fault> {
        let assignment = self.store.assignment()?;
        if let Some((name, cause)) = assignment.invalid {
            found.push(Diagnostic::error(format!("{name} cannot be used: {cause}")));
            return Ok(None);
        }
        let Some(rendering) = assignment.rendering else {
            return Ok(None);
        };
        let keeps = |claim: &plan::Claim| match claim.patched {
            true => self.ledger.rendering.static_pod_patches.iter().all(|old| {
                rendering
                    .static_pod_patches
                    .iter()
                    .any(|new| new.target == old.target)
            }),
            false => rendering.entries.contains_key(&claim.declared),
        };
        let dropped: Vec<_> = self
            .ledger
            .owned
            .values()
            .filter(|owned| !keeps(&owned.claim))
            .map(|o| &o.claim.declared)
            .collect();
        if by == Holder::Daemon
            && !self.state.from_cluster
            && !dropped.is_empty()
            && self.state.drain.is_none()
        {
            let first = format!(
                "{}, this node's first rendering from the cluster, would remove {}",
                rendering.name,
                text::list(dropped)
            );
            found.push(
                Diagnostic::error(first)
                    .help("add their objects to the cluster, or accept the removal with `mcfgd apply` on the node"),
            );
        }
        Ok(Some(rendering))
    }

    fn earlier(&self, number: Option<u64>, found: &mut Diagnostics) -> Option<&Record> {
        let mut held = self
            .state
            .history
            .iter()
            .rev()
            .filter(|record| record.held() && record.revision.is_some());
        let record = match number {
            Some(_) => held.find(|record| record.number() == number),
            None => {
                // From a hold, go further back rather than forth.
                let before = self.state.hold.as_ref().map(|hold| hold.revision.number);
                let is_earlier = |record: &Record| before.is_none() || record.number() < before;
                held.find(|record| {
                    record.config != self.ledger.rendering.name && is_earlier(record)
                })
            }
        };
        if record.is_none() {
            let wanted = number.map_or("no earlier configuration".to_owned(), |number| {
                format!("no applied revision {number}")
            });
            let remedy = "`mcfgd history` lists the revisions; `mcfgd reset` goes back to the node's own files";
            found.push(Diagnostic::error(format!("the history has {wanted}")).help(remedy));
        }
        record
    }
}
