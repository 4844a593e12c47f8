//! A file's `contents`, or one item of its `append`.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256, Sha512};

use super::{
    data_url,
    refuse::{FETCHES_NOTHING, empty_list},
    secret,
};
use crate::{
    base::{Content, Diagnostic, Diagnostics, text::hex},
    model::{Filling, Placeholder, Template},
    yaml::{Field, Shape},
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
    compression: Compression,
    size: usize,
    pub filling: Option<Filling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Compression {
    None,
    Gzip,
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        Self {
            stored: text.into(),
            compression: Compression::None,
            size: text.len(),
            filling: None,
        }
    }
}

impl Source {
    /// In bytes, once decoded.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        let is_template = self.filling == Some(Filling::Template);
        let text = is_template.then(|| str::from_utf8(&self.stored).unwrap_or_default());
        text.into_iter()
            .flat_map(Template::parse)
            .flat_map(Template::placeholders)
    }

    pub fn join(sources: &[&Self]) -> std::io::Result<Content> {
        if let [only] = sources
            && only.compression == Compression::None
        {
            return Ok(only.stored.clone());
        }
        let mut bytes = Vec::with_capacity(sources.iter().map(|source| source.size).sum());
        for source in sources {
            if source.compression == Compression::Gzip {
                MultiGzDecoder::new(&*source.stored).read_to_end(&mut bytes)?;
            } else {
                bytes.extend_from_slice(&source.stored);
            }
        }
        Ok(bytes.into())
    }
}

/// How many bytes the contents in one manifest file have decoded to so far. Its limit bounds the time that
/// reading the file takes.
#[derive(Default)]
pub struct DecodedTotal(usize);

pub fn shape(description: &'static str) -> Shape {
    let source = Shape::string(
        "A `data:` URL, as in `data:,text` or `data:;base64,dGV4dA==`. Nothing is ever downloaded.",
    )
    .rule(
        "self.startsWith('data:')",
        "must be a data: URL; plain text goes in inline",
    );
    let compression = Shape::string("`gzip` if the source is compressed.").only(["", "gzip"]);
    let hash = Shape::string("`sha256-` or `sha512-`, then the sum in hexadecimal.");
    let verification = Shape::map("A check of the decoded contents.").optional("hash", hash);
    let template = Shape::string(
        "As `inline`, with `{{ node.name }}`, `{{ node.ip }}`, `{{ node.labels[\"KEY\"] }}` and \
         `{{ node.annotations[\"KEY\"] }}` filled in for each node.",
    );
    let use_butane = "this is Butane's spelling: run butane first, or use `inline`";
    Shape::map(description)
        .optional("source", source)
        .optional(
            "inline",
            Shape::string("The text itself, in place of `source`."),
        )
        .optional("template", template)
        .optional("secretKeyRef", secret::reference_shape())
        .optional("compression", compression)
        .optional("verification", verification)
        .refused(&["httpHeaders"], empty_list(), FETCHES_NOTHING)
        .refused(&["local"], Shape::not_in_api(), use_butane)
}

/// Returns `None` without an error if `field` is blank and has none of the keys that give contents.
pub fn read(field: &Field, decoded: &mut DecodedTotal, found: &mut Diagnostics) -> Option<Source> {
    // A blank `source` is most often a template's variable that was not set.
    let keys = ["source", "inline", "template", "secretKeyRef"];
    if field.node.is_blank() && keys.iter().all(|key| field.node.get(key).is_none()) {
        return None;
    }
    if field.node.as_str().is_some() {
        found.push(
            field
                .error("must be a map, not a string")
                .help("put the text below it, in `inline`"),
        );
        return None;
    }
    let mut fields = field.map(found)?;
    let url = fields.filled("source");
    let inline = fields.take("inline");
    let template = fields.take("template");
    let secret = fields.take("secretKeyRef");
    let compression = match fields.filled("compression") {
        Some(field) => field.one_of(&[("gzip", Compression::Gzip)], found),
        None => Some(Compression::None),
    };
    let hash = fields.filled("verification").and_then(|field| {
        let mut fields = field.map(found)?;
        let hash = fields.filled("hash");
        fields.finish_allowing_blanks(found);
        hash
    });
    fields.finish_allowing_blanks(found);
    if template.is_some() || secret.is_some() {
        return with_filling(field, template, secret, found);
    }
    let stored = match (url, inline) {
        (Some(_), Some(inline)) if !inline.node.is_blank() => {
            let fault = field.error("has both `source` and `inline`");
            found.push(fault.help("keep one of the two"));
            return None;
        }
        (Some(url), _) => decode(&url, found)?,
        (None, Some(_)) if compression == Some(Compression::Gzip) => {
            let fault = field.error("has `compression`, but `inline` is plain text");
            found.push(fault.help("remove `compression`"));
            return None;
        }
        (None, Some(inline)) => inline_text(&inline, found)?.into(),
        (None, None) => {
            let remedy =
                "give `source` a data: URL, or `inline` the text; an empty file is `data:,`";
            found.push(field.error("has an empty or missing `source`").help(remedy));
            return None;
        }
    };
    let compression = compression?;
    let bytes = found.record(decompress(field, &stored, compression, decoded))?;
    if let Some(hash) = hash {
        let expected = hash.string(found)?;
        found.record(verify(&hash, expected, &bytes))?;
    }
    let size = bytes.len();
    Some(Source {
        stored: stored.into(),
        compression,
        size,
        filling: None,
    })
}

