//! Tests on a cluster that kubeadm has set up, with default settings.

mod jobs;
mod smoke;
