//! What the kubelet keeps back from pods.

use super::{
    config::Config,
    formats::{is_off, percentage},
    quantity::{Quantity, UNIT},
};

/// What is kept from pods of one resource, in billionths, with the keys that say so.
/// `None` if one of them cannot be read, or is a share of a `capacity` that is not known.
pub fn reserved(
    config: &Config,
    resource: &str,
    signal: Option<&str>,
    capacity: Option<u64>,
) -> Option<(i128, Vec<String>)> {
    let mut keys = vec![
        format!("systemReserved.{resource}"),
        format!("kubeReserved.{resource}"),
    ];
    keys.extend(signal.map(|signal| format!("evictionHard.{signal}")));
    let amount = |key: &String| match config.text(key) {
        text if text.is_empty() || is_off(text) => Some(0),
        text => match percentage(text) {
            Some(share) => {
                Some(((capacity? as f64 * f64::from(share / 100.0)) as i128).saturating_mul(UNIT))
            }
            None => Quantity::parse(text).map(|quantity| quantity.nanos),
        },
    };
    let total = keys
        .iter()
        .try_fold(0i128, |sum, key| Some(sum.saturating_add(amount(key)?)))?;
    Some((total, keys))
}
