//! Other tools' documents that mcfgd does not read as manifests, but can convert.

use crate::{base::Diagnostic, yaml::Element};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Foreign {
    KubeletConfig,
    ContainerRuntimeConfig,
    Butane,
    Ignition,
}

impl Foreign {
    pub fn of(document: &Element) -> Option<Self> {
        let has = |key| document.get(key).is_some();
        match document.get("kind").map(Element::as_str) {
            Some(Some("KubeletConfig")) => Some(Self::KubeletConfig),
            Some(Some("ContainerRuntimeConfig")) => Some(Self::ContainerRuntimeConfig),
            None if has("variant") && has("version") => Some(Self::Butane),
            None if has("ignition") && !has("apiVersion") => Some(Self::Ignition),
            _ => None,
        }
    }

    pub(super) fn refusal(self, document: &Element) -> Diagnostic {
        let what = match self {
            Self::KubeletConfig => "OpenShift's KubeletConfig",
            Self::ContainerRuntimeConfig => "OpenShift's ContainerRuntimeConfig",
            Self::Butane => "a Butane config",
            Self::Ignition => "a plain Ignition config",
        };
        Diagnostic::error(format!(
            "this is {what}, which mcfgd does not apply as it stands"
        ))
        .at(&document.get("kind").unwrap_or(document).place)
        .help("`mcfgd convert FILE` prints it as mcfgd's objects")
    }
}
