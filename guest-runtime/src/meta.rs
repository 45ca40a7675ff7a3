//! Reads `export const meta` from the syntax tree, and refuses every other export.

use oxc_ast::ast::{
    ArrayExpressionElement, BinaryOperator, Declaration, Expression, ModuleDeclaration, ObjectPropertyKind, Program,
    PropertyKind, UnaryOperator,
};
use oxc_span::{GetSpan, Span};

use crate::calls::quoted;
use crate::host::PhaseMeta;
use crate::source::Source;
use crate::{Diagnostic, Meta};

/// `meta.args` is taken for a JSON Schema if it has one of these. Scripts for other runners may use it for prose.
const SCHEMA_KEYWORDS: [&str; 8] = ["type", "properties", "items", "enum", "anyOf", "oneOf", "allOf", "$ref"];

/// What a script's exports say, and what is wrong with them.
pub struct Declared {
    pub meta: Meta,
    /// The JSON of `meta.args`.
    pub args_schema: Option<String>,
    /// The `export` keyword of `meta`.
    pub export: Option<Span>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Declared {
    pub fn nothing() -> Self {
        let meta = Meta { name: None, description: None, when_to_use: None, phases: Vec::new() };
        Self { meta, args_schema: None, export: None, errors: Vec::new(), warnings: Vec::new() }
    }

    fn fill(&mut self, source: &Source, value: &Expression) -> Result<(), MetaError> {
        let literal = Literal::of(value)?;
        self.meta = literal.meta()?;
        match literal.get("args") {
            Some(args) if SCHEMA_KEYWORDS.iter().any(|keyword| args.get(keyword).is_some()) => {
                self.args_schema = Some(args.json());
            }
            Some(args) => {
                let help = "write { type: 'object', properties: { name: { type: 'string' } } }";
                let message = "`meta.args` is not a JSON Schema, so the args are not checked";
                self.warnings.push(source.diagnostic(args.at, message, Some(help)));
            }
            None => {}
        }
        Ok(())
    }
}

pub fn read(source: &Source, program: &Program) -> Declared {
    let mut declared = Declared::nothing();
    for declaration in program.body.iter().filter_map(|statement| statement.as_module_declaration()) {
        let at = declaration.span().start;
        match (declaration, meta_value(declaration)) {
            (ModuleDeclaration::ImportDeclaration(_), _) => {}
            (_, Some(value)) if declared.export.is_none() => {
                declared.export = Some(Span::sized(at, "export".len() as u32));
                if let Err(error) = declared.fill(source, value) {
                    declared.errors.push(error.in_source(source));
                }
            }
            _ => {
                let help = "remove `export`; the file is the body of an async function, so `return` the result";
                let message = "a script can export only one `const meta = { … }`";
                declared.errors.push(source.diagnostic(at, message, Some(help)));
            }
        }
    }
    declared
}

fn meta_value<'a>(declaration: &'a ModuleDeclaration<'a>) -> Option<&'a Expression<'a>> {
    let ModuleDeclaration::ExportDeclaration(export) = declaration else { return None };
    let Declaration::VariableDeclaration(variables) = &export.declaration else { return None };
    let [variable] = variables.declarations.as_slice() else { return None };
    if variable.id.get_identifier_name()? != "meta" {
        return None;
    }
    variable.init.as_ref()
}

enum MetaError {
    /// The expression at this offset is not a pure literal.
    NotLiteral(u32),
    /// Holds the offset, the name of the field, and the type that the field should have.
    WrongType(u32, &'static str, &'static str),
}

impl MetaError {
    fn in_source(self, source: &Source) -> Diagnostic {
        match self {
            Self::NotLiteral(at) => {
                let help = "write the value out: no variables, calls, spreads or interpolation";
                source.diagnostic(at, "`meta` must be a pure literal", Some(help))
            }
            Self::WrongType(at, part, wanted) => source.diagnostic(at, format!("`{part}` must be {wanted}"), None),
        }
    }
}

struct Literal {
    at: u32,
    value: Value,
}

enum Value {
    Null,
    Text(String),
    List(Vec<Literal>),
    Fields(Vec<(String, Literal)>),
    Number(f64),
    Boolean(bool),
}

