//! The kubelet, known from its files: its command line, its effective configuration, and what would stop it or
//! be ignored by it.
//!
//! Nothing here runs the kubelet. The node is seen only through a [`Tree`](mcfgd_core::base::Tree).
//!
//! `inspect` reads a node's files into a [`Kubelet`]. `review` checks a change on a node, and `validate` checks
//! snippets with no node. Each folder answers one question.

mod config;
mod discovery;
mod forecast;
mod pull_credentials;
mod review;
mod schema;
mod startup;
#[cfg(test)]
mod tests;

pub use config::changes::{Effect, SettingChange};
pub use config::compare::compare;
pub(crate) use discovery::distribution::Snippets;
pub use discovery::distribution::{
    DISTRIBUTIONS, Distribution, KUBEADM, SNIPPET_FOLDER, UNIT, is_kubelet_unit,
};
pub use discovery::facts::Facts;
pub use discovery::inspect::{inspect, inspect_unit};
pub use forecast::{Capacity, Forecast, Level, Node, Pod, Signal, Usage, Workload, crowded_out};
pub(crate) use forecast::{Replacement, Resource, Shortage, rejected_at_start};
pub(crate) use review::command_warnings::ENABLE_DROP_IN;

pub(crate) use config::document::snippet_text;
pub use config::node_size::{NodeSize, depends_on_size, for_size};
pub use config::show::Shown;
pub(crate) use config::typed_setting::Setting;
pub use discovery::setup::{HostKind, Kubelet};
pub(crate) use discovery::supervisor::Copied;
pub use discovery::version::Version;
pub use forecast::remote::{RemoteForecast, RemoteNode, RenderedSnippets, forecast_remote};
pub use pull_credentials::{PullCredentials, pull_credentials};
pub use review::key_rules::Rules;
pub(crate) use review::key_rules::{check_extra_key, check_protected_key};
pub(crate) use review::on_node::Review;
pub use review::on_node::{needs_workload, review};
pub use review::view::{View, Views};
pub(crate) use review::without_node::snippet_folders;
pub use review::without_node::validate;
pub use schema::secrets::holds_secret_flag;
