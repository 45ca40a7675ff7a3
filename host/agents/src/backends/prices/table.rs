//! Finds a model in the list prices of genai-prices (<https://github.com/pydantic/genai-prices>, MIT licence).
//!
//! The Rust crate of that name decodes all of its data on first use, which takes longer than a whole short run. This
//! table is searched as text. It has a section for each provider's host, and a line for each model: the patterns of its
//! names, then a column for each tier. A tier is the least input that it applies to, and the five rates of a [`Price`].

use super::price::Price;

const TABLE: &str = include_str!("table.tsv");

/// The lines of the provider at `host`, if the table has it.
pub fn section(host: &str) -> Option<&'static str> {
    let (_, rest) = TABLE.split_once(&format!("[{host}]\n"))?;
    rest.split("\n\n").next()
}

/// The rates for one request to `model` that has this much input.
pub fn find(section: &str, model: &str, input_tokens: u64) -> Option<Price> {
    let model = model.to_lowercase();
    let mut rows = section.lines().filter_map(|line| line.split_once('\t'));
    let (_, tiers) = rows.find(|(patterns, _)| patterns.split(' ').any(|pattern| matches(pattern, &model)))?;
    let (_, price) = tiers.rsplit('\t').filter_map(tier).find(|(start, _)| input_tokens >= *start)?;
    Some(price)
}

fn tier(column: &str) -> Option<(u64, Price)> {
    let (start, rates) = column.split_once(' ')?;
    let mut rates = rates.split(' ').map(|rate| rate.parse().ok());
    let price = Price {
        input: rates.next()??,
        output: rates.next()??,
        cache_read: rates.next()?,
        cache_write: rates.next()?,
        web_search: rates.next()?,
    };
    Some((start.parse().ok()?, price))
}

/// In a pattern, `*` at either end stands for any text, and `#` for a digit.
fn matches(pattern: &str, name: &str) -> bool {
    if let Some(rest) = pattern.strip_prefix('*') {
        return match rest.strip_suffix('*') {
            Some(middle) => name.contains(middle),
            None => name.ends_with(rest),
        };
    }
    let (start, fits) = match pattern.strip_suffix('*') {
        Some(start) => (start, name.len() >= start.len()),
        None => (pattern, name.len() == pattern.len()),
    };
    let is_same = |(wanted, found): (u8, u8)| wanted == found || (wanted == b'#' && found.is_ascii_digit());
    fits && start.bytes().zip(name.bytes()).all(is_same)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tier_of_the_table_can_be_read() {
        let columns: Vec<_> = TABLE.lines().flat_map(|line| line.split('\t').skip(1)).collect();
        assert!(columns.len() > 500);
        assert_eq!(columns.iter().find(|column| tier(column).is_none()), None);
    }

    #[test]
    fn a_name_finds_its_first_pattern_and_a_long_request_its_tier() {
        let section = "m m-####\t0 1 2 - - -\t101 3 4 - - -\nm-* *other*\t0 5 6 - - -";
        let input = |model, tokens| find(section, model, tokens).map(|price| price.input);
        assert_eq!([input("m", 100), input("M-2026", 101)], [Some(1.0), Some(3.0)]);
        assert_eq!([input("m-mini", 0), input("an-other-one", 0), input("mm", 0)], [Some(5.0), Some(5.0), None]);
    }
}
