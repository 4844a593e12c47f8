//! What a command or the daemon asks of a reconcile.

use mcfgd_analysis::plan::Plan;
use mcfgd_core::base::Content;
use mcfgd_host::Caller;

use super::admit::Asker;

pub enum Goal {
    /// The manifest folder, or the cluster's assignment.
    Source,
    /// The manifest folder with an edit, which stays only if the change is applied.
    Edit(Edit),
    /// An earlier revision; by default the one before the current configuration.
    Revision(Option<u64>),
    /// Every original back.
    Reset,
    /// Only repairs to what is applied.
    Repair,
    /// Continue the change whose drain started after revision `after`.
    Follow { after: u64 },
}

pub enum Edit {
    /// Manifests, each with the name to show for it.
    Apply(Vec<(String, Content)>),
    /// `NAME` or `KIND/NAME`.
    Delete(Vec<String>),
}

pub struct Request<'a> {
    pub goal: Goal,
    pub caller: Caller,
    /// Repairs drift whatever the settings say.
    pub repair: bool,
    /// Asked last before any write. False gives the attempt up, as the manifests are still being written.
    pub is_input_settled: &'a dyn Fn(&Plan) -> bool,
}

impl Request<'_> {
    pub fn new(goal: Goal, caller: Caller) -> Self {
        Self {
            goal,
            caller,
            repair: false,
            is_input_settled: &|_| true,
        }
    }

    pub fn by_command(goal: Goal) -> Self {
        Self::new(goal, Caller::Command)
    }

    pub fn asker(&self) -> Asker {
        match (self.caller, &self.goal) {
            (Caller::Daemon, _) => Asker::Daemon,
            (Caller::Command, Goal::Follow { .. }) => Asker::WaitingCommand,
            (Caller::Command, _) => Asker::Person,
        }
    }
}

impl Goal {
    /// Whether it asks for nothing but what the manifests or the cluster say.
    pub(super) fn follows_source(&self) -> bool {
        matches!(self, Self::Source | Self::Follow { .. })
    }
}
