use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

use super::{limits::*, *};
use crate::base::Diagnostics;

fn one(text: impl AsRef<[u8]>) -> Element {
    let mut documents = parse("t", text.as_ref()).unwrap();
    assert_eq!(documents.len(), 1);
    documents.remove(0)
}

fn fault(text: impl AsRef<[u8]>) -> String {
    parse("t", text.as_ref()).unwrap_err().to_string()
}

#[test]
fn scalars_mean_what_they_mean_to_kubernetes() {
    for (text, value) in [
        ("0200", json!(128)),
        ("0o644", json!(420)),
        ("-0x1F", json!(-31)),
        ("0b11", json!(3)),
        ("1_000", json!(1000)),
        ("089", json!(89)),
        ("1e3", json!(1000)),
        (".5", json!(0.5)),
        ("18446744073709551615", json!(u64::MAX)),
        ("yes", json!(true)),
        ("n", json!(false)),
        ("Off", json!(false)),
        ("oFF", json!("oFF")),
        ("~", json!(null)),
        ("", json!(null)),
        ("'0200'", json!("0200")),
        ("\"yes\"", json!("yes")),
        ("!!str 1", json!("1")),
        ("!!str", json!("")),
        ("!!int '7'", json!(7)),
        ("!!binary aGk=", json!("hi")),
        ("1:30", json!("1:30")),
        ("2024-01-01", json!("2024-01-01")),
        ("3.2.0", json!("3.2.0")),
        ("._5", json!("._5")),
        ("0x", json!("0x")),
        ("-inf", json!("-inf")),
        ("1e999", json!("1e999")),
        ("|\n  a", json!("a")),
    ] {
        assert_eq!(
            one(format!("k: {text}")).to_json(),
            json!({"k": value}),
            "{text}"
        );
    }
}

#[test]
fn merges_apply_in_order() {
    let node = one(
        "a: &a {p: 1, q: 1}\nb: {<<: [*a, {p: 2, r: 2}], q: 3}\nc: {p: 4, <<: *a}\nd: {'<<': 1, on: 2}",
    );
    let expected = json!({
        "a": {"p": 1, "q": 1}, "b": {"p": 1, "q": 3, "r": 2}, "c": {"p": 1, "q": 1}, "d": {"<<": 1, "true": 2},
    });
    assert_eq!(node.to_json(), expected);
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = "a:\n  b: |\n    é\n  c: [1]\n";
    let marked = format!("\u{feff}{clean}");
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.replace('\n', "\r\n").into(),
        format!("# note\n---\n---\n{clean}...\n---\n# end\n").into(),
        "{\n\t\"a\":\t{\n\t\t\"b\":\"\\u00e9\\n\",\n\t\t\"c\":\t[\n\t\t\t1\n\t\t]\n\t}\n}\n".into(),
    ] {
        assert_eq!(
            one(&bytes).to_json(),
            json!({"a": {"b": "é\n", "c": [1]}}),
            "{bytes:?}"
        );
    }
}

#[test]
fn places_count_characters() {
    let node = one("\u{feff}é: \"ab\"\r\nlist:\r\n  - key: 0644\r\nnone:\r\n");
    let at = |node: &Element| (node.place.line, node.place.column, node.place.width);
    let Value::List(items) = &node.get("list").unwrap().value else {
        panic!("not a list")
    };
    assert_eq!(at(node.get("é").unwrap()), (1, 4, 4));
    assert_eq!(at(&items[0]), (3, 5, 3));
    assert_eq!(at(items[0].get("key").unwrap()), (3, 10, 4));
    assert_eq!(at(node.get("none").unwrap()), (4, 1, 4));
    assert_eq!(
        Element::from_json("api", &json!({"a": 1}))
            .place
            .to_string(),
        "api"
    );
}

