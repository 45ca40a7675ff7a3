//! Journals and blobs of wfx runs.
