//! These tests share one boot. To add one, put it in a module here and begin it with `let vm = Vm::shared();`.

mod boot;
mod gate;
mod kernel;
mod power;
mod smoke;