#[test]
fn faults_have_a_place_and_quote_no_value() {
    for (text, start) in [
        (&b"a: secret\na: secret"[..], "t:2:1: duplicate key `a`"),
        (b"a: secret\nb: \"secret", "t:2:4: invalid YAML"),
        (b"a: secret\nb: *secret", "t:2:4: invalid YAML"),
        (b"a:\n\tb: secret", "t:2:2: invalid YAML: a tab"),
        (b"a: secret\nb: \xff", "t:2:4: the file is not UTF-8"),
        (b"a: secret\0", "t:1:10: the character U+0000"),
        (
            "# secret\u{2028}a: 1".as_bytes(),
            "t:1:9: the character U+2028",
        ),
        (b"a: &a [*a]", "t:1:8: an alias lies inside"),
        (b"a: {{ secret }}", "t:1:5: a key must be a string"),
        (b"<<: secret", "t:1:5: `<<` merges maps"),
        (b"a: !!int secret", "t:1:10: the value is not of the type"),
        (b"a: .inf", "t:1:4: Kubernetes has no infinite"),
    ] {
        let fault = fault(text);
        assert!(
            fault.starts_with(start) && !fault.contains("secret"),
            "{fault}"
        );
    }
}

#[test]
fn limits_refuse() {
    let doubling: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let nesting: String = (1..100)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, cause) in [
        ("#".repeat(MAX_BYTES + 1), "larger than the limit"),
        ("[".repeat(100_000), "nested deeper"),
        ("- ".repeat(100_000), "nested deeper"),
        (format!("a0: &a0 x\n{nesting}"), "nested deeper"),
        (format!("a0: &a0 x\n{doubling}"), "aliases expand"),
        (
            format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(3000)),
            "aliases expand",
        ),
    ] {
        assert!(fault(&text).contains(cause), "{}", fault(&text));
    }
}

#[test]
fn writes_in_the_layout_of_kubectl() {
    let text = "z: \"yes\"\nlist:\n- mode: \"0200\"\n  text: |\n    a\n\n     b\n- - \"1e9\"\n  - 10s\na:\n  b: {}\n";
    assert_eq!(to_string(&one(text)).unwrap(), text);
}

#[test]
fn the_walker_reports_every_fault() {
    let node = one("name: 1\ncount: 9\nwait: 10\nkind: fast\ncolor: red\nother: {}\n");
    let found = &mut Diagnostics::default();
    let mut fields = Field::document(&node).map(found).unwrap();
    assert_eq!(fields.take("name").unwrap().string(found), None);
    assert_eq!(fields.take("count").unwrap().number(5, found), None);
    assert_eq!(fields.take("wait").unwrap().duration(found), None);
    assert_eq!(
        fields.take("kind").unwrap().one_of(&[("Fast", 1)], found),
        None
    );
    assert!(fields.require("colour", found).is_none());
    fields.finish(found);
    assert_eq!(
        found.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "t:1:7: `name` must be a string, not an integer (write it as text in quotes)",
            "t:2:8: `count` is out of range (write a whole number from 0 to 5, without quotes)",
            "t:3:7: `wait` must be a duration, not an integer (write a number and its unit, such as 90s, 1h30m or 1d)",
            "t:4:7: `kind` cannot be `fast` (did you mean `Fast`?)",
            "t:1:1: the document has no `colour` (add `colour`, with a value)",
            "t:5:1: unknown field `color` (did you mean `colour`?)",
            "t:6:1: unknown field `other` (expected one of: name, count, wait, kind, colour)",
        ]
    );
}

fn values() -> impl Strategy<Value = Json> {
    let text = || {
        prop_oneof![
            "[-a-c0-9 \t\n\r:#'\"|<.e_\\\\\u{85}\u{2028}\u{feff}\u{7f}é]{0,8}",
            "[a \n#-]{0,8}",
            "yes|on|null|~|<<|---|0x1f|1e9",
        ]
    };
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<i64>().prop_map(Json::from),
        text().prop_map(Json::from)
    ];
    leaf.prop_recursive(3, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_reads_back(value in values()) {
        let value = json!({"k": value});
        prop_assert_eq!(one(to_string(&value).unwrap()).to_json(), value);
    }

    #[test]
    fn any_text_parses_or_has_a_placed_fault(text in "[-a1 \t\n:#'\"|>&*!<?,\\[\\]{}%é]{0,30}") {
        if let Err(fault) = parse("t", text.as_bytes()) {
            prop_assert!(fault.places[0].line > 0);
        }
    }
}
