//! Bytes to documents, in bounded memory.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span, StrInput, Tag,
};

use super::{Key, Node, Value, scalar, slips};
use crate::base::{Diagnostic, Place, text::brief};

/// The size of one file. 20,000 entries of 1 KiB take about half of it.
pub const MAX_BYTES: usize = 64 << 20;
/// Keys and values in one file. An entry of a manifest has about ten.
pub const MAX_NODES: usize = 1_000_000;
/// Lists and maps inside each other. It also bounds the recursion of all code that walks a document.
pub const MAX_DEPTH: usize = 64;
/// The memory that the copies for one file's anchors and aliases may take.
pub const MAX_COPIED_BYTES: usize = 32 << 20;

/// One node for each document that is not empty. `file` only names the text in places.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Node>, Diagnostic> {
    documents(file, bytes, MAX_COPIED_BYTES, Repeats::ByMerge).map(without_empty)
}

/// Where a key may come twice in one map. The later one then wins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Never,
    ByMerge,
    Anywhere,
}

/// As `parse`, for readers with other habits than kubectl: an empty document is a null.
pub fn parse_all(file: &str, bytes: &[u8], repeats: Repeats) -> Result<Vec<Node>, Diagnostic> {
    documents(file, bytes, MAX_COPIED_BYTES, repeats)
}

/// As `parse`, for text inside a document. A file may hold thousands of such texts, so the aliases of each get only
/// as much memory as a text of its length could fill without them.
pub fn parse_embedded(name: &str, text: &str) -> Result<Vec<Node>, Diagnostic> {
    let spare = MAX_COPIED_BYTES.min(text.len().saturating_mul(size_of::<Node>() / 2));
    documents(name, text.as_bytes(), spare, Repeats::ByMerge).map(without_empty)
}

fn without_empty(mut documents: Vec<Node>) -> Vec<Node> {
    documents.retain(|node| !matches!(node.value, Value::Null));
    documents
}

fn documents(
    file: &str,
    bytes: &[u8],
    spare: usize,
    repeats: Repeats,
) -> Result<Vec<Node>, Diagnostic> {
    let whole = Place::whole(file);
    if bytes.len() > MAX_BYTES {
        let message = format!(
            "the file is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        );
        return Err(Diagnostic::error(message)
            .at(&whole)
            .help("split it into several files"));
    }
    let text = decode(bytes, &whole)?;
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    let whole = Place {
        text: Some(Arc::clone(&text)),
        ..whole
    };
    let events = Parser::new_from_str_with_options(&text, options);
    let mut builder = Builder {
        events,
        text: &text,
        whole,
        anchors: HashMap::new(),
        nodes: 0,
        spare,
        repeats,
    };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(documents),
            (event, span) if event.is_node() => documents.push(builder.node(event, span, 0)?),
            _ => {}
        }
    }
}

fn decode(bytes: &[u8], whole: &Place) -> Result<Arc<str>, Diagnostic> {
    let after = |before: &str| Place {
        line: narrow(before.matches('\n').count() + 1),
        column: narrow(before.chars().rev().take_while(|c| *c != '\n').count() + 1),
        ..whole.clone()
    };
    let not_text = |place: &Place| {
        Diagnostic::error("the file is not UTF-8 text")
            .at(place)
            .help("save it as UTF-8")
    };
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .ok(),
        _ => None,
    };
    let text: Cow<str> = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes)
            .ok_or_else(|| not_text(whole))?
            .into(),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes)
            .ok_or_else(|| not_text(whole))?
            .into(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest)
            .map_err(|_| {
                not_text(&after(
                    rest.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
                ))
            })?
            .into(),
    };
    // Most files need no decoding of characters to pass.
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n'));
    match (!is_plain)
        .then(|| text.char_indices().find(|(_, c)| !scalar::is_literal(*c)))
        .flatten()
    {
        Some((at, c)) => Err(Diagnostic::error(format!(
            "the character U+{:04X} is not allowed in YAML",
            u32::from(c)
        ))
        .at(&after(&text[..at]))
        .help("remove it, or write it as a \\u escape inside double quotes")),
        None => Ok(text.into()),
    }
}

