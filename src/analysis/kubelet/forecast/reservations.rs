//! What the kubelet keeps back from pods: the two reservations, and the hard eviction threshold.

use crate::kubelet::{
    config::effective::Config,
    schema::quantity::{Quantity, UNIT},
    startup::formats::{is_off, percentage},
};

/// The keys whose amounts are kept back from `resource`, such as `memory`.
pub fn keys(config: &Config, resource: &str) -> Vec<String> {
    let mut keys = vec![
        format!("systemReserved.{resource}"),
        format!("kubeReserved.{resource}"),
    ];
    match resource {
        _ if config.allocatable_ignores_eviction => {}
        "memory" => keys.push("evictionHard.memory.available".into()),
        "ephemeral-storage" => keys.push("evictionHard.nodefs.available".into()),
        _ => {}
    }
    keys
}

/// The sum of the amounts at those [`keys`], in billionths.
pub fn total(config: &Config, resource: &str, capacity: Option<u64>) -> Option<i128> {
    let mut total = 0i128;
    for key in keys(config, resource) {
        total = total.saturating_add(amount(config.text(&key), capacity)?);
    }
    Some(total)
}

/// A reservation or a threshold in billionths. `None` if it cannot be read, or is a percentage of a `capacity` that
/// is not known.
pub fn amount(text: &str, capacity: Option<u64>) -> Option<i128> {
    if text.is_empty() || is_off(text) {
        return Some(0);
    }
    match percentage(text) {
        // The kubelet holds a percentage as a 32-bit float, and the result must match its own to the byte.
        Some(percent) => {
            Some(((capacity? as f64 * f64::from(percent / 100.0)) as i128).saturating_mul(UNIT))
        }
        None => Quantity::parse(text).map(|quantity| quantity.nanos),
    }
}
