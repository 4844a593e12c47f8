//! The namespace `mcfgd` as the controller last saw it: the operators' Secrets, the controller's own, and the Roles
//! that let nodes read those.

use std::collections::BTreeMap;

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use mcfgd_api::{ApiError, Client, Delta, Metadata, Query, Versioned, is_older};
use mcfgd_core::{model::SecretData, render::Secrets};
use serde::Deserialize;
use serde_json::Value;

pub const NAMESPACE: &str = "mcfgd";
pub const RBAC: &str = "rbac.authorization.k8s.io";
/// The type of the Secrets that hold renderings.
pub const RENDERING_TYPE: &str = "machineconfiguration.alauda.io/rendering";
/// The Secret with the key through which values enter a rendering's name.
pub const HASH_KEY: &str = "mcfgd-hash-key";
/// The ClusterRoleBinding with which releases before 0.2.0 let every node read every MachineConfig.
pub const OLD_BINDING: &str = "mcfgd-node";
/// A Secret can be 1 MiB.
const A_PAGE: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    Role,
    RoleBinding,
    /// Only [`OLD_BINDING`].
    ClusterRoleBinding,
}

impl Kind {
    const ALL: [Self; 4] = [
        Self::Secret,
        Self::Role,
        Self::RoleBinding,
        Self::ClusterRoleBinding,
    ];

    pub fn collection(self) -> String {
        match self {
            Self::Secret => format!("/api/v1/namespaces/{NAMESPACE}/secrets"),
            Self::Role => format!("/apis/{RBAC}/v1/namespaces/{NAMESPACE}/roles"),
            Self::RoleBinding => format!("/apis/{RBAC}/v1/namespaces/{NAMESPACE}/rolebindings"),
            Self::ClusterRoleBinding => format!("/apis/{RBAC}/v1/clusterrolebindings"),
        }
    }

    fn query(self) -> Query {
        Query {
            what: format!("mcfgd's {self:?}s"),
            collection: self.collection(),
            fields: match self {
                // Helm keeps a copy of the chart in each of these.
                Self::Secret => Some("type!=helm.sh/release.v1".to_owned()),
                Self::ClusterRoleBinding => Some(format!("metadata.name={OLD_BINDING}")),
                Self::Role | Self::RoleBinding => None,
            },
            page: A_PAGE,
        }
    }
}

/// An object of any [`Kind`]. It may hold secrets, so there is no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub metadata: Metadata,
    pub r#type: String,
    pub data: SecretData,
    pub rules: Value,
    pub subjects: Vec<Subject>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub name: String,
}

impl Versioned for Resource {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

pub type Changes = LocalBoxStream<'static, Result<(Kind, Delta<Resource>), ApiError>>;

#[derive(Default)]
pub struct Namespace(BTreeMap<Kind, BTreeMap<String, Resource>>);

impl Namespace {
    pub async fn load(client: &Client) -> Result<(Self, Changes), ApiError> {
        let mut namespace = Self::default();
        let mut streams = Vec::new();
        for kind in Kind::ALL {
            let put = |resource| _ = namespace.apply(kind, Delta::Put(resource));
            let changes = client.follow(kind.query(), put).await;
            let changes = changes.map_err(explain_missing_rights)?;
            streams.push(changes.map_ok(move |change| (kind, change)).boxed_local());
        }
        Ok((namespace, stream::select_all(streams).boxed_local()))
    }

    /// Returns the object's name, if this is news.
    pub fn apply(&mut self, kind: Kind, change: Delta<Resource>) -> Option<String> {
        let held = self.0.entry(kind).or_default();
        match change {
            Delta::Put(mut new) => {
                let name = new.metadata.name.clone();
                let version = &new.metadata.resource_version;
                let is_news = |old: &Resource| is_older(&old.metadata.resource_version, version);
                if !held.get(&name).is_none_or(is_news) {
                    return None;
                }
                if new.r#type == RENDERING_TYPE {
                    new.data.clear();
                }
                held.insert(name.clone(), new);
                Some(name)
            }
            Delta::Gone(Resource { metadata, .. }) => {
                // The controller may already have made another of that name.
                held.get(&metadata.name)
                    .filter(|old| old.metadata.uid == metadata.uid)?;
                held.remove(&metadata.name);
                Some(metadata.name)
            }
        }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Resource> {
        self.0.get(&kind)?.get(name)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    /// Those that a file may come from. Through the controller's own, one pool would get what is another's.
    pub fn secrets(&self) -> Secrets<'_> {
        let secrets = self.all(Kind::Secret);
        secrets
            .filter(|secret| secret.r#type != RENDERING_TYPE && secret.metadata.name != HASH_KEY)
            .map(|secret| (secret.metadata.name.as_str(), &secret.data))
            .collect()
    }
}

fn explain_missing_rights(error: ApiError) -> ApiError {
    if !error.is_forbidden() {
        return error;
    }
    let remedy = "apply this version's `mcfgd cluster manifests`";
    ApiError::new("deliver renderings", format!("{}; {remedy}", error.cause()))
}
