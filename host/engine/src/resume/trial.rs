//! Says what a resume would do, by trying it out in memory.
//!
//! These are steps of [`Resume`], so this file and its parent import each other in a circle.

use wfx_core::RunId;

use super::{Access, Resume, ResumePreview, Walked};
use crate::guest::current_versions;
use crate::start::RunSpec;
use crate::trial::Trial;
use crate::{Engine, Error, Request};

impl Engine {
    /// Takes what a resume would reuse. `adjust` changes the run before the old one is walked.
    pub(crate) async fn walk_for_trial(
        &self,
        request: &Request,
        id: &RunId,
        adjust: impl FnOnce(&mut RunSpec),
    ) -> Result<(RunSpec, Walked), Error> {
        let mut resume = self.resolve_resume(request, id, Access::Read).await?;
        adjust(&mut resume.spec);
        let (walked, _) = resume.checked_walk().await?;
        resume.offer_old_answers(&walked.preview);
        Ok((resume.spec, walked))
    }
}

impl Resume {
    pub(super) async fn preview(mut self) -> Result<ResumePreview, Error> {
        let is_upgraded = self.latest().state.versions() != current_versions();
        let continues = if is_upgraded {
            self.replay().await?.is_some()
        } else {
            self.can_continue().await && self.keeps_every_answer().await
        };
        let (Walked { guest, ledger, mut preview }, question) = self.checked_walk().await?;
        if !continues {
            self.undo_if_asked(&ledger, true).await?;
            self.offer_old_answers(&preview);
        }
        let Self { mut spec, edited, .. } = self;
        let notices = std::mem::take(&mut spec.notices);
        let trial = Trial { passes_holds: false };
        preview.add_trial(&Box::pin(trial.run(spec, ledger, guest)).await?);
        let question = question.and_then(|summary| summary.error);
        Ok(ResumePreview { forks: !continues, preview, notices, edited, question })
    }
}
