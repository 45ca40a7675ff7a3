//! Joins the assets into one page, under a policy that lets only them run.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wfx_core::{Hash, Json};

// `make panel` builds these two files from the sources in `assets/`.
const STYLES: &str = include_str!("generated/panel.css");
const SCRIPT: &str = include_str!("generated/panel.js");

pub(super) struct Page {
    pub html: String,
    pub policy: String,
}

pub(super) fn served() -> Page {
    page("'self'", "")
}

/// A page that holds `run`, and can reach nothing.
pub(super) fn holding(run: &Json) -> Page {
    // In JSON, `<` stands only inside strings, and without it no text can end the element.
    let run = run.as_str().replace('<', "\\u003c");
    page("'none'", &format!(r#"<script type="application/json" id="report">{run}</script>"#))
}

fn page(connect: &str, data: &str) -> Page {
    let [styles_hash, script_hash] = [STYLES, SCRIPT].map(|text| STANDARD.encode(Hash::of(text).0));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{styles_hash}'; img-src data:; \
         connect-src {connect}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    let html =
        format!(include_str!("assets/page.html"), policy = policy, styles = STYLES, data = data, script = SCRIPT);
    Page { html, policy }
}
