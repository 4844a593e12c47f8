//! The kubelet, known from its files: its command line, its effective configuration, and what would stop it or
//! be ignored by it.
//!
//! Nothing here runs the kubelet. The node is seen only through a [`Tree`](crate::base::Tree).
//!
//! Start at `inspect`, which reads a node's files into a [`Kubelet`]. `layers` merges its configuration, by the
//! table in `fields`. `review` checks a change on a node, and `validate` checks snippets with no node.

mod changes;
mod checker;
mod checks;
mod command;
mod command_warnings;
mod compare;
mod config;
mod decode;
mod distribution;
mod document;
mod facts;
mod fields;
mod flags;
mod forecast;
mod formats;
mod gates;
mod go;
mod ineffective;
mod inspect;
mod key;
mod launcher;
mod layers;
mod legacy;
mod merged;
mod owners;
mod platform_files;
mod problem;
mod protected;
mod quantity;
mod read;
mod recognise;
mod relative;
mod releases;
mod remote;
mod reservations;
mod review;
mod rules;
mod schema;
mod script;
mod secrets;
mod setting;
mod setup;
mod show;
mod state_files;
mod supervisor;
#[cfg(test)]
mod tests;
mod validate;
mod values;
mod version;
mod view;
mod wrapper;

pub use changes::{Effect, SettingChange};
pub use command_warnings::ENABLE_DROP_IN;
pub use compare::compare;
pub use distribution::{
    DISTRIBUTIONS, Distribution, KUBEADM, SNIPPET_FOLDER, Snippets, UNIT, is_kubelet_unit,
};
pub use facts::Facts;
pub use forecast::{Capacity, Forecast, Level, Pod, Signal, Usage, Workload};
pub use inspect::{inspect, inspect_unit};

pub use relative::{NodeSize, depends_on_size, for_size};
pub use remote::{RemoteForecast, RemoteNode, RenderedSnippets, forecast_remote};
pub use review::{Review, needs_workload, review};
pub use rules::{Rules, check_extra_key, check_protected_key};
pub use secrets::holds_secret_flag;
pub use setting::Setting;
pub use setup::{HostKind, Kubelet};
pub use show::Shown;
pub use validate::validate;
pub use version::Version;
pub use view::{View, Views};
