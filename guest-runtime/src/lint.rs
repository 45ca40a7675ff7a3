//! Finds `import()`, and warns of what will fail when called or will differ from Node.

use oxc_ast::ast::{
    Argument, CallExpression, Expression, IdentifierReference, ImportExpression, ImportMeta, MemberExpression,
    NewExpression, Program,
};
use oxc_ast_visit::{VisitJs, walk_js};
use oxc_semantic::{Scoping, SemanticBuilder};
use oxc_span::{GetSpan, Span};

use crate::Diagnostic;
use crate::source::Source;

/// How many errors, and how many warnings, are worth showing for one script.
pub const MAX_FINDINGS: usize = 20;

const HELP_IMPORT_STATICALLY: &str = "write `import … from './file.js'`, or run another script with workflow()";
const HELP_USE_ARGS: &str = "pass the value in `args`";
const HELP_FORMAT_BY_HAND: &str = "format it yourself, with toISOString() or toFixed() for example";

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

pub fn scan<'a>(source: &Source, program: &'a Program<'a>) -> Findings {
    let lint = |scoping: Option<&Scoping>| {
        let mut linter = Linter { source, scoping, findings: Findings::default() };
        linter.visit_program(program);
        linter.findings
    };
    // A warning is wrong if the script declares its own `Date`, `Math` or `Intl`. Finding that out needs a slow
    // analysis of scopes, so it is only done for the few scripts that have a warning.
    match lint(None) {
        findings if findings.warnings.is_empty() => findings,
        _ => lint(Some(SemanticBuilder::new().build(program).semantic.scoping())),
    }
}

struct Linter<'s> {
    source: &'s Source,
    scoping: Option<&'s Scoping>,
    findings: Findings,
}

impl Linter<'_> {
    fn ban(&mut self, span: Span, what: &str) {
        if self.findings.errors.len() < MAX_FINDINGS {
            let message = format!("a script cannot use `{what}`");
            self.findings.errors.push(self.source.diagnostic(span.start, message, Some(HELP_IMPORT_STATICALLY)));
        }
    }

    fn warn(&mut self, span: Span, message: String, help: &str) {
        if self.findings.warnings.len() < MAX_FINDINGS {
            self.findings.warnings.push(self.source.diagnostic(span.start, message, Some(help)));
        }
    }

    fn warn_unavailable(&mut self, span: Span, call: &str, source: &str) {
        self.warn(span, format!("{call} fails when it is called: a script has no {source}"), HELP_USE_ARGS);
    }

    fn is_global(&self, reference: &IdentifierReference, name: &str) -> bool {
        let declared = |scoping: &Scoping| scoping.get_reference(reference.reference_id()).symbol_id().is_some();
        reference.name == name && !self.scoping.is_some_and(declared)
    }

    fn names_global(&self, expression: &Expression, name: &str) -> bool {
        matches!(expression, Expression::Identifier(reference) if self.is_global(reference, name))
    }
}

impl<'a> VisitJs<'a> for Linter<'_> {
    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        self.ban(it.span, "import()");
    }

    fn visit_import_meta(&mut self, it: &ImportMeta) {
        self.ban(it.span, "import.meta");
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        if self.is_global(it, "Intl") {
            self.warn(it.span, "a script has no `Intl`".into(), "sort with localeCompare(), and format by hand");
        }
    }

    fn visit_member_expression(&mut self, it: &MemberExpression<'a>) {
        match it.static_property_name() {
            Some("now") if self.names_global(it.object(), "Date") => {
                self.warn_unavailable(it.span(), "Date.now()", "clock")
            }
            Some("random") if self.names_global(it.object(), "Math") => {
                self.warn_unavailable(it.span(), "Math.random()", "source of randomness");
            }
            Some(name @ ("toLocaleString" | "toLocaleDateString" | "toLocaleTimeString")) => {
                self.warn(it.span(), format!("{name}() can give other text than it does in Node"), HELP_FORMAT_BY_HAND);
            }
            _ => {}
        }
        walk_js::walk_member_expression(self, it);
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        if it.arguments.is_empty() && self.names_global(&it.callee, "Date") {
            self.warn_unavailable(it.span, "new Date()", "clock");
        }
        walk_js::walk_new_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if self.names_global(&it.callee, "Date") {
            self.warn_unavailable(it.span, "Date()", "clock");
        }
        let method = it.callee.get_member_expr().and_then(MemberExpression::static_property_name);
        let locale = match method {
            Some("localeCompare") => it.arguments.get(1),
            Some("toLocaleLowerCase" | "toLocaleUpperCase") => it.arguments.first(),
            _ => None,
        };
        if let Some(method) = method
            && let Some(locale) = locale
            && !is_english(locale)
        {
            let message = format!("{method}() follows English rules whatever the locale, unlike Node");
            self.warn(locale.span(), message, "pass 'en' or undefined");
        }
        walk_js::walk_call_expression(self, it);
    }
}

fn is_english(locale: &Argument) -> bool {
    match locale {
        Argument::StringLiteral(tag) => tag.value.split('-').next() == Some("en") && !tag.value.contains("-u-"),
        Argument::ArrayExpression(tags) => tags.elements.is_empty(),
        _ => locale.as_expression().is_some_and(|locale| locale.is_undefined() || locale.is_void()),
    }
}