fn narrow(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

struct Anchor {
    node: Node,
    bytes: usize,
    depth: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    whole: Place,
    anchors: HashMap<usize, Anchor>,
    nodes: usize,
    /// The bytes that copies may still take.
    spare: usize,
    repeats: Repeats,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        let event = self
            .events
            .next_event()
            .unwrap_or_else(|| Ok((Event::stream_end(), Span::default())));
        event.map_err(|error| self.syntax(&error))
    }

    fn syntax(&self, error: &ScanError) -> Diagnostic {
        let place = self.place(Span::empty(*error.marker()));
        let slip = slips::near(&place);
        let (cause, remedy) = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep(&place),
            ErrorKind::UnexpectedCharacter { .. } => {
                ("unexpected character".to_owned(), "put the value in quotes")
            }
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => (
                "a tab is used as indentation".to_owned(),
                "indent with spaces",
            ),
            ErrorKind::UnknownAnchor => (
                error.info(),
                "define the anchor first, or quote a value that starts with `*`",
            ),
            _ => (
                error.info(),
                "check the indentation, quotes and brackets here and on the lines above",
            ),
        };
        slip.unwrap_or_else(|| {
            Diagnostic::error(format!("invalid YAML: {cause}"))
                .at(&place)
                .help(remedy)
        })
    }

    fn place(&self, span: Span) -> Place {
        let width = if span.start.line() == span.end.line() {
            span.end.col().saturating_sub(span.start.col())
        } else {
            span.slice(self.text)
                .and_then(|token| token.lines().next())
                .map_or(1, |line| line.chars().count())
        };
        Place {
            line: narrow(span.start.line()),
            column: narrow(span.start.col() + 1),
            width: narrow(width.max(1)),
            ..self.whole.clone()
        }
    }

    /// The node that `event` starts, inside `depth` lists and maps.
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let mut place = self.place(span);
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            let message =
                format!("the file has more than the limit of {MAX_NODES} keys and values");
            return Err(Diagnostic::error(message)
                .at(&place)
                .help("split it into several files"));
        }
        let anchor = event.anchor_id();
        let value = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &place, depth),
            Event::Scalar {
                value, style, tag, ..
            } => resolve(value, style, tag.as_deref(), &place)?,
            _ if depth >= MAX_DEPTH => return Err(too_deep(&place)),
            Event::SequenceStart { .. } => Value::List(self.list(depth + 1)?),
            Event::MappingStart { .. } => {
                let pairs = self.map(depth + 1)?;
                // A block map has no token of its own, so its first key stands for it.
                let starts_here =
                    |key: &&Place| (key.line, key.column) == (place.line, place.column);
                place.width = pairs
                    .first()
                    .map(|(key, _)| &key.place)
                    .filter(starts_here)
                    .map_or(1, |key| key.width);
                Value::Map(pairs)
            }
            _ => return Err(Diagnostic::error("invalid YAML: a value is missing").at(&place)),
        };
        let node = Node { value, place };
        if let Some(id) = anchor {
            let (bytes, depth) = measure(&node);
            charge(&mut self.spare, bytes, &node.place)?;
            self.anchors.insert(
                id,
                Anchor {
                    node: node.clone(),
                    bytes,
                    depth,
                },
            );
        }
        Ok(node)
    }

    fn alias(&mut self, id: usize, place: &Place, depth: usize) -> Result<Node, Diagnostic> {
        let Some(anchor) = self.anchors.get(&id) else {
            return Err(Diagnostic::error("an alias lies inside its own anchor")
                .at(place)
                .help("write the value out"));
        };
        if depth + anchor.depth > MAX_DEPTH {
            return Err(too_deep(place));
        }
        charge(&mut self.spare, anchor.bytes, place)?;
        Ok(Node {
            value: anchor.node.value.clone(),
            place: place.clone(),
        })
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Node>, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => break,
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn map(&mut self, depth: usize) -> Result<Vec<(Key, Node)>, Diagnostic> {
        let mut pairs = Vec::new();
        // Whether each pair's key must not come twice.
        let mut unique = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let merges = is_merge_key(&event);
            let key = key(self.node(event, span, depth)?)?;
            let (event, span) = self.next()?;
            let unwritten = matches!(
                event.scalar(),
                Some((_, ScalarStyle::Plain { implicit: true, .. }))
            );
            let mut node = self.node(event, span, depth)?;
            if unwritten {
                node.place = key.place.clone();
            }
            if merges {
                pairs.extend(merged(node)?);
            } else {
                pairs.push((key, node));
            }
            unique.resize(
                pairs.len(),
                self.repeats == Repeats::Never || (self.repeats == Repeats::ByMerge && !merges),
            );
        }
        let mut seen = BTreeMap::new();
        for ((key, _), _) in pairs.iter().zip(&unique).filter(|(_, unique)| **unique) {
            if let Some(first) = seen.insert(&key.name, &key.place) {
                let message = format!("duplicate key `{}`", brief(&key.name));
                return Err(Diagnostic::error(message)
                    .at(&key.place)
                    .at(first)
                    .help("keep one of the two"));
            }
        }
        if unique.contains(&false) {
            // In Kubernetes the later one wins, even where that is the merged one.
            let mut seen = HashSet::new();
            pairs.reverse();
            pairs.retain(|(key, _)| seen.insert(key.name.clone()));
            pairs.reverse();
        }
        pairs.shrink_to_fit();
        Ok(pairs)
    }
}

