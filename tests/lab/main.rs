//! Tests against real systemd, containerd, kubelet and API server. Each is marked `#[ignore = "needs the lab"]`.
//!
//! `tests/run` runs them all; as root, `cargo test --test lab -- --ignored NAME` runs some.
#![cfg(test)]

mod apply;
mod cluster;
mod cluster_api;
mod cluster_faults;
mod contents;
mod convert;
mod daemon;
mod disruption;
mod first_release;
mod gate;
mod harness;
mod host_faults;
mod in_vm;
mod kubelet;
mod kubelet_gates;
mod kubelet_sets;
mod manual;
mod new_hosts;
mod objects;
mod on_kubeadm;
mod packages;
mod reboots;
mod recovery;
mod second_release;
mod smoke;
mod units;
