//! The wfx engine: runs, resumes and audits workflows.
