//! Finds what a misspelt name was meant to be.

/// The one of `known` that is most like `name`, if it is like it at all.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    // Comparing takes the product of two lengths, and a file can hold long names.
    let head = |name: &str| name[..name.floor_char_boundary(64)].to_lowercase();
    let name = head(name);
    let scored = known.iter().map(|&known| (strsim::jaro_winkler(&name, &head(known)), known));
    let (likeness, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.75).then_some(nearest)
}