/// A sum or a compression would say something of contents that are not known yet, so these two stand alone.
fn with_filling(
    contents: &Field,
    template: Option<Field>,
    secret: Option<Field>,
    found: &mut Diagnostics,
) -> Option<Source> {
    let (own, text, filling) = match (secret, template) {
        (Some(field), _) => {
            let secret = secret::read_reference(&field, found)?;
            ("secretKeyRef", "", Filling::Secret(secret))
        }
        (None, field) => {
            let field = field?;
            let text = inline_text(&field, found)?;
            let remedy = "write {{ node.name }}, {{ node.ip }}, {{ node.labels[\"KEY\"] }} or \
                          {{ node.annotations[\"KEY\"] }}; {{ \"{{\" }} gives two braces";
            let fault = |error| field.error(error).without_lines().help(remedy);
            found.record(Template::parse(text).map_err(fault))?;
            ("template", text, Filling::Template)
        }
    };
    let is_given = |key: &&str| contents.node.get(key).is_some_and(|node| !node.is_blank());
    let others = [
        "source",
        "inline",
        "template",
        "compression",
        "verification",
    ];
    if let Some(other) = others.into_iter().filter(|key| *key != own).find(is_given) {
        let fault = contents.error(format!("has both `{own}` and `{other}`"));
        found.push(fault.help("keep one of the two"));
        return None;
    }
    Some(Source {
        filling: Some(filling),
        ..text.into()
    })
}

fn inline_text<'a>(field: &Field<'a>, found: &mut Diagnostics) -> Option<&'a str> {
    found.record(field.node.as_str().ok_or_else(|| {
        // The place is in the file's own text, which may be private.
        field
            .error(format!("must be a string, not {}", field.node.type_name()))
            .without_lines()
            .help("write `inline: |`, and the text indented below it")
    }))
}

fn decode(field: &Field, found: &mut Diagnostics) -> Option<Vec<u8>> {
    let url = field.string(found)?;
    let remote = ["http", "https", "tftp", "s3", "gs", "arn", "oem", "file"];
    if let Some((scheme, _)) = url
        .split_once(':')
        .filter(|(scheme, _)| remote.contains(scheme))
    {
        let remedy = "mcfgd fetches nothing: put the contents in the manifest, in `inline` or as a data: URL";
        found.push(
            field
                .error(format!(
                    "is a remote source ({scheme}), which is not supported"
                ))
                .help(remedy),
        );
        return None;
    }
    found.record(data_url::decode(url).map_err(|fault| {
        field
            .error(format!("is not a valid data: URL: {fault}"))
            .help(fault.remedy())
    }))
}

fn decompress<'a>(
    field: &Field,
    stored: &'a [u8],
    compression: Compression,
    decoded: &mut DecodedTotal,
) -> Result<Cow<'a, [u8]>, Diagnostic> {
    let left = MAX_TOTAL_BYTES.saturating_sub(decoded.0);
    let mut bytes = Cow::Borrowed(stored);
    let mut outcome = Ok(0);
    if compression == Compression::Gzip {
        let mut inflated = Vec::new();
        outcome = MultiGzDecoder::new(stored)
            .take(left.min(MAX_FILE_BYTES) as u64 + 1)
            .read_to_end(&mut inflated);
        bytes = inflated.into();
    }
    decoded.0 += bytes.len();
    if let Err(error) = outcome {
        return Err(field
            .error(format!("is not valid gzip: {error}"))
            .help("compress the file with gzip before encoding it, or remove `compression`"));
    }
    let excess = if bytes.len() > MAX_FILE_BYTES {
        format!(
            "decodes to more than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        )
    } else if bytes.len() > left {
        format!(
            "takes the decoded contents past the limit of {} MiB in all",
            MAX_TOTAL_BYTES >> 20
        )
    } else {
        return Ok(bytes);
    };
    Err(field
        .error(excess)
        .help("ship large files in the OS image or in a container"))
}

/// `hash` is the value of `field`, such as `sha256-` and a sum.
fn verify(field: &Field, hash: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
    let malformed = || {
        field
            .error("is malformed")
            .help("write `sha256-` or `sha512-` and the whole sum in hexadecimal")
    };
    let (algorithm, expected) = hash.split_once('-').ok_or_else(malformed)?;
    let actual = match algorithm {
        "sha256" => hex(&Sha256::digest(bytes)),
        "sha512" => hex(&Sha512::digest(bytes)),
        _ => return Err(malformed()),
    };
    if expected.len() != actual.len() {
        return Err(malformed());
    }
    if !expected.eq_ignore_ascii_case(&actual) {
        return Err(field
            .error("does not match the contents")
            .help("it is the sum of the decoded, decompressed bytes"));
    }
    Ok(())
}
