//! Other programs' files: mcfgd's verdicts against the real programs', the recipes, and SSH keys.

mod checkers;
mod cluster;
mod debian;
mod recipes;
mod stock;
mod verdicts;
