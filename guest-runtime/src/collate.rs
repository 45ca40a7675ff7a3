//! Orders strings as Node's `localeCompare` does in English.

use std::cell::RefCell;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};

// The bits of `settings`, as `prelude/locale.js` sets them.
const IGNORE_ACCENTS: u8 = 1;
const IGNORE_CASE: u8 = 2;
const NUMERIC: u8 = 4;
const IGNORE_PUNCTUATION: u8 = 8;
const UPPER_FIRST: u8 = 16;

thread_local! {
    /// The latest collator and its settings. It is kept because a sort compares many times with the same ones.
    static LAST: RefCell<Option<(u8, CollatorBorrowed<'static>)>> = const { RefCell::new(None) };
}

pub fn compare(a: &str, b: &str, settings: u8) -> i32 {
    LAST.with_borrow_mut(|last| {
        let (_, collator) = match last {
            Some(cached) if cached.0 == settings => cached,
            _ => last.insert((settings, collator(settings))),
        };
        collator.compare(a, b) as i32
    })
}

fn collator(settings: u8) -> CollatorBorrowed<'static> {
    let has = |bit| settings & bit != 0;
    let mut preferences = CollatorPreferences::default();
    if has(NUMERIC) {
        preferences.numeric_ordering = Some(CollationNumericOrdering::True);
    }
    if has(UPPER_FIRST) {
        preferences.case_first = Some(CollationCaseFirst::Upper);
    }
    let mut options = CollatorOptions::default();
    options.strength = Some(match (has(IGNORE_ACCENTS), has(IGNORE_CASE)) {
        (true, _) => Strength::Primary,
        (false, true) => Strength::Secondary,
        (false, false) => Strength::Tertiary,
    });
    if has(IGNORE_ACCENTS) && !has(IGNORE_CASE) {
        options.case_level = Some(CaseLevel::On);
    }
    if has(IGNORE_PUNCTUATION) {
        options.alternate_handling = Some(AlternateHandling::Shifted);
    }
    CollatorBorrowed::try_new(preferences, options).expect("the root collation is compiled in")
}
