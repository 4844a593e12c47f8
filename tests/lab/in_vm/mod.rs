//! Tests in a virtual machine, for what a container cannot show: the kernel's settings, pod cgroups, SELinux, a boot
//! and a loss of power. They take turns, so run them with `--test-threads 1`.

mod ephemeral;
mod plain;
mod selinux;
