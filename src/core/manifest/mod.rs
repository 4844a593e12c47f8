//! Documents to typed objects. Faults that lie within one object are found here.
//!
//! Each file declares its fields in a `Shape`, beside the code that reads them. The CRDs come from the same shapes.

mod configuration;
mod data_url;
mod declared;
mod document;
mod file_patch;
mod foreign;
mod health_check;
mod ignition;
mod machine_config;
mod metadata;
mod mode;
mod names;
mod object;
mod passwd;
mod patch;
mod pool;
mod refuse;
mod secret;
mod selector;
mod settings;
mod source;
mod static_pod;
mod storage;
mod systemd;
#[cfg(test)]
pub mod tests;
mod version;
mod window;

pub use configuration::CLUSTER;
pub use data_url::decode as decode_data_url;
pub(crate) use declared::{Declared, DeclaredBody};
pub use document::{parse, parse_all, read};
pub use foreign::Foreign;
pub use metadata::{is_metadata_field, valid_name, valid_role};
pub use object::{Object, ObjectKind, Spec};
pub use passwd::keys_in as ssh_keys_in;
pub use pool::Pool;
pub use settings::read as read_settings;
pub(crate) use source::MAX_FILE_BYTES;
pub use source::{MAX_TOTAL_BYTES, Source};
pub use static_pod::KUBEADM_PODS;
pub use window::read as read_windows;
