//! Matches the patterns of rules and of canned answers.

/// Whether `text` is `pattern` with any text in the place of each `*`. No other character is special, since commands
/// and labels hold paths and brackets.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail)) else { return false };
    middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)).is_some()
}
