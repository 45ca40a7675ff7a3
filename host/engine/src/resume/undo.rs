//! Takes back the changes of the calls that a fork does not reuse, for `resume --undo`.

use wfx_core::{Ending, Ledger};

use super::Resume;
use crate::Error;

impl Resume {
    /// Takes back the changes that `fork` does not take over, if the request asks for that. Returns whether it does.
    pub(super) async fn undo_if_asked(&mut self, fork: &Ledger, dry_run: bool) -> Result<bool, Error> {
        if !self.undo {
            return Ok(false);
        }
        // A typo in an edited script must not take back all the work that comes after it.
        if fork.ending().is_some_and(|ending| !matches!(ending, Ending::Returned(_))) {
            self.spec.notices.push("the script fails before it runs any call, so nothing is undone".into());
            return Ok(false);
        }
        // The files are as the latest run left them, whichever run the fork takes its answers from.
        let notices = Box::pin(self.spec.engine.undo_left_out(self.latest(), fork.state(), dry_run)).await?;
        self.spec.notices.extend(notices);
        Ok(true)
    }
}
