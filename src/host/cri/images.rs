//! The runtime's images.

use std::time::Duration;

use mcfgd_analysis::kubelet::PullCredentials;
use serde_json::Value;

use super::{
    Cri, CriError,
    messages::{ById, Credentials, Image, Images, PullRequest, StatusRequest, StatusResponse},
};

impl Cri {
    pub async fn images(&self) -> Result<Vec<Image>, CriError> {
        let images: Images = self.call("/runtime.v1.ImageService/ListImages", ()).await?;
        Ok(images.items)
    }

    /// An image that is on the node, and that does nothing but wait: the one that pods' sandboxes are made from.
    pub async fn sandbox_image(&self) -> Result<Option<String>, CriError> {
        let verbose = StatusRequest { verbose: true };
        let status: StatusResponse = self
            .call("/runtime.v1.RuntimeService/Status", verbose)
            .await?;
        let config = status
            .info
            .get("config")
            .and_then(|json| serde_json::from_str::<Value>(json).ok());
        let configured = config
            .as_ref()
            .and_then(|config| config["sandboxImage"].as_str());
        Ok(choose_image(configured, &self.images().await?))
    }

    pub async fn pull(
        &self,
        image: &str,
        credentials: Option<PullCredentials>,
        patience: Duration,
    ) -> Result<(), CriError> {
        let request = PullRequest {
            image: ById {
                id: image.to_owned(),
            },
            credentials: credentials
                .map(|PullCredentials { username, password }| Credentials { username, password }),
        };
        self.call_within(patience, "/runtime.v1.ImageService/PullImage", request)
            .await
    }
}

/// containerd 1 and CRI-O name their sandbox image. containerd 2 only pins it, and an operator may pin others too.
fn choose_image(configured: Option<&str>, on_node: &[Image]) -> Option<String> {
    fn names(image: &Image) -> impl Iterator<Item = &String> {
        image.tags.iter().chain(&image.digests)
    }
    let is_configured = |name: &&String| {
        configured.is_some_and(|image| *name == image || name.ends_with(&format!("/{image}")))
    };
    let is_pause = |name: &&String| {
        let repository = name
            .rsplit('/')
            .next()
            .and_then(|last| last.split([':', '@']).next());
        repository.is_some_and(|repository| repository.split('-').any(|word| word == "pause"))
    };
    let all = || on_node.iter().flat_map(names);
    let pinned = Vec::from_iter(on_node.iter().filter(|image| image.pinned));
    let only_pinned = || {
        pinned
            .first()
            .filter(|_| pinned.len() == 1)
            .and_then(|image| names(image).next())
    };
    let found = all().find(is_configured);
    let found = found.or_else(|| pinned.iter().copied().flat_map(names).find(is_pause));
    found
        .or_else(only_pinned)
        .or_else(|| all().find(is_pause))
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_image_is_the_configured_one_or_the_pinned_one_or_else_a_pause_image() {
        let names = [
            "a.io/pauser:1",
            "a.io/pause/web:1",
            "docker.io/rancher/mirrored-pause:3.6",
            "docker.io/own/idle:1",
        ];
        let choose = |configured, count, pinned: &[usize]| {
            let image = |index: usize| Image {
                tags: vec![names[index].to_owned()],
                pinned: pinned.contains(&index),
                ..Image::default()
            };
            choose_image(configured, &Vec::from_iter((0..count).map(image)))
        };
        assert_eq!(choose(Some("own/idle:1"), 4, &[]).unwrap(), names[3]);
        assert_eq!(choose(Some("own/missing:1"), 4, &[]).unwrap(), names[2]);
        assert_eq!(choose(None, 4, &[]).unwrap(), names[2]);
        assert_eq!(choose(None, 4, &[3]).unwrap(), names[3]);
        assert_eq!(choose(None, 4, &[0, 2]).unwrap(), names[2]);
        assert_eq!(choose(None, 2, &[]), None);
        assert_eq!(choose(None, 2, &[0, 1]), None);
    }
}
