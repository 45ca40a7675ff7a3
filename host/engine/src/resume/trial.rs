//! Takes what a resume would reuse, for a trial that is never stored.

use wfx_core::RunId;

use super::{Access, Walked};
use crate::start::RunSpec;
use crate::{Engine, Error, Request};

impl Engine {
    /// `adjust` changes the run before the old one is walked.
    pub(crate) async fn walk_for_trial(
        &self,
        request: &Request,
        id: &RunId,
        adjust: impl FnOnce(&mut RunSpec) -> Result<(), Error>,
    ) -> Result<(RunSpec, Walked), Error> {
        let mut resume = self.resolve_resume(request, id, Access::Read).await?;
        adjust(&mut resume.spec)?;
        let (walked, _) = resume.checked_walk().await?;
        if resume.reuse.redo.is_empty() {
            for run in resume.latest.iter().chain([&resume.named]) {
                resume.spec.resumed.add(&run.journal.state);
            }
        }
        Ok((resume.spec, walked))
    }
}
