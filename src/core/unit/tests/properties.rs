use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::{DROP_IN, UNIT_FILE, command_line, path, tree};
use crate::{
    base::Planned,
    unit::{
        check_drop_in, check_merged, load,
        syntax::{self, Item},
    },
};

/// Bytes, most of which mean something to one of the parsers.
fn soup() -> impl Strategy<Value = Vec<u8>> {
    let pieces = "[Service]\n|[|]|\n|\nExecStart=|\nExecStart=/a |\nEnvironment=|\nEnvironmentFile=/|\nMemoryMax=|\nNice=|A=|=| |\
        \t|\r|\\|\\\n|\\x|\\u|\\U|\"|'|#|;|$|${|}|$A|%|%I|@|-|!|*|?|:|.|0|ff|99999999999999999999|G|é|\u{feff}";
    let piece =
        select(Vec::from_iter(pieces.split('|'))).prop_map(|piece| piece.as_bytes().to_vec());
    vec(prop_oneof![30 => piece, 1 => vec(any::<u8>(), 1)], 0..40)
        .prop_map(|pieces| pieces.concat())
}

fn items(bytes: &[u8]) -> Vec<Item> {
    syntax::lines(&path(DROP_IN), bytes)
        .map(|line| line.item)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_get_an_answer(text in soup(), variables in soup()) {
        let text = [b"[Service]\n", &text[..]].concat();
        let lines = text.split(|byte| *byte == b'\n').count();
        for place in check_drop_in(&path(DROP_IN), "case.service", &text).iter().flat_map(|fault| &fault.places) {
            prop_assert!((1..=lines).contains(&(place.line as usize)));
        }
        let mut tree = tree(&[(UNIT_FILE, "[Service]\nEnvironmentFile=-/env")]);
        tree.put(path(DROP_IN), Planned::File(text.into()));
        tree.put(path("/env"), Planned::File(variables.into()));
        if let Ok(line) = load(&tree, "case.service").unwrap().unwrap().command_line(&tree) {
            prop_assert_eq!(line.argv.len(), line.sources.len());
            prop_assert_eq!(check_merged(&tree, "case.service"), []);
        }
    }

    #[test]
    fn printed_lines_parse_back(text in soup()) {
        let mut parsed = items(&text);
        // A key that reads as a comment can only come from behind a byte order mark or a continuation.
        parsed.retain(|item| !matches!(item, Item::Assignment { key, .. } if key.starts_with(['#', ';'])));
        parsed.retain(|item| !matches!(item, Item::Broken(_)));
        let print = |item: &Item| match item {
            Item::Section(name) => format!("[{name}]\n"),
            Item::Assignment { key, value } => format!("{key}={value} \n"),
            _ => "junk\n".to_owned(),
        };
        let printed = format!("\u{feff}\n{}", String::from_iter(parsed.iter().map(print)));
        prop_assert_eq!(items(printed.as_bytes()), parsed);
    }

    #[test]
    fn quoted_arguments_parse_back(arguments in vec("[a-c \t\n\\\\\"'$%{};#é]{0,8}", 0..6)) {
        let quote = |word: &String| format!("{word:?} ").replace('$', "$$").replace('%', "%%");
        let line = format!("ExecStart=/bin/show {}", String::from_iter(arguments.iter().map(quote)));
        prop_assert_eq!(&command_line(&line, &[]).unwrap().argv[1..], arguments);
    }
}
