//! Amounts of money, and what a run has spent.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Usage, is_default};

const CENT: u64 = 10_000_000;

/// An exact amount. In JSON and in the settings it is a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "f64", try_from = "f64")]
pub struct Dollars {
    pub nanodollars: u64,
}

/// What a run cost. An amount is `None` if some of it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    /// The attempts that this run made, however often it was resumed. Over all runs, this adds up to the bill.
    pub spent: Option<Dollars>,
    /// The attempts that it took from other runs.
    pub reused: Option<Dollars>,
    /// Whether a CLI answered. That may be under a subscription, so the amounts are what the API would charge.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_equivalent: bool,
}

impl Dollars {
    pub const fn from_nanodollars(nanodollars: u64) -> Self {
        Self { nanodollars }
    }

    /// The cost of `usage`, if all of it is known.
    pub fn of(usage: Usage) -> Option<Self> {
        usage.cost().map(Self::from_nanodollars)
    }

    /// Twice as much, rounded up to a cent.
    pub(crate) fn doubled(self) -> Self {
        Self::from_nanodollars(self.nanodollars.saturating_mul(2).div_ceil(CENT).saturating_mul(CENT))
    }
}

impl From<Dollars> for f64 {
    fn from(amount: Dollars) -> Self {
        amount.nanodollars as f64 / Usage::NANODOLLARS_PER_DOLLAR
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if !dollars.is_finite() || dollars < 0.0 {
            return Err("an amount of dollars must be a finite number, 0 or more");
        }
        Ok(Self::from_nanodollars((dollars * Usage::NANODOLLARS_PER_DOLLAR).round() as u64))
    }
}

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars: f64 =
            text.trim_start_matches('$').parse().map_err(|_| "give a number of dollars, such as 2.50")?;
        dollars.try_into()
    }
}

/// Small amounts have more digits, so that none looks like nothing.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dollars = f64::from(*self);
        match self.nanodollars {
            1..50_000 => write!(f, "<$0.0001"),
            small if small < 10 * CENT && !small.is_multiple_of(CENT) => write!(f, "${dollars:.4}"),
            _ => write!(f, "${dollars:.2}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_amount_is_shown_as_nothing_and_no_bad_one_is_taken() {
        let shown =
            ["0", "0.00001", "0.0123", "0.05", "$12.5"].map(|text| text.parse::<Dollars>().unwrap().to_string());
        assert_eq!(shown, ["$0.00", "<$0.0001", "$0.0123", "$0.05", "$12.50"]);
        assert!(["-1", "NaN", "inf", "much"].iter().all(|text| text.parse::<Dollars>().is_err()));
    }
}
