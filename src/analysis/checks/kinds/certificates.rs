//! Certificates in the folders that the system and the container runtimes trust.
//!
//! The system joins these files into one bundle, and OpenSSL refuses a whole bundle for one damaged certificate.

use jiff::Timestamp;
use mcfgd_core::base::{Diagnostic, Diagnostics, Place};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::{Decode, SliceReader, asn1::AnyRef},
};

use super::format::Format;
use crate::checks::file::File;

pub const FORMAT: Format = Format::lines(applies, check);

/// p11-kit reads every file in these, as PEM or as DER.
const ANCHOR_FOLDERS: [&str; 4] = [
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
    "/usr/share/pki/trust/anchors",
    "/etc/ca-certificates/trust-source/anchors",
];
/// The certificates in these must be PEM. Keys and other files may lie beside them.
const PEM_FOLDERS: [&str; 7] = [
    "/usr/local/share/ca-certificates",
    "/usr/share/ca-certificates",
    "/etc/ssl/certs",
    "/etc/containerd/certs.d",
    "/etc/containers/certs.d",
    "/etc/docker/certs.d",
    "/etc/kubernetes/pki",
];
const BEGIN: &str = "-----BEGIN ";
const COPY_AGAIN: &str = "copy the whole certificate again, from its BEGIN line to its END line";

fn applies(file: &File) -> bool {
    let is_in_pem_folder = PEM_FOLDERS.iter().any(|folder| file.path.is_within(folder));
    (is_anchor(file) && !file.path.name().starts_with("README"))
        || (is_in_pem_folder && file.name_ends_with(&[".crt", ".cert", ".pem"]))
}

fn is_anchor(file: &File) -> bool {
    ANCHOR_FOLDERS.contains(&file.folder())
}

fn check(file: &File, found: &mut Diagnostics) {
    let text = file.text();
    let starts = Vec::from_iter(text.match_indices(BEGIN).map(|(at, _)| at));
    if starts.is_empty() {
        found.extend(check_without_pem(file));
        return;
    }
    if file.has_byte_order_mark() {
        found.push(
            file.byte_order_mark_error("OpenSSL, in a bundle,")
                .into_warning(),
        );
    }
    let is_public = is_anchor(file) || file.folder().contains("/ca-certificates");
    let mut certificates = Vec::new();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    for (&start, end) in starts.iter().zip(ends) {
        let block = &text[start..end];
        let label = block[BEGIN.len()..]
            .split("-----")
            .next()
            .unwrap_or_default();
        // No line is shown, because a damaged file may have a key on the same line.
        let place = Place {
            text: None,
            ..file.place(start..start)
        };
        if label.ends_with("CERTIFICATE") {
            let in_first_line = check_begin_line(file, &text[..start], block, &place);
            let is_readable = !in_first_line.as_ref().is_some_and(Diagnostic::is_error);
            found.extend(in_first_line);
            if is_readable {
                certificates.extend(found.record(read_block(block, &place)));
            }
        } else if is_public && !text.contains("CERTIFICATE-----") {
            let fault = Diagnostic::error("the file holds a key or a request, and no certificate");
            found.push(
                fault.at(&place).help(
                    "use the CA's certificate, which starts with -----BEGIN CERTIFICATE-----",
                ),
            );
        } else if is_public && label.ends_with("PRIVATE KEY") {
            let warning = Diagnostic::warning(
                "the file holds a private key, which would be copied into a public bundle",
            );
            found.push(warning.at(&place).help("keep only the certificate"));
        }
    }
    found.extend(expired(file, &certificates));
}

fn check_without_pem(file: &File) -> Option<Diagnostic> {
    let is_der = CertificateInner::<Raw>::from_der(file.bytes).is_ok();
    let finding = if is_der && is_anchor(file) {
        return match read_der(file.bytes, &file.whole()) {
            Ok(certificate) => expired(file, &[certificate]).pop(),
            Err(finding) => Some(finding),
        };
    } else if is_der {
        Diagnostic::error("the certificate is DER, and only PEM is read from this folder")
            .help("convert it with `openssl x509 -inform der`")
    } else if file.lines(&['#']).next().is_none() {
        Diagnostic::warning("the file is empty, so it adds no certificate")
            .help("check that the file is whole")
    } else {
        Diagnostic::error("the file holds no certificate").help(
            "it must have a line -----BEGIN CERTIFICATE-----; check that it is not encoded twice",
        )
    };
    Some(finding.at(&file.whole()))
}

