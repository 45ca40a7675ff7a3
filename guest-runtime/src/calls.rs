//! Finds the calls that a script spells out in literals, so that the host can report a missing grant before a run.

use oxc_ast::ast::{CallExpression, Expression, ObjectExpression, ObjectPropertyKind, Program};
use oxc_ast_visit::{VisitJs, walk_js};
use oxc_span::Span;

use crate::host::Call;
use crate::source::Source;

const MAX_CALLS: usize = 200;

/// Options are often written apart from their call, so any object with one of these fields is taken for the options
/// of an `agent()`.
const AGENT_ONLY_OPTIONS: [&str; 4] = ["agentType", "allowedTools", "bashCommandClamp", "isolation"];

/// Stands for a `${…}` in a template. A shell takes it for a word whose value is not known.
const UNKNOWN: &str = "$unknown";

/// Adds the file's calls to `calls`.
pub fn find(source: &Source, program: &Program, calls: &mut Vec<Call>) {
    CallFinder { source, calls }.visit_program(program);
}

struct CallFinder<'s> {
    source: &'s Source,
    calls: &'s mut Vec<Call>,
}

impl CallFinder<'_> {
    fn add_once(&mut self, span: Span, prompt: String, keyed: String, options: Option<String>) {
        let seq = self.calls.len() as u32;
        if self.calls.len() < MAX_CALLS
            && !self.calls.iter().any(|call| call.prompt == prompt && call.options == options)
        {
            let position = self.source.diagnostic(span.start, String::new(), None).position;
            let label = position.map(|at| format!("{}:{}", at.file, at.line));
            self.calls.push(Call { seq, prompt, keyed, label, phase: None, options });
        }
    }

    fn agent_options(&mut self, object: &ObjectExpression, names: &[&str]) {
        let options = fields(object, |name, value| if names.contains(&name) { literal(value) } else { None });
        if options != "{}" {
            self.add_once(object.span, String::new(), "{}".into(), Some(options));
        }
    }
}

impl<'a> VisitJs<'a> for CallFinder<'_> {
    fn visit_object_expression(&mut self, it: &ObjectExpression<'a>) {
        self.agent_options(it, &AGENT_ONLY_OPTIONS);
        walk_js::walk_object_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let argument = |at: usize| it.arguments.get(at).and_then(|argument| argument.as_expression());
        let object = match argument(1) {
            Some(Expression::ObjectExpression(object)) => Some(object),
            _ => None,
        };
        if it.callee.is_specific_id("agent") {
            // `tools` is a common name, so it only counts in an object that is passed directly.
            if let Some(object) = object {
                self.agent_options(object, &["tools"]);
            }
        } else if it.callee.is_specific_id("tool")
            && let Some(name) = argument(0).and_then(text)
        {
            let arguments = object.map_or("{}".into(), |object| fields(object, |_, value| template(value)));
            self.add_once(it.span, format!("{name} {arguments}"), format!("[{},{{}}]", quoted(name)), None);
        }
        walk_js::walk_call_expression(self, it);
    }
}

/// A JSON object of the fields for which `json` gives a value.
fn fields(object: &ObjectExpression, json: impl Fn(&str, &Expression) -> Option<String>) -> String {
    let known = object.properties.iter().filter_map(|property| {
        let ObjectPropertyKind::ObjectProperty(field) = property else { return None };
        let name = field.key.static_name()?;
        Some(format!("{}:{}", quoted(&name), json(&name, &field.value)?))
    });
    format!("{{{}}}", known.collect::<Vec<_>>().join(","))
}

fn text<'e>(expression: &'e Expression) -> Option<&'e str> {
    match expression {
        Expression::StringLiteral(text) => Some(text.value.as_str()),
        Expression::TemplateLiteral(template) => template.single_quasi().map(|text| text.as_str()),
        _ => None,
    }
}

/// The JSON of a string, or of the strings in an array.
fn literal(expression: &Expression) -> Option<String> {
    let Expression::ArrayExpression(list) = expression else { return text(expression).map(quoted) };
    let items = list.elements.iter().filter_map(|item| text(item.as_expression()?)).map(quoted);
    Some(format!("[{}]", items.collect::<Vec<_>>().join(",")))
}

/// The JSON of a string, of which parts may be unknown.
fn template(expression: &Expression) -> Option<String> {
    let Expression::TemplateLiteral(template) = expression else { return text(expression).map(quoted) };
    let parts: Option<Vec<_>> = template.quasis.iter().map(|part| Some(part.value.cooked?.as_str())).collect();
    Some(quoted(&parts?.join(UNKNOWN)))
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
