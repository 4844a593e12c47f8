//! Tests that drive the built binary on a scratch `--root`.
//!
//! Those named `privileged` need root, those in `faults` need strace, those in `ostree` need root and ostree, and one needs jq, so they are marked `#[ignore]`. `tests/run`
//! runs them where it can; so does `cargo test --test cli -- --include-ignored`.
#![cfg(test)]

mod commands;
mod containerd;
mod contents;
mod convert;
mod faults;
mod files;
mod filled;
mod formats;
mod inputs;
mod kubelet;
mod ostree;
mod patches;
mod paths;
mod privileged;
mod project;
mod readers;
mod repository;
mod secrets;
mod selection;
mod sequences;
mod settings;
mod slips;
mod ssh_keys;
mod state;
mod store;
mod support;
mod windows;
