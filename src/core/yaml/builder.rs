//! Builds nodes from the parser's events: scalars, aliases, merges and repeated keys.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
};

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{
    limits::{CopyAllowance, MAX_DEPTH, MAX_NODES, Size, too_deep},
    node::{Element, Key, Value},
    scalar, syntax_error,
};
use crate::base::{Diagnostic, Place, text::brief};

/// Where a key may come twice in one map. The later one then wins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeats {
    Never,
    ByMerge,
    Anywhere,
}

/// The documents in `text`, which is the file at `whole`.
pub fn build(
    text: &str,
    whole: Place,
    copies: CopyAllowance,
    repeats: Repeats,
) -> Result<Vec<Element>, Diagnostic> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(text, options),
        text,
        whole,
        anchors: HashMap::new(),
        nodes: 0,
        copies,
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

fn narrow(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

struct Anchor {
    node: Element,
    size: Size,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    whole: Place,
    anchors: HashMap<usize, Anchor>,
    nodes: usize,
    copies: CopyAllowance,
    repeats: Repeats,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        let event = self
            .events
            .next_event()
            .unwrap_or_else(|| Ok((Event::stream_end(), Span::default())));
        event.map_err(|error| {
            syntax_error::explain(&error, self.text, &self.place(Span::empty(*error.marker())))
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
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Element, Diagnostic> {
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
        let node = Element { value, place };
        if let Some(id) = anchor {
            let size = Size::of(&node);
            self.copies.spend(size, &node.place)?;
            let node = node.clone();
            self.anchors.insert(id, Anchor { node, size });
        }
        Ok(node)
    }

    fn alias(&mut self, id: usize, place: &Place, depth: usize) -> Result<Element, Diagnostic> {
        let Some(anchor) = self.anchors.get(&id) else {
            return Err(Diagnostic::error("an alias lies inside its own anchor")
                .at(place)
                .help("write the value out"));
        };
        if depth + anchor.size.depth > MAX_DEPTH {
            return Err(too_deep(place));
        }
        self.copies.spend(anchor.size, place)?;
        Ok(Element {
            value: anchor.node.value.clone(),
            place: place.clone(),
        })
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Element>, Diagnostic> {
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

    fn map(&mut self, depth: usize) -> Result<Vec<(Key, Element)>, Diagnostic> {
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
            let is_omitted = matches!(
                event.scalar(),
                Some((_, ScalarStyle::Plain { implicit: true, .. }))
            );
            let mut node = self.node(event, span, depth)?;
            if is_omitted {
                node.place = key.place.clone();
            }
            if merges {
                pairs.extend(merged(node)?);
            } else {
                pairs.push((key, node));
            }
            let must_be_unique = match self.repeats {
                Repeats::Never => true,
                Repeats::ByMerge => !merges,
                Repeats::Anywhere => false,
            };
            unique.resize(pairs.len(), must_be_unique);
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
            mark_overridden(&mut pairs, &unique);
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

/// Marks each key whose last value is not the one written out. `is_written` is false for the pairs that a `<<` gave.
fn mark_overridden(pairs: &mut [(Key, Element)], is_written: &[bool]) {
    let names = pairs.iter().map(|(key, _)| key.name.clone());
    let last: HashMap<_, _> = names.zip(0..).collect();
    for at in (0..pairs.len()).filter(|at| is_written[*at]) {
        let (key, value) = &pairs[at];
        let winner: usize = last[&key.name];
        if winner != at && pairs[winner].1.to_json() != value.to_json() {
            pairs[winner].0 = Key {
                is_overridden: true,
                ..key.clone()
            };
        }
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
fn key(node: Element) -> Result<Key, Diagnostic> {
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
    Ok(Key::new(name, node.place))
}

/// The pairs that `<<: node` merges in. Those that take precedence come last.
fn merged(node: Element) -> Result<Vec<(Key, Element)>, Diagnostic> {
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
