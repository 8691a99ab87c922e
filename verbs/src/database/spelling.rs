//! Finding names in SQL without parsing it.

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

/// Whether `name` could be a word of `sql`, which is in lower case. When in doubt it is.
pub fn spells(sql: &str, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let longest_word = words(&name).max_by_key(|word| word.len()).unwrap_or_default();
    longest_word.is_empty() || words(sql).any(|word| word == longest_word)
}