impl Literal {
    fn of(expression: &Expression) -> Result<Self, MetaError> {
        let at = expression.span().start;
        let value = match expression {
            Expression::NullLiteral(_) => Value::Null,
            Expression::BooleanLiteral(boolean) => Value::Boolean(boolean.value),
            Expression::NumericLiteral(number) => Value::Number(number.value),
            Expression::UnaryExpression(unary) => match (unary.operator, &unary.argument) {
                (UnaryOperator::UnaryNegation, Expression::NumericLiteral(number)) => Value::Number(-number.value),
                (UnaryOperator::UnaryPlus, Expression::NumericLiteral(number)) => Value::Number(number.value),
                // Minifiers write `true` and `undefined` in these ways.
                (UnaryOperator::LogicalNot, Expression::NumericLiteral(number)) => Value::Boolean(number.value == 0.0),
                (_, argument) if argument.is_number_literal() => Value::Null,
                _ => return Err(MetaError::NotLiteral(at)),
            },
            Expression::StringLiteral(text) => Value::Text(text.value.to_string()),
            Expression::TemplateLiteral(text) => {
                Value::Text(text.single_quasi().ok_or(MetaError::NotLiteral(at))?.to_string())
            }
            // A long description is often split over lines.
            Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
                match (Self::of(&sum.left)?.value, Self::of(&sum.right)?.value) {
                    (Value::Text(left), Value::Text(right)) => Value::Text(left + &right),
                    _ => return Err(MetaError::NotLiteral(at)),
                }
            }
            Expression::ArrayExpression(list) => {
                Value::List(list.elements.iter().map(Self::item).collect::<Result<_, _>>()?)
            }
            Expression::ObjectExpression(object) => {
                Value::Fields(object.properties.iter().map(Self::field).collect::<Result<_, _>>()?)
            }
            _ => return Err(MetaError::NotLiteral(at)),
        };
        Ok(Self { at, value })
    }

    fn item(item: &ArrayExpressionElement) -> Result<Self, MetaError> {
        Self::of(item.as_expression().ok_or(MetaError::NotLiteral(item.span().start))?)
    }

    fn field(property: &ObjectPropertyKind) -> Result<(String, Self), MetaError> {
        match property {
            ObjectPropertyKind::ObjectProperty(field) if field.kind == PropertyKind::Init && !field.computed => {
                Ok((field.key.static_name().unwrap_or_default().into_owned(), Self::of(&field.value)?))
            }
            _ => Err(MetaError::NotLiteral(property.span().start)),
        }
    }

    fn get(&self, name: &str) -> Option<&Self> {
        let Value::Fields(fields) = &self.value else { return None };
        let (_, field) = fields.iter().rfind(|(key, _)| key == name)?;
        match field.value {
            Value::Null => None,
            _ => Some(field),
        }
    }

    fn json(&self) -> String {
        match &self.value {
            Value::Null => "null".into(),
            Value::Boolean(boolean) => boolean.to_string(),
            Value::Number(number) if *number == *number as i64 as f64 => (*number as i64).to_string(),
            Value::Number(number) => serde_json::Value::from(*number).to_string(),
            Value::Text(text) => quoted(text),
            Value::List(items) => format!("[{}]", items.iter().map(Self::json).collect::<Vec<_>>().join(",")),
            Value::Fields(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, it)| format!("{}:{}", quoted(name), it.json())).collect();
                format!("{{{}}}", fields.join(","))
            }
        }
    }

    fn text(&self, name: &'static str) -> Result<Option<String>, MetaError> {
        match self.get(name) {
            None => Ok(None),
            Some(Self { value: Value::Text(text), .. }) => Ok(Some(text.clone())),
            Some(other) => Err(MetaError::WrongType(other.at, name, "a string")),
        }
    }

    fn meta(&self) -> Result<Meta, MetaError> {
        if !matches!(self.value, Value::Fields(_)) {
            return Err(MetaError::WrongType(self.at, "meta", "an object"));
        }
        let phases = match self.get("phases") {
            None => Vec::new(),
            Some(Self { value: Value::List(phases), .. }) => {
                phases.iter().map(Self::phase).collect::<Result<_, _>>()?
            }
            Some(other) => return Err(MetaError::WrongType(other.at, "phases", "an array")),
        };
        Ok(Meta {
            name: self.text("name")?,
            description: self.text("description")?,
            when_to_use: self.text("whenToUse")?,
            phases,
        })
    }

    fn phase(&self) -> Result<PhaseMeta, MetaError> {
        let title = match &self.value {
            Value::Text(title) => title.clone(),
            _ => self.text("title")?.ok_or(MetaError::WrongType(self.at, "phases", "a list of { title }"))?,
        };
        Ok(PhaseMeta { title, detail: self.text("detail")?, model: self.text("model")? })
    }
}
