//! `plan`, and the arguments that it shares with `apply`.

use std::path::PathBuf;

use clap::Args;
use mcfgd_core::base::Diagnostics;
use mcfgd_engine::{Edit, Goal, Request};
use mcfgd_node::live::{self, Preview};

use super::{Error, Exit, Global, Shown, print};

#[derive(Args)]
pub struct Arguments {
    /// Add or replace the objects in a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Repair drift, even under `drift: report`
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    pub shown: Shown,
}

impl Arguments {
    pub fn request(&self) -> Result<Request<'static>, Diagnostics> {
        let mut found = Diagnostics::default();
        let manifests = mcfgd_host::read_arguments(&self.files, &mut found);
        if let Some((_, piped)) = manifests.iter().find(|(name, _)| name == mcfgd_host::STDIN) {
            print::warned::note_comments(piped);
        }
        let goal = if self.files.is_empty() {
            Goal::Source
        } else {
            Goal::Edit(Edit::Apply(manifests))
        };
        if found.has_errors() {
            Err(found)
        } else {
            Ok(Request {
                repair: self.repair,
                ..Request::by_command(goal)
            })
        }
    }
}

pub async fn run(arguments: &Arguments, global: &Global) -> Result<Exit, Error> {
    let Preview {
        changes,
        plan,
        skipped,
        diagnostics,
    } = match arguments.request() {
        Ok(request) => live::preview(&global.node()?, &request).await?,
        Err(diagnostics) => Preview::refused(diagnostics),
    };
    print::diagnostics(&diagnostics);
    plan.iter()
        .for_each(|plan| print::diagnostics(&plan.standing));
    let refused = diagnostics.has_errors();
    if global.json() {
        let result = if refused {
            "refused"
        } else if changes {
            "planned"
        } else {
            "unchanged"
        };
        print::json(&print::plan::json(
            plan.as_ref(),
            &skipped,
            &diagnostics,
            arguments.shown,
            result,
        ));
    } else if refused {
        print::refusal(&diagnostics, "");
    } else {
        let mut page = plan
            .as_ref()
            .map(|plan| print::plan::page(plan, &skipped, arguments.shown))
            .unwrap_or_default();
        match plan.filter(|_| changes) {
            Some(plan) => page.lead(
                print::BOLD,
                "Plan:",
                format!("{}. Nothing was changed.", print::plan::summary(&plan)),
            ),
            None => page.line("Nothing to do."),
        }
        .print();
    }
    Ok(if refused { Exit::Refused } else { Exit::Done })
}
