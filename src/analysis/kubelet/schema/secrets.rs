//! The settings and flags whose values may be secrets, and so are never shown.

/// Stands for a value that may be a secret.
pub const MASK: &str = "<hidden>";
const SECRET_FLAGS: [&str; 3] = [
    "--manifest-url",
    "--manifest-url-header",
    "--storage-driver-password",
];

/// Whether `text` has `staticPodURL` or `staticPodURLHeader`. It need not parse, and may be misspelt or UTF-16.
pub fn names_secret(text: &[u8]) -> bool {
    let letters = text.iter().filter(|byte| byte.is_ascii_alphabetic());
    String::from_iter(letters.map(|byte| char::from(byte.to_ascii_lowercase())))
        .contains("staticpodurl")
}

/// Whether `text` gives a flag whose value `kubelet show` masks.
pub fn holds_secret_flag(text: &str) -> bool {
    let text = text.replace('_', "-");
    SECRET_FLAGS.iter().any(|flag| text.contains(flag))
}

/// A command line with the values of secret flags masked.
pub fn masked(mut argv: Vec<String>) -> Vec<String> {
    let mut is_value = false;
    for word in &mut argv {
        let (name, has_value) = word
            .split_once('=')
            .map_or((word.as_str(), false), |(name, _)| (name, true));
        let is_secret = SECRET_FLAGS.contains(&name.replace('_', "-").as_str());
        if is_value {
            *word = MASK.to_owned();
        } else if is_secret && has_value {
            *word = format!("{name}={MASK}");
        }
        is_value = is_secret && !has_value;
    }
    argv
}
