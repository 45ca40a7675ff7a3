//! Decides until when a run that waits for its provider's quota sleeps.

use crate::Waiting;

/// Where the provider gives no time, each wait is twice as long as the last, from the first of these to the second.
const FIRST_BACK_OFF_MS: u64 = 15_000;
const LONGEST_BACK_OFF_MS: u64 = 30 * 60_000;

#[derive(Debug, Default)]
pub(crate) struct QuotaWait {
    stage: Stage,
    /// The waits since the last answer.
    back_offs: u32,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Open,
    /// The quota is out, for this cause, and the running attempts have yet to end.
    Out(String),
    AsleepUntil(u64),
}

impl QuotaWait {
    /// Whether no attempt may start.
    pub fn is_out(&self) -> bool {
        !matches!(self.stage, Stage::Open)
    }

    pub fn run_out(&mut self, cause: String) {
        if !self.is_out() {
            self.stage = Stage::Out(cause);
        }
    }

    /// Begins to sleep, unless it does already, and gives the record of that.
    pub fn sleep(&mut self, resumes_at: Option<u64>, now: u64) -> Option<Waiting> {
        let Stage::Out(cause) = &self.stage else { return None };
        let until = match resumes_at {
            Some(time) if time > now => time,
            _ => {
                let back_off = FIRST_BACK_OFF_MS.saturating_mul(2_u64.saturating_pow(self.back_offs));
                self.back_offs += 1;
                now + back_off.min(LONGEST_BACK_OFF_MS)
            }
        };
        let waiting = Waiting { message: cause.clone(), until, asleep: true, seq: None };
        self.stage = Stage::AsleepUntil(until);
        Some(waiting)
    }

    pub fn asleep_until(&self) -> Option<u64> {
        match self.stage {
            Stage::AsleepUntil(until) => Some(until),
            _ => None,
        }
    }

    pub fn wake(&mut self) {
        self.stage = Stage::Open;
    }

    pub fn answered(&mut self) {
        self.back_offs = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_providers_time_and_otherwise_backs_off_to_half_an_hour() {
        let mut wait = QuotaWait::default();
        let mut sleep = |resumes_at| {
            wait.run_out("no quota".into());
            let until = wait.sleep(resumes_at, 1000).unwrap().until;
            wait.wake();
            until - 1000
        };
        assert_eq!([sleep(Some(1500)), sleep(None), sleep(Some(900))], [500, 15_000, 30_000]);
        assert_eq!((0..100).map(|_| sleep(None)).max(), Some(LONGEST_BACK_OFF_MS));
    }
}
