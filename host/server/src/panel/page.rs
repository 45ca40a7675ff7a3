//! Joins the assets into one page, under a policy that lets only them run.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wfx_core::{Hash, Json};

macro_rules! assets {
    ($($file:literal)*) => { concat!($(include_str!(concat!("assets/", $file))),*) };
}

const STYLES: &str = assets!("base.css" "forms.css" "views.css" "charts.css" "call.css" "narrow.css");

/// They end up in one scope, in this order, so no two may declare the same name. Imports have a paragraph to themselves.
const MODULES: &str = assets!(
    "dom.js" "format.js" "route.js" "api.js" "feed.js" "widgets.js" "list.js" "dialog.js" "start.js" "resume.js"
    "answer.js" "runs.js" "log.js" "phases.js" "layout.js" "graph.js" "schedule.js" "timeline.js" "tokens.js"
    "texts.js" "call.js" "run.js" "main.js"
);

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
    // A browser hashes text with line feeds alone, whatever a checkout made of them.
    let [styles, modules] = [STYLES, MODULES].map(|text| text.replace("\r\n", "\n"));
    let paragraphs: Vec<_> = modules.split("\n\n").filter(|paragraph| !paragraph.starts_with("import ")).collect();
    let script = paragraphs.join("\n\n").replace("\nexport ", "\n");
    let [styles_hash, script_hash] = [&styles, &script].map(|text| STANDARD.encode(Hash::of(text).0));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{styles_hash}'; img-src data:; \
         connect-src {connect}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    );
    let html =
        format!(include_str!("assets/page.html"), policy = policy, styles = styles, data = data, script = script);
    Page { html, policy }
}
