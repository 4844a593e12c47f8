//! Edits to a document. A path is a list of keys, and one that leads through anything but maps finds nothing.

use mcfgd_core::yaml::{Element, Key, Value};

pub fn get<'a>(node: &'a Element, path: &[&str]) -> Option<&'a Element> {
    path.iter().try_fold(node, |node, key| node.get(key))
}

pub fn get_mut<'a>(node: &'a mut Element, path: &[&str]) -> Option<&'a mut Element> {
    path.iter().try_fold(node, |node, wanted| {
        let mut pairs = pairs(node)?.iter_mut();
        pairs
            .find(|(key, _)| key.name == *wanted)
            .map(|(_, node)| node)
    })
}

pub fn pairs(node: &mut Element) -> Option<&mut Vec<(Key, Element)>> {
    match &mut node.value {
        Value::Map(pairs) => Some(pairs),
        _ => None,
    }
}

pub fn list<'a>(node: &'a mut Element, path: &[&str]) -> Option<&'a mut Vec<Element>> {
    match &mut get_mut(node, path)?.value {
        Value::List(items) => Some(items),
        _ => None,
    }
}

pub fn take(node: &mut Element, path: &[&str]) -> Option<(Key, Element)> {
    let (last, above) = path.split_last()?;
    let pairs = pairs(get_mut(node, above)?)?;
    let at = pairs.iter().position(|(key, _)| key.name == *last)?;
    Some(pairs.remove(at))
}

/// Makes the maps on the way. A value of another type stays in the way, for the reader to report.
pub fn set(node: &mut Element, path: &[&str], value: Element) {
    let Some((first, rest)) = path.split_first() else {
        *node = value;
        return;
    };
    if matches!(node.value, Value::Null) {
        node.value = Value::Map(Vec::new());
    }
    if node.get(first).is_none()
        && let Some(pairs) = pairs(node)
    {
        let place = value.place.clone();
        let key = Key::new((*first).to_owned(), place.clone());
        pairs.push((
            key,
            Element {
                value: Value::Null,
                place,
            },
        ));
    }
    if let Some(inner) = get_mut(node, &[first]) {
        set(inner, rest, value);
    }
}

/// As `set`, for a value that takes the place of `node` itself.
pub fn put(node: &mut Element, path: &[&str], value: &serde_json::Value) {
    let value = Element::placed(&node.place, value);
    set(node, path, value);
}

/// Adds `item` to the list at `key`, which is made if there is none.
pub fn push(node: &mut Element, key: &str, item: Element) {
    if node.get(key).is_none() {
        put(node, &[key], &serde_json::json!([]));
    }
    if let Some(items) = list(node, &[key]) {
        items.push(item);
    }
}

/// `None` for what is no boolean.
pub fn flag(node: &Element, key: &str) -> Option<bool> {
    match node.get(key)?.value {
        Value::Bool(flag) => Some(flag),
        _ => None,
    }
}

/// Removes the flag at `key`. What is no boolean stays, for the reader to report.
pub fn take_flag(node: &mut Element, key: &str) -> Option<(Key, bool)> {
    let flag = flag(node, key)?;
    take(node, &[key]).map(|(key, _)| (key, flag))
}
