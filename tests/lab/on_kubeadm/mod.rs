//! Tests on a cluster that kubeadm has set up, with default settings.

mod smoke;
