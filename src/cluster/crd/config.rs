//! The schema of MachineConfig.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CLEAN_PATH, ConfigStatus, LONGEST_PATH, rules};

const HOST_PATH: (&str, &str) = (
    "!self.matches('^/(proc|sys|dev|boot)(/|$)')",
    "mcfgd does not write under /proc, /sys, /dev or /boot",
);
const NOT_A_UNIT: (&str, &str) = (
    "!self.matches('^/(etc|run|lib|usr/lib|usr/local/lib)/systemd/system/[^/]+[.](service|socket|timer|mount|path|target|slice)$')",
    "this is a whole unit, which mcfgd never creates or replaces; use a drop-in, as docs/recipes.md shows",
);
const MODE: (&str, &str) = ("self >= 0 && self <= 4095", "must be between 0 and 07777");
const NOT_DECIMAL: (&str, &str) = (
    "!(self in [600, 640, 644, 660, 664, 666, 700, 750, 755, 770, 775, 777])",
    "looks like an octal mode written in decimal; write it with a leading zero, as in 0644",
);

/// Files, drop-ins, SSH keys and static pod patches for the nodes of each pool that selects this object, usually by the
/// label machineconfiguration.alauda.io/role.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    (
        "self.metadata.name.startsWith('rendered-') == has(self.spec.rendered)",
        "names that start with 'rendered-' and spec.rendered belong together, and to the controller",
    ),
    (
        "!has(oldSelf.spec.rendered) || self.spec == oldSelf.spec",
        "a rendered MachineConfig cannot be changed; change the objects that it was made from",
    ),
])))]
pub struct MachineConfig {
    spec: Spec,
    status: Option<ConfigStatus>,
}

/// What the nodes should have.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "!has(self.rendered) || !(has(self.config) || has(self.staticPodPatches))",
    "rendered excludes config and staticPodPatches",
)])))]
struct Spec {
    config: Option<Config>,
    /// Changes to static pods whose manifests the platform generates.
    static_pod_patches: Option<Vec<StaticPodPatch>>,
    /// Files, or folders of files, whose content checks only warn. The rules for units and for the kubelet's
    /// platform keys still hold.
    #[schemars(length(max = 100))]
    unchecked_paths: Option<Vec<UncheckedPath>>,
    rendered: Option<Rendered>,
    /// Not supported; must be empty.
    #[serde(rename = "osImageURL")]
    #[schemars(length(max = 0))]
    os_image_url: Option<String>,
    kernel_arguments: Option<EmptyList>,
    extensions: Option<EmptyList>,
    /// Not supported; must be false.
    #[schemars(extend("enum" = [false]))]
    fips: Option<bool>,
    /// Not supported; must be empty or `default`.
    #[schemars(extend("enum" = ["", "default"]))]
    kernel_type: Option<String>,
}

/// An absolute path on the node.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = LONGEST_PATH, "x-kubernetes-validations" = rules(&[CLEAN_PATH])))]
struct UncheckedPath(String);

/// Not supported; must be empty.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxItems" = 0, "items" = {"x-kubernetes-preserve-unknown-fields": true}))]
struct EmptyList(Vec<String>);

/// Not supported; the controller refuses anything but empty values in it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct Unsupported {}

/// Set by the controller alone: all that one pool's nodes should have, policies included.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Rendered {
    /// The pool that this was rendered for.
    pool: String,
    /// The rendering: JSON, gzipped, in base64.
    data: String,
}

/// An Ignition configuration.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Config {
    ignition: Option<Ignition>,
    storage: Option<Storage>,
    systemd: Option<Systemd>,
    passwd: Option<Passwd>,
    networkd: Option<Unsupported>,
    #[serde(rename = "kernelArguments")]
    kernel_arguments: Option<Unsupported>,
}

/// Facts about the configuration itself.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Ignition {
    /// The version of Ignition's specification: 2.2.0, or 3.0.0 to 3.6.0.
    #[schemars(regex(pattern = r"^(2[.]2|3[.][0-6])[.]0$"))]
    version: String,
    config: Option<Unsupported>,
    proxy: Option<Unsupported>,
    security: Option<Unsupported>,
    timeouts: Option<Unsupported>,
}

/// SSH keys. mcfgd never creates or changes a user or a group.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Passwd {
    /// Users that the node already has.
    #[schemars(length(max = 100))]
    users: Option<Vec<User>>,
    groups: Option<EmptyList>,
}

// Other fields are kept, so that the controller refuses them. The server would drop them without a word.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend(
    "x-kubernetes-preserve-unknown-fields" = true,
    "x-kubernetes-validations" = rules(&[("has(self.name) || has(self.user)", "a user needs a name")]),
))]
struct User {
    /// The user's name.
    name: Option<String>,
    /// Another spelling of `name`.
    user: Option<String>,
    /// Public keys, each as a line of `authorized_keys`. The keys of all objects together replace that file.
    ssh_authorized_keys: Vec<String>,
    /// Not supported; must be empty.
    #[schemars(length(max = 0))]
    password_hash: Option<String>,
}

