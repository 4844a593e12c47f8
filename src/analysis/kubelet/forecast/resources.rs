//! The resources whose allocatable amount the kubelet's settings decide.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::kubelet::schema::quantity::{Quantity, UNIT};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Cpu,
    Memory,
    EphemeralStorage,
    Pods,
}

/// CPU is counted in thousandths, memory and storage in bytes.
pub type Amounts = BTreeMap<Resource, u64>;

impl Resource {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Memory, Self::EphemeralStorage, Self::Pods];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::EphemeralStorage => "ephemeral-storage",
            Self::Pods => "pods",
        }
    }

    /// How many of a quantity's billionths make one of this resource's units.
    pub fn unit(self) -> i128 {
        if self == Self::Cpu { UNIT / 1000 } else { UNIT }
    }

    /// Rounds up to a whole unit, as Kubernetes does. Less than nothing is nothing.
    pub fn round(self, nanos: i128) -> u64 {
        let units = nanos
            .max(0)
            .unsigned_abs()
            .div_ceil(self.unit().unsigned_abs());
        u64::try_from(units).unwrap_or(u64::MAX)
    }

    pub fn parse(self, quantity: &str) -> Option<u64> {
        Quantity::parse(quantity).map(|quantity| self.round(quantity.nanos))
    }

    /// An amount for people to read, so bytes are rounded.
    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Cpu if !amount.is_multiple_of(1000) => format!("{amount}m"),
            Self::Cpu => (amount / 1000).to_string(),
            Self::Memory | Self::EphemeralStorage => show_bytes(amount),
            Self::Pods => amount.to_string(),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

pub fn show_bytes(bytes: u64) -> String {
    match bytes >> 20 {
        0 => bytes.to_string(),
        mebibytes @ ..102_400 => format!("{mebibytes}Mi"),
        mebibytes => format!("{}Gi", mebibytes >> 10),
    }
}