fn resolve(
    text: Cow<str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
    place: &Place,
) -> Result<Value, Diagnostic> {
    let value = match tag {
        None if matches!(style, ScalarStyle::Plain { .. }) => {
            scalar::plain(&text).unwrap_or_else(|| Value::String(text.into_owned()))
        }
        None => Value::String(text.into_owned()),
        Some(tag) => scalar::tagged(&tag_name(tag), &text).ok_or_else(|| {
            Diagnostic::error("the value is not of the type that its tag names")
                .at(place)
                .help("remove the tag")
        })?,
    };
    if matches!(value, Value::Float(number) if !number.is_finite()) {
        return Err(
            Diagnostic::error("Kubernetes has no infinite or undefined numbers")
                .at(place)
                .help("quote it"),
        );
    }
    Ok(value)
}

/// `int` for `!!int`; empty for a tag that YAML does not define.
fn tag_name(tag: &Tag) -> Cow<'_, str> {
    tag.suffix_in_namespace("tag:yaml.org,2002:")
        .unwrap_or_default()
}

fn is_merge_key(event: &Event) -> bool {
    match (event.scalar(), event.tag()) {
        (Some(("<<", style)), None) => matches!(style, ScalarStyle::Plain { .. }),
        (Some(("<<", _)), Some(tag)) => tag_name(tag) == "merge" || tag.original() == "!",
        _ => false,
    }
}

/// Kubernetes resolves a key like any scalar and then prints it, so `yes:` is the key `true`.
fn key(node: Node) -> Result<Key, Diagnostic> {
    let name = match node.value {
        Value::String(text) => text,
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => {
            let message = format!("a key must be a string, not {}", node.type_name());
            return Err(Diagnostic::error(message)
                .at(&node.place)
                .help("quote it, or fill in the template first"));
        }
    };
    Ok(Key {
        name,
        place: node.place,
    })
}

/// The pairs that `<<: node` brings, the ones that win last.
fn merged(node: Node) -> Result<Vec<(Key, Node)>, Diagnostic> {
    let maps = match node.value {
        Value::List(items) => items,
        _ => vec![node],
    };
    let mut all = Vec::new();
    for map in maps.into_iter().rev() {
        let Value::Map(pairs) = map.value else {
            let message = format!("`<<` merges maps, not {}", map.type_name());
            return Err(Diagnostic::error(message)
                .at(&map.place)
                .help("give it a map or a list of maps"));
        };
        all.extend(pairs);
    }
    Ok(all)
}

/// The memory that a copy of `node` takes, and its depth.
fn measure(node: &Node) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| {
        (bytes + more, depth.max(below + 1))
    };
    let (bytes, depth) = match &node.value {
        Value::String(text) => (text.len(), 0),
        Value::List(items) => items.iter().map(measure).fold((0, 1), add),
        Value::Map(pairs) => pairs
            .iter()
            .flat_map(|(key, node)| [(size_of::<Key>() + key.name.len(), 0), measure(node)])
            .fold((0, 1), add),
        _ => (0, 0),
    };
    (bytes + size_of::<Node>(), depth)
}

fn charge(spare: &mut usize, bytes: usize, place: &Place) -> Result<(), Diagnostic> {
    *spare = spare.checked_sub(bytes).ok_or_else(|| {
        Diagnostic::error("anchors and aliases expand past the limit")
            .at(place)
            .help("use fewer, or split the file")
    })?;
    Ok(())
}

fn too_deep(place: &Place) -> Diagnostic {
    Diagnostic::error(format!(
        "lists and maps are nested deeper than the limit of {MAX_DEPTH}"
    ))
    .at(place)
    .help("check for brackets that are never closed")
}