/// What the checks need of a certificate.
struct Certificate {
    place: Place,
    expiry: Timestamp,
    is_root: bool,
}

fn unreadable(cause: &str, place: &Place) -> Diagnostic {
    Diagnostic::error(format!("the certificate cannot be read: {cause}"))
        .at(place)
        .help(COPY_AGAIN)
}

/// `block` starts with a certificate's BEGIN line, and follows `before`.
fn check_begin_line(file: &File, before: &str, block: &str, place: &Place) -> Option<Diagnostic> {
    let starts_a_line = before.is_empty() || before == "\u{feff}" || before.ends_with('\n');
    let first_line = block.lines().next().unwrap_or_default();
    let ends_its_line =
        first_line.trim_end().ends_with("CERTIFICATE-----") && !first_line.contains("-----END");
    if starts_a_line && ends_its_line {
        return None;
    }
    // p11-kit looks for the marks anywhere, and writes its bundles anew.
    if ends_its_line && is_anchor(file) && before.ends_with("-----") {
        let warning = Diagnostic::warning(
            "the certificate starts on the END line of another; p11-kit reads that, but OpenSSL does not",
        );
        return Some(warning.at(place).help("put a line break between them"));
    }
    let fault = unreadable("its BEGIN line does not stand alone", place);
    Some(fault.help("keep its line breaks, and do not indent it"))
}

fn read_block(block: &str, place: &Place) -> Result<Certificate, Diagnostic> {
    if !block.contains("-----END ") {
        return Err(unreadable("it has no END line", place));
    }
    // The crate would take what precedes a blank line for headers.
    let lines = Vec::from_iter(block.lines().filter(|line| !line.trim().is_empty()));
    let pem = pem::parse(lines.join("\n"))
        .map_err(|_| unreadable("its base64 or its END line is damaged", place))?;
    read_der(pem.contents(), place)
}

/// In a TRUSTED CERTIFICATE, more data follows the certificate.
fn read_der(der: &[u8], place: &Place) -> Result<Certificate, Diagnostic> {
    let is_whole =
        SliceReader::new(der).is_ok_and(|mut reader| AnyRef::decode(&mut reader).is_ok());
    if !is_whole || der.first() != Some(&0x30) {
        return Err(unreadable("it is cut short, or is no certificate", place));
    }
    // OpenSSL accepts some encodings that this parser refuses, so a failure from here on is not certain.
    let certificate = SliceReader::new(der)
        .and_then(|mut reader| CertificateInner::<Raw>::decode(&mut reader))
        .map_err(|_| {
            Diagnostic::warning("the certificate seems to be damaged")
                .at(place)
                .help("check it with `openssl x509 -noout -text`")
        })?;
    let fields = certificate.tbs_certificate();
    let not_after = fields.validity().not_after.to_unix_duration();
    Ok(Certificate {
        place: place.clone(),
        expiry: Timestamp::UNIX_EPOCH
            .checked_add(not_after)
            .unwrap_or(Timestamp::MAX),
        is_root: fields.issuer() == fields.subject(),
    })
}

/// An expired root does no harm beside valid ones, and distributions ship such bundles.
fn expired(file: &File, certificates: &[Certificate]) -> Vec<Diagnostic> {
    let (expired, valid): (Vec<_>, Vec<_>) = certificates
        .iter()
        .partition(|certificate| certificate.expiry < file.node.now);
    let has_valid_root = valid.iter().any(|certificate| certificate.is_root);
    let warning = |certificate: &Certificate| {
        let day = certificate.expiry.strftime("%F");
        Diagnostic::warning(format!("the certificate expired on {day}"))
            .at(&certificate.place)
            .help("replace it with the CA's current certificate")
    };
    let matters = |certificate: &&Certificate| !(certificate.is_root && has_valid_root);
    expired.into_iter().filter(matters).map(warning).collect()
}
