//! The files that the kubelet reads, and those that belong to the platform.

use super::{CA, Case, at};

#[test]
fn pull_secret() {
    let auth =
        |auth: &str| format!(r#"{{"auths": {{"quay.io": {{"auth": "{auth}", "email": null}}}}}}"#);
    let public = at("/var/lib/kubelet/config.json");
    Case {
        mode: 0o600,
        ..public
    }
    .accepts(&[
        "{}",
        &auth("YTpiYw=="),
        &auth("YTpiYw"),
        r#"{"auths": {"a": {"username": "a", "password": "b"}, "b": {}}, "HttpHeaders": {}}"#,
    ])
    .refuses(&[
        (r#"{"auths": {"#, "ends too early"),
        (r#"{"auths": []}"#, "must be a map"),
        (&auth("a:b"), "not base64"),
        (&auth("dG9rZW4="), "no colon"),
    ])
    .warns(&[
        (&auth("YTpiCg=="), "line break"),
        (r#"{"quay.io": {"auth": "YTpi"}}"#, "no `auths`"),
    ]);
    public.warns(&[(&auth("YTpi"), "every user")]);
    assert!(public.findings(auth("a:b"))[0].places[0].text.is_none());
}

#[test]
fn credential_provider_config() {
    let good = "apiVersion: kubelet.config.k8s.io/v1\nkind: CredentialProviderConfig\nproviders:\n\
                - name: ecr\n  apiVersion: credentialprovider.kubelet.k8s.io/v1\n  \
                matchImages: ['*.example.org']\n  defaultCacheDuration: 12h\n";
    at("/etc/kubernetes/any-name.yaml")
        .accepts(&[good, "a: ["])
        .refuses(&[
            (&good.replace("12h", "1d"), "any-name.yaml:7:25"),
            (&good.replace("12h", "12"), "must be a string"),
            (
                &good.replace("  defaultCacheDuration: 12h\n", ""),
                "`defaultCacheDuration` is missing",
            ),
            (
                &good.replace("['*.example.org']", "[]"),
                "`matchImages` is missing",
            ),
            (
                &good.replace("name: ecr", "name: /bin/ecr"),
                "plain file name",
            ),
            (
                &good.replace("credentialprovider.kubelet", "kubelet.config"),
                "`apiVersion` cannot be",
            ),
        ])
        .warns(&[(&format!("{good}  arg: [a]"), "did you mean `args`?")]);
    at("/etc/kubernetes/credential-provider/azure.json")
        .accepts(&[r#"{"cloud": "a"}"#])
        .refuses(&[("{", "invalid YAML")]);
    let unit = "[Service]\nExecStart=/usr/bin/kubelet --image-credential-provider-config=/etc/ecr";
    let others = &[("/usr/lib/systemd/system/kubelet.service", unit)];
    Case {
        others,
        ..at("/etc/ecr")
    }
    .accepts(&[good])
    .refuses(&[("a: 1", "`kind` is missing")]);
}

#[test]
fn static_pod() {
    let pod = |container: &str| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec:\n  containers:\n  - {{name: a, image: b, {container}}}\n"
        )
    };
    let plain = pod("");
    at("/etc/kubernetes/manifests/a.yaml")
        .accepts(&[
            "",
            &format!("---\n{plain}  hostNetwork: true\n  hostNetwork: yes\nstatus: {{}}\n---\n"),
            &(pod("volumeMounts: [{name: v, mountPath: /v}], resources: {limits: {cpu: 1}}") + "  volumes: [{name: v}]"),
            r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "creationTimestamp": null},
                "spec": {"containers": [{"name": "a", "image": "b"}]}}"#,
        ])
        .refuses(&[
            ("spec: [", "invalid YAML"),
            ("some notes", "not a Pod"),
            (&plain.replace("Pod", "Deployment"), "not a Pod"),
            (&plain.replace("{name: a}", "{}"), "no `metadata.name`"),
            (&plain.replace("{name: a}", "{name: A_b}"), "name is not valid"),
            (&plain.replace("containers", "container"), "no `spec.containers`"),
            (&plain.replace("image: b,", ""), "a.yaml:6:5: the kubelet would not run this pod: a container has no `image`"),
            (&format!("{plain}  - {{name: a, image: c}}"), "same name"),
            (&pod("env: [{name: PORT, value: 80}]"), "`value` must be a string"),
            (&pod("command: sleep 1"), "must be a list"),
            (&pod("ports: [{containerPort: '80'}]"), "an integer"),
            (&pod("volumeMounts: [{name: v, mountPath: /v}]"), "does not have"),
        ])
        .warns(&[
            ("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []", "not a Pod"),
            (&format!("{plain}---\n{plain}"), "only the first"),
            (&format!("{plain}  hostnetwork: true"), "did you mean `hostNetwork`?"),
            (&pod("envFrom: [{secretRef: {name: a}}]"), "cannot use `secretRef`"),
        ]);
    at("/etc/kubernetes/manifests/kube-apiserver.yaml").warns(&[(&plain, "control-plane")]);
    at("/etc/kubernetes/manifests/kube-apiserver-proxy.yaml").accepts(&[&plain]);
    at("/etc/kubernetes/manifests/a.yaml.bak").warns(&[(&plain, "runs this file too")]);
    at("/etc/kubernetes/manifests/sub/a.yaml").warns(&[(&plain, "skips")]);
    at("/etc/kubernetes/manifests/.keep").accepts(&["anything"]);
}

#[test]
fn what_belongs_to_one_node_or_to_the_cluster() {
    at("/etc/hostname").warns(&[("node1\n", "same hostname")]);
    at("/etc/machine-id")
        .accepts(&["", "uninitialized\n"])
        .warns(&[("0123", "same machine ID")]);
    at("/etc/ssh/ssh_host_ed25519_key").warns(&[("a", "same SSH host key")]);
    at("/etc/kubernetes/pki/ca.crt").warns(&[(CA, "cluster's own CAs")]);
    at("/etc/kubernetes/pki/oidc-ca.crt").accepts(&[CA]);
}
