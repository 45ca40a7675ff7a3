//! Builds the panel's HTML page, with a content security policy that allows only its own script and styles.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wfx_core::{Hash, Json};

// `make panel` builds these two files from the sources in `assets/`.
const STYLES: &str = include_str!("generated/panel.css");
const SCRIPT: &str = include_str!("generated/panel.js");

pub(super) struct Page {
    pub html: String,
    /// The content security policy, which `html` also carries in a `<meta>` element.
    pub policy: String,
}

/// The page that the server sends. It may connect only to that server.
pub(super) fn served() -> Page {
    render("'self'", "")
}

/// The page of a report. It holds the data of `run`, and may not connect to anything.
pub(super) fn holding(run: &Json) -> Page {
    // Escaping `<` stops any text in the run from closing the script element. JSON has `<` only inside strings, where
    // the escape means the same.
    let run = run.as_str().replace('<', "\\u003c");
    render("'none'", &format!(r#"<script type="application/json" id="report">{run}</script>"#))
}

fn render(connect_src: &str, data_element: &str) -> Page {
    let script_hash = policy_hash(SCRIPT);
    let styles_hash = policy_hash(STYLES);
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{styles_hash}'; img-src data:; \
         connect-src {connect_src}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    let html = format!(
        include_str!("assets/page.html"),
        policy = policy,
        styles = STYLES,
        data = data_element,
        script = SCRIPT
    );
    Page { html, policy }
}

/// The hash by which the policy allows an inline script or style sheet.
///
/// A browser turns CRLF into LF before it hashes, so `.gitattributes` keeps the embedded files at LF in every checkout.
fn policy_hash(text: &str) -> String {
    STANDARD.encode(Hash::of(text).0)
}