/// Paths on the node. Removing an entry restores what was there before.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Storage {
    /// Regular files.
    #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    files: Option<Vec<File>>,
    /// Directories.
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    directories: Option<Vec<Directory>>,
    /// Symbolic links.
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    links: Option<Vec<Link>>,
    disks: Option<EmptyList>,
    filesystems: Option<EmptyList>,
    luks: Option<EmptyList>,
    raid: Option<EmptyList>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Entry {
    /// The absolute path on the node.
    #[schemars(length(max = LONGEST_PATH), extend("x-kubernetes-validations" = rules(&[CLEAN_PATH, HOST_PATH, NOT_A_UNIT])))]
    path: String,
    /// False refuses to replace something that mcfgd does not own. The default is true.
    overwrite: Option<bool>,
    /// The owner.
    user: Option<Account>,
    /// The group.
    group: Option<Account>,
    /// For Ignition 2.2; must be `root`.
    #[schemars(extend("enum" = ["", "root"]))]
    filesystem: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("!has(self.id) || !has(self.name) || self.name == ''", "id and name exclude each other"),
])))]
struct Account {
    /// The number.
    #[schemars(range(min = 0))]
    id: Option<i64>,
    /// The name, which each node looks up.
    name: Option<String>,
}

/// Permission bits. Write them in octal, as in 0644.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[MODE, NOT_DECIMAL])))]
struct Mode(i64);

// The server may drop a misspelt field without a word, so a file must say what it holds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "(has(self.contents) && (has(self.contents.source) || has(self.contents.inline))) \
     || (has(self.append) && size(self.append) > 0)",
    "a file needs contents.source, contents.inline or append; check their spelling. To keep the node's own \
     contents and set only the mode or owner, write append: [{source: 'data:,'}]",
)])))]
struct File {
    #[serde(flatten)]
    entry: Entry,
    mode: Option<Mode>,
    /// What the file holds.
    contents: Option<Resource>,
    /// What follows the contents, or follows the node's original file if there are none.
    #[schemars(length(max = 100), extend("x-kubernetes-validations" = rules(&[
        ("self.all(part, has(part.source) || has(part.inline))", "each part needs a source, or inline text"),
    ])))]
    append: Option<Vec<Resource>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Resource {
    /// A `data:` URL, as in `data:,text` or `data:;base64,dGV4dA==`. Nothing is ever downloaded.
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("self.startsWith('data:')", "must be a data: URL; plain text goes in inline"),
    ])))]
    source: Option<String>,
    /// The text itself, in place of `source`.
    inline: Option<String>,
    /// `gzip` if the source is compressed.
    #[schemars(extend("enum" = ["", "gzip"]))]
    compression: Option<String>,
    verification: Option<Verification>,
    http_headers: Option<EmptyList>,
}

/// A check of the decoded contents.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Verification {
    /// `sha256-` or `sha512-`, then the sum in hexadecimal.
    hash: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Directory {
    #[serde(flatten)]
    entry: Entry,
    mode: Option<Mode>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Link {
    #[serde(flatten)]
    entry: Entry,
    /// Where the link leads.
    #[schemars(length(min = 1))]
    target: String,
    /// Not supported; must be false.
    #[schemars(extend("enum" = [false]))]
    hard: Option<bool>,
}

/// Drop-ins for systemd's units.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Systemd {
    /// Units that the node already has.
    #[schemars(length(max = 500), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    units: Option<Vec<Unit>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Unit {
    /// The unit's name, as in `kubelet.service`.
    #[schemars(length(max = 255))]
    name: String,
    /// Each becomes one file in the unit's `.d` folder under /etc/systemd/system.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    dropins: Option<Vec<DropIn>>,
    /// Never acted on: a node whose unit is in another state refuses the change.
    enabled: Option<bool>,
    /// Never acted on: a node whose unit is in another state refuses the change.
    mask: Option<bool>,
    /// Not supported; must be empty.
    #[schemars(extend("x-kubernetes-validations" = rules(&[
        ("self == ''", "mcfgd never creates or replaces a whole unit; use dropins, as docs/recipes.md shows"),
    ])))]
    contents: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct DropIn {
    /// The file's name, which ends in `.conf`.
    #[schemars(length(max = 255), regex(pattern = "^[^/]+[.]conf$"))]
    name: String,
    /// The drop-in, as plain text.
    contents: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct StaticPodPatch {
    target: PatchTarget,
    patch: Patch,
}

/// The static pod to patch. etcd and the control-plane pods are refused.
#[derive(Serialize, Deserialize, JsonSchema)]
struct PatchTarget {
    /// The pod's `metadata.name` in its manifest.
    #[schemars(length(min = 1, max = 253))]
    name: String,
}

/// The change to the pod's manifest.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Patch {
    /// `MergePatch` (RFC 7386) or `JSON` (RFC 6902).
    #[schemars(extend("enum" = ["MergePatch", "JSON"]))]
    r#type: String,
    /// The patch, as a string of YAML or JSON.
    content: String,
}
