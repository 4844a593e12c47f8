//! Merges one TOML document into another, which keeps its comments and its layout.

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

/// A patch with a top-level `version` is only for a file of that version.
pub fn fits(document: &DocumentMut, patch: &DocumentMut) -> bool {
    let Some(wanted) = patch.get("version").and_then(Item::as_value) else {
        return true;
    };
    let found = document.get("version").and_then(Item::as_value);
    found.is_some_and(|found| is_same(found, wanted))
}

/// Tables merge key by key. Anything else, also a list of tables, is replaced whole.
pub fn merge(table: &mut dyn TableLike, patch: &dyn TableLike) {
    for (key, new) in patch.iter() {
        let old = table.get_mut(key);
        if let Some(new) = new.as_table_like() {
            if let Some(old) = old.and_then(Item::as_table_like_mut) {
                merge(old, new);
                continue;
            }
        } else if let (Some(Item::Value(old)), Item::Value(new)) = (old, new) {
            if !is_same(old, new) {
                let decor = old.decor().clone();
                *old = new.clone();
                *old.decor_mut() = decor;
            }
            continue;
        }
        table.insert(key, detached(new));
    }
}

/// `item` without its position and spacing in the patch, which mean nothing in the file.
fn detached(item: &Item) -> Item {
    let copy = |from: &dyn TableLike| {
        let mut table = Table::new();
        merge(&mut table, from);
        table
    };
    if let Some(from) = item.as_table_like() {
        let mut table = copy(from);
        table.set_implicit(!table.is_empty());
        return Item::Table(table);
    }
    match item {
        Item::ArrayOfTables(tables) => Item::ArrayOfTables(ArrayOfTables::from_iter(
            tables.iter().map(|table| copy(table)),
        )),
        Item::Value(value) => Item::Value(bare(value)),
        other => other.clone(),
    }
}

fn bare(value: &Value) -> Value {
    let mut value = value.clone();
    value.decor_mut().clear();
    value
}

fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::String(one), Value::String(other)) => one.value() == other.value(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .zip(other)
                    .all(|(one, other)| is_same(one, other))
        }
        _ => bare(one).to_string() == bare(other).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_patch_names_changes() {
        for (file, patch, expected) in [
            (
                "# a\n[t]\n  # b\n  k = 1 # c\n  l = 2\n",
                "t.k = 3 # d",
                "# a\n[t]\n  # b\n  k = 3 # c\n  l = 2\n",
            ),
            ("k = ['a', 'b']\n", "k = [\"a\",\"b\"]", "k = ['a', 'b']\n"),
            (
                "[a]\n[b]\n",
                "k = 1\n[a.'x.y'.z]\nl = 2",
                "k = 1\n[a]\n\n[a.\"x.y\".z]\nl = 2\n[b]\n",
            ),
            (
                "t = {k = 1}\n",
                "[t.u]\nl = 2 # c",
                "t = {k = 1, u = { l = 2 } }\n",
            ),
            (
                "[[r]]\nk = 1\n[[r]]\nk = 2\n",
                "[[r]]\nk = 3",
                "[[r]]\nk = 3\n",
            ),
            ("t = 1\n", "[t]", "[t]\n"),
        ] {
            let mut document: DocumentMut = file.parse().unwrap();
            let patch: DocumentMut = patch.parse().unwrap();
            for _ in 0..2 {
                merge(document.as_table_mut(), patch.as_table());
                assert_eq!(document.to_string(), expected);
            }
        }
    }
}
