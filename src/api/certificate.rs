//! When a kubeconfig's client certificate expires.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use kube::config::Kubeconfig;
use rustls_pki_types::{CertificateDer, pem::PemObject};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::Decode,
};

use super::kubeconfig;

/// `None` if it has no certificate, or none that can be read. Connecting tells what is wrong with such a file.
pub fn certificate_expiry(path: &Path) -> Option<Timestamp> {
    let loaded = kubeconfig::load(Kubeconfig::read_from(path)).ok()?;
    let user = loaded.config.auth_info;
    let pem = match user.client_certificate_data {
        Some(data) => BASE64_STANDARD
            .decode(String::from_iter(data.split_whitespace()))
            .ok()?,
        None => fs::read(user.client_certificate?).ok()?,
    };
    let der = CertificateDer::from_pem_slice(&pem).ok()?;
    let certificate = CertificateInner::<Raw>::from_der(&der).ok()?;
    let not_after = certificate.tbs_certificate().validity().not_after;
    Timestamp::UNIX_EPOCH
        .checked_add(not_after.to_unix_duration())
        .ok()
}
