//! Makes system calls fail, in this process and all that it starts.

use std::collections::BTreeMap;
use std::error::Error;

use libc::c_int;
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

pub type Fallible<T> = Result<T, Box<dyn Error>>;

/// For each call, the cases in which it is refused. A call with none is always refused.
pub type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub fn always(calls: impl IntoIterator<Item = i64>) -> Rules {
    calls.into_iter().map(|call| (call, Vec::new())).collect()
}

/// The case in which an argument compares in this way with each of `values`.
pub fn when(argument: u8, comparison: SeccompCmpOp, values: &[c_int]) -> Fallible<SeccompRule> {
    let condition =
        |value: &c_int| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), *value as u64);
    Ok(SeccompRule::new(values.iter().map(condition).collect::<Result<_, _>>()?)?)
}

pub fn refuse(rules: Rules, errno: c_int) -> Fallible<()> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
    Ok(seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter)?)?)
}
