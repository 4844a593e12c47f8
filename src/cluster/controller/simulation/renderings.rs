//! Every rendering and every pool spec that a schedule can have, made once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use mcfgd_core::manifest::{self, ObjectKind};
use serde_json::json;

use crate::{
    catalog::Input,
    controller::target::Origins,
    crd::PoolConfiguration,
    object::{Key, document},
    outline::{Outline, tests::outline},
};

/// A set of [`FILES`], one bit each. Each file has an object of its own, which every pool selects.
pub type Files = u8;
pub const FILES: [&str; 4] = ["a", "b", "B", "U"];
/// Every node rolls this one back.
pub const BAD: Files = 4;
/// No policy makes a unit read this one.
pub const UNLOADED: Files = 8;
pub const POOLS: [&str; 3] = ["worker", "gpu", "master"];

/// One rendering.
pub struct Model {
    pub name: String,
    pub files: Files,
    pub outline: Outline,
    pub sources: Arc<BTreeSet<String>>,
    pub configuration: PoolConfiguration,
    pub origins: Origins,
}

static MODELS: LazyLock<BTreeMap<String, Model>> = LazyLock::new(|| {
    let all = POOLS
        .into_iter()
        .flat_map(|pool| (0..1 << FILES.len()).map(move |files| Model::new(pool, files)));
    all.map(|model| (model.name.clone(), model)).collect()
});

pub static SPECS: LazyLock<[manifest::Pool; 3]> = LazyLock::new(|| {
    [1, 2, 3].map(|limit| {
        let pool = document(
            ObjectKind::MachineConfigPool,
            json!({"name": "a"}),
            json!({"maxUnavailable": limit}),
        );
        Input::read(&Key::pool("a"), &pool)
            .pool()
            .unwrap()
            .1
            .clone()
    })
});

pub fn model(name: &str) -> &'static Model {
    &MODELS[name]
}

pub fn rendering(pool: &str, files: Files) -> &'static Model {
    model(&format!("{pool}-{files}"))
}

impl Model {
    fn new(pool: &str, files: Files) -> Self {
        let names = FILES
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| files & (1 << bit) != 0)
            .map(|(_, name)| name);
        let sources = BTreeSet::from_iter(names.clone().map(str::to_owned));
        let name = format!("{pool}-{files}");
        let mut outline = outline(names);
        outline.rendering.name.clone_from(&name);
        outline.rendering.role = pool.to_owned();
        Self {
            configuration: PoolConfiguration {
                name: name.clone(),
                source: Vec::new(),
                verified_at: None,
            },
            origins: Origins {
                sources: sources.clone(),
                ..Origins::default()
            },
            sources: Arc::new(sources),
            name,
            files,
            outline,
        }
    }
}
