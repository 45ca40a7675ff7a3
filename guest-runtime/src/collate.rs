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
    /// A sort compares many times with the same settings.
    static LAST: RefCell<Option<(u8, CollatorBorrowed<'static>)>> = const { RefCell::new(None) };
}

pub fn compare(a: &str, b: &str, settings: u8) -> i32 {
    LAST.with_borrow_mut(|last| {
        last.take_if(|(made_for, _)| *made_for != settings);
        last.get_or_insert_with(|| (settings, collator(settings))).1.compare(a, b) as i32
    })
}

fn collator(settings: u8) -> CollatorBorrowed<'static> {
    let has = |bit| settings & bit != 0;
    let mut preferences = CollatorPreferences::default();
    preferences.numeric_ordering = has(NUMERIC).then_some(CollationNumericOrdering::True);
    preferences.case_first = has(UPPER_FIRST).then_some(CollationCaseFirst::Upper);
    let mut options = CollatorOptions::default();
    options.strength = Some(match (has(IGNORE_ACCENTS), has(IGNORE_CASE)) {
        (true, _) => Strength::Primary,
        (false, true) => Strength::Secondary,
        (false, false) => Strength::Tertiary,
    });
    options.case_level = (has(IGNORE_ACCENTS) && !has(IGNORE_CASE)).then_some(CaseLevel::On);
    options.alternate_handling = has(IGNORE_PUNCTUATION).then_some(AlternateHandling::Shifted);
    CollatorBorrowed::try_new(preferences, options).expect("the root collation is compiled in")
}
