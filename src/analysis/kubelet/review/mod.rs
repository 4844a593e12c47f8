//! Whether a change is allowed and has an effect. `on_node` and `without_node` ask all the other folders' questions.

pub mod command_warnings;
pub mod ineffective;
pub mod key_rules;
pub mod node_flags;
pub mod on_node;
pub mod owners;
pub mod protected;
pub mod view;
pub mod without_node;
