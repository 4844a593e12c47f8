//! Runs a program's own checker on a private copy of its files.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use mcfgd_analysis::{
    checks::programs::{Answer, Staging},
    plan::ProgramCheck,
    settings,
};
use mcfgd_core::base::{Diagnostic, Digest};
use serde::{Deserialize, Serialize};

use super::program::{self, Command};

/// containerd takes seconds to load under emulation, or from a slow disk.
const DEADLINE: Duration = Duration::from_secs(30);
const COPY_PREFIX: &str = "copy-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// A person asks, and may have mended something that the checker reads.
    AskAgain,
    /// The last answer on the same files in this boot will do.
    Reuse,
}

/// The last answers of one program. A change that is refused or waits is planned again and again.
#[derive(Serialize, Deserialize)]
struct Remembered {
    question: Digest,
    after: Answer,
    before: Option<Answer>,
}

pub async fn check(check: &ProgramCheck, freshness: Freshness) -> Option<Diagnostic> {
    let file = folder().join(format!("{}.json", check.program.name));
    let question = question(check);
    if freshness == Freshness::Reuse
        && let Some(last) = recall(&file).filter(|last| last.question == question)
    {
        return check.judge(&last.after, last.before.as_ref());
    }
    let after = ask(check, &check.after).await;
    let before = match (&after, &check.before) {
        (Answer::Rejected(_), Some(staging)) => Some(ask(check, staging).await),
        _ => None,
    };
    let answers = Remembered {
        question,
        after,
        before,
    };
    if let Err(error) = remember(&file, &answers) {
        tracing::warn!("cannot write {}: {error}", file.display());
    }
    check.judge(&answers.after, answers.before.as_ref())
}

/// Removes the remembered answers, which may quote the files.
pub fn forget() -> io::Result<()> {
    match fs::remove_dir_all(folder()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn folder() -> PathBuf {
    Path::new(settings::RUNTIME).join("checkers")
}

/// Differs if the files or the binary do.
fn question(check: &ProgramCheck) -> Digest {
    let binary = fs::metadata(check.binary.as_str())
        .map(|file| [file.ino().cast_signed(), file.ctime(), file.ctime_nsec()]);
    let mut question = format!("{:?}", binary.ok());
    for staging in [Some(&check.after), check.before.as_ref()]
        .into_iter()
        .flatten()
    {
        question.push('\n');
        question.extend(
            staging
                .files()
                .map(|(path, bytes)| format!("{path} {:?}", Digest::of(bytes))),
        );
    }
    Digest::of(question.as_bytes())
}

/// A file that is missing, or that another process is writing, only means that the checker runs again.
fn recall(file: &Path) -> Option<Remembered> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn remember(file: &Path, answers: &Remembered) -> io::Result<()> {
    write_private(file, &serde_json::to_vec(answers)?)
}

async fn ask(check: &ProgramCheck, staging: &Staging) -> Answer {
    let copy = folder().join(format!("{COPY_PREFIX}{}", std::process::id()));
    let answer = run_on_copy(check, staging, &copy.to_string_lossy()).await;
    if let Err(error) = remove_copies(&copy) {
        tracing::warn!("cannot remove {}: {error}", copy.display());
    }
    answer.unwrap_or_else(|error| Answer::Silent(error.to_string()))
}

async fn run_on_copy(check: &ProgramCheck, staging: &Staging, copy: &str) -> io::Result<Answer> {
    remove_copies(Path::new(copy))?;
    for folder in &staging.folders {
        make_folder(Path::new(&format!("{copy}{folder}")))?;
    }
    for (path, bytes) in staging.files_below(copy) {
        write_private(Path::new(&format!("{copy}{path}")), &bytes)?;
    }
    let mut command = Command::new(check.binary.as_str());
    command
        .args(check.program.leading_arguments)
        .arg(format!("{copy}{}", staging.main))
        .args(check.program.trailing_arguments)
        .env_clear()
        .current_dir("/");
    let output = program::run(&mut command, DEADLINE).await?;
    // Standard output is left out: it is the whole configuration, with any secret in it.
    Ok(match output.status.code() {
        Some(0) => Answer::Accepted,
        Some(_) => Answer::Rejected(String::from_utf8_lossy(&output.stderr).replace(copy, "")),
        None => Answer::Silent(format!("it ended by {}", output.status)),
    })
}

/// Removes `own`, and the copies that a killed process has left.
fn remove_copies(own: &Path) -> io::Result<()> {
    make_folder(&folder())?;
    for entry in fs::read_dir(folder())? {
        let entry = entry?;
        let name = entry.file_name();
        let process = name
            .to_str()
            .and_then(|name| name.strip_prefix(COPY_PREFIX));
        if entry.path() == own
            || process.is_some_and(|process| !Path::new("/proc").join(process).exists())
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn write_private(file: &Path, bytes: &[u8]) -> io::Result<()> {
    make_folder(file.parent().unwrap_or(file))?;
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(file)?
        .write_all(bytes)
}
