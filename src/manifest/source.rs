//! A file's `contents`, or one item of its `append`.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256, Sha512};

use super::{data_url, refuse::refuse};
use crate::{
    base::{Content, Diagnostics, text::hex},
    yaml::Field,
};

/// The decoded size of one file.
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// The decoded size of all files in one manifest file, and in one rendering.
pub const MAX_TOTAL_BYTES: usize = 128 << 20;

/// Checked contents. They stay compressed until a rendering needs them, so that objects take no more memory than
/// their text did, however many there are.
#[derive(Clone, Debug)]
pub struct Source {
    stored: Content,
    gzip: bool,
    size: usize,
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        Self {
            stored: text.into(),
            gzip: false,
            size: text.len(),
        }
    }
}

impl Source {
    /// In bytes, once decoded.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn join(sources: &[&Self]) -> std::io::Result<Content> {
        if let [
            Self {
                stored,
                gzip: false,
                ..
            },
        ] = sources
        {
            return Ok(stored.clone());
        }
        let mut bytes = Vec::with_capacity(sources.iter().map(|source| source.size).sum());
        for source in sources {
            if source.gzip {
                MultiGzDecoder::new(&*source.stored).read_to_end(&mut bytes)?;
            } else {
                bytes.extend_from_slice(&source.stored);
            }
        }
        Ok(bytes.into())
    }
}

/// How much one manifest file has decoded so far. It bounds the time that checking takes.
#[derive(Default)]
pub struct Budget {
    spent: usize,
}

/// `None` with no error where `field` is blank and has no `source`.
pub fn read(field: &Field, budget: &mut Budget, found: &mut Diagnostics) -> Option<Source> {
    // A blank `source` is most often a template's variable that was not set.
    if field.node.is_blank() && field.node.get("source").is_none() {
        return None;
    }
    if field.node.as_str().is_some() {
        found.push(
            field
                .error("must be a map, not a string")
                .help("put the contents in `source`, as a data: URL"),
        );
        return None;
    }
    let mut fields = field.map(found)?;
    let url = fields.filled("source");
    let gzip = fields
        .filled("compression")
        .map(|field| field.one_of(&[("gzip", ())], found));
    let hash = fields.filled("verification").and_then(|field| {
        let mut fields = field.map(found)?;
        let hash = fields.filled("hash");
        fields.finish_allowing_blanks(found);
        hash
    });
    refuse(
        &mut fields,
        &["httpHeaders"],
        "mcfgd fetches nothing: remove it",
        found,
    );
    refuse(
        &mut fields,
        &["inline", "local"],
        "this is Butane's spelling: run butane first, or use `source`",
        found,
    );
    fields.finish_allowing_blanks(found);
    let Some(url) = url else {
        let remedy = "give `source` a data: URL; an empty file is `data:,`";
        found.push(field.error("has an empty or missing `source`").help(remedy));
        return None;
    };
    let stored = decode(&url, found)?;
    let gzip = match gzip {
        Some(known) => known.map(|()| true)?,
        None => false,
    };
    let bytes = expand(&url, &stored, gzip, budget, found)?;
    if let Some(hash) = hash {
        verify(&hash, &bytes, found)?;
    }
    let size = bytes.len();
    Some(Source {
        stored: stored.into(),
        gzip,
        size,
    })
}

fn decode(field: &Field, found: &mut Diagnostics) -> Option<Vec<u8>> {
    let url = field.string(found)?;
    let remote = ["http", "https", "tftp", "s3", "gs", "arn", "oem", "file"];
    if let Some((scheme, _)) = url
        .split_once(':')
        .filter(|(scheme, _)| remote.contains(scheme))
    {
        let remedy = "mcfgd fetches nothing: put the contents in the manifest, as a data: URL";
        found.push(
            field
                .error(format!(
                    "is a remote source ({scheme}), which is not supported"
                ))
                .help(remedy),
        );
        return None;
    }
    data_url::decode(url)
        .map_err(|fault| {
            found.push(
                field
                    .error(format!("is not a valid data: URL: {fault}"))
                    .help(fault.remedy()),
            )
        })
        .ok()
}

fn expand<'a>(
    field: &Field,
    stored: &'a [u8],
    gzip: bool,
    budget: &mut Budget,
    found: &mut Diagnostics,
) -> Option<Cow<'a, [u8]>> {
    let left = MAX_TOTAL_BYTES.saturating_sub(budget.spent);
    let mut bytes = Cow::Borrowed(stored);
    let mut outcome = Ok(0);
    if gzip {
        let mut inflated = Vec::new();
        outcome = MultiGzDecoder::new(stored)
            .take(left.min(MAX_FILE_BYTES) as u64 + 1)
            .read_to_end(&mut inflated);
        bytes = inflated.into();
    }
    budget.spent += bytes.len();
    let large = "ship large files in the OS image or in a container";
    found.push(match outcome {
        Err(error) => field
            .error(format!("is not valid gzip: {error}"))
            .help("compress the file with gzip before encoding it, or remove `compression`"),
        Ok(_) if bytes.len() > MAX_FILE_BYTES => field
            .error(format!(
                "decodes to more than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            ))
            .help(large),
        Ok(_) if bytes.len() > left => field
            .error(format!(
                "takes the decoded contents past the limit of {} MiB in all",
                MAX_TOTAL_BYTES >> 20
            ))
            .help(large),
        Ok(_) => return Some(bytes),
    });
    None
}

fn verify(field: &Field, bytes: &[u8], found: &mut Diagnostics) -> Option<()> {
    let sums = match field.string(found)?.split_once('-') {
        Some(("sha256", given)) => Some((given, hex(&Sha256::digest(bytes)))),
        Some(("sha512", given)) => Some((given, hex(&Sha512::digest(bytes)))),
        _ => None,
    };
    found.push(
        match sums.filter(|(given, actual)| given.len() == actual.len()) {
            Some((given, actual)) if given.eq_ignore_ascii_case(&actual) => return Some(()),
            Some(_) => field
                .error("does not match the contents")
                .help("it is the sum of the decoded, decompressed bytes"),
            None => field
                .error("is malformed")
                .help("write `sha256-` or `sha512-` and the whole sum in hexadecimal"),
        },
    );
    None
}
