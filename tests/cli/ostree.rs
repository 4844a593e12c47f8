//! OS updates and rollbacks, made by the real ostree on a scratch sysroot. The host's root is one of its deployments.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::support::{Host, MANIFESTS, STATE, config, file, patches};

const PLAIN: &str = "/etc/plain.conf";
const EDITED: &str = "/etc/edited.conf";
const PATCHED: &str = "/etc/patched.toml";
/// The OS has this from version 2.
const LATER: &str = "/etc/later.conf";

struct Sysroot(Host);

impl Sysroot {
    fn new() -> Self {
        let sysroot = Self(Host::new());
        sysroot.sh("rm -r root; mkdir sysroot; ostree admin init-fs sysroot; ostree admin os-init --sysroot=sysroot os");
        sysroot.deploy(1);
        sysroot.0.mkdir(STATE).write(EDITED, "edited\n");
        sysroot
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .env("OSTREE_SYSROOT_DEBUG", "mutable-deployments")
            .current_dir(self.0.outside(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn deploy(&self, version: u32) {
        self.sh(&format!(
            r#"umask 022; mkdir -p {version}/usr/etc {version}/usr/lib/modules/1; cd {version}/usr
            echo kernel >lib/modules/1/vmlinuz
            printf 'ID=os\nPRETTY_NAME=os\nVERSION_ID={version}\n' >lib/os-release
            echo 'vendor {version}' | tee etc/plain.conf >etc/edited.conf
            printf 'vendor = {version}\nours = 0\n' >etc/patched.toml
            [ {version} = 1 ] || echo 'vendor {version}' >etc/later.conf
            cd ../..
            ostree commit --repo=sysroot/ostree/repo --branch=os {version}
            ostree admin deploy --sysroot=sysroot --os=os --retain os"#
        ));
        self.boot(version);
    }

    /// All deployments share /var, so the state moves along.
    fn boot(&self, version: u32) {
        let host = &self.0;
        let deployment = self.sh(&format!(
            "grep -lx VERSION_ID={version} sysroot/ostree/deploy/os/deploy/*/usr/lib/os-release"
        ));
        let deployment = host.outside(
            deployment
                .trim_end()
                .trim_end_matches("/usr/lib/os-release"),
        );
        if host.exists(STATE) {
            fs::create_dir_all(deployment.join("var/lib")).unwrap();
            fs::rename(host.path(STATE), deployment.join(&STATE[1..])).unwrap();
            fs::remove_file(host.outside("root")).unwrap();
        }
        symlink(deployment, host.outside("root")).unwrap();
        if host.exists(STATE) {
            host.run("boot").exits(0);
        }
    }

    fn apply(&self, number: u32) {
        let files = [PLAIN, EDITED, LATER].map(|path| file(path, format!("ours {number}\n")));
        let patch = patches("patch", &[(PATCHED, &format!("ours = {number}"))]);
        self.0.apply(config("files", files) + &patch).exits(0);
    }

    fn remove(&self) {
        self.0.run("delete files patch").exits(0);
    }

    #[track_caller]
    fn assert_stock(&self, version: u32) {
        let host = &self.0;
        let vendor = format!("vendor {version}\n");
        assert_eq!(host.read(PLAIN), vendor);
        assert_eq!(host.read(EDITED), "edited\n");
        assert_eq!(
            host.read(PATCHED),
            format!("vendor = {version}\nours = 0\n")
        );
        assert_eq!(
            host.exists(LATER).then(|| host.read(LATER)),
            (version > 1).then_some(vendor)
        );
    }
}

#[test]
#[ignore = "needs root and ostree"]
fn after_an_update_removal_gives_the_new_file_which_follows_the_next_update() {
    let os = Sysroot::new();
    os.apply(1);
    os.deploy(2);
    assert_eq!(os.0.read(PLAIN), "ours 1\n");
    assert_eq!(os.0.read(PATCHED), "vendor = 2\nours = 1\n");
    os.remove();
    os.assert_stock(2);
    os.deploy(3);
    os.assert_stock(3);
}

#[test]
#[ignore = "needs root and ostree"]
fn after_a_rollback_an_earlier_write_is_not_taken_for_the_original() {
    let os = Sysroot::new();
    os.apply(1);
    os.deploy(2);
    os.apply(2);
    os.boot(1);
    assert_eq!(os.0.read(PLAIN), "ours 2\n");
    assert_eq!(os.0.read(PATCHED), "vendor = 1\nours = 2\n");
    os.remove();
    os.assert_stock(1);
}

#[test]
#[ignore = "needs root and ostree"]
fn a_rollback_does_not_bring_back_what_was_removed_since() {
    let os = Sysroot::new();
    os.apply(1);
    os.deploy(2);
    os.remove();
    os.boot(1);
    os.assert_stock(1);
    // The manifest folder is in /etc too, so it asks for the files again.
    assert!(os.0.exists(MANIFESTS));
    os.0.run("apply").exits(0);
    os.remove();
    os.assert_stock(1);
}
