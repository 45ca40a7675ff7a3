//! Reads `export const meta` from the syntax tree, and refuses every other import and export.

use oxc_ast::ast::{
    ArrayExpressionElement, BinaryOperator, Declaration, Expression, ModuleDeclaration, ObjectPropertyKind, Program,
    PropertyKind,
};
use oxc_span::GetSpan;

use crate::host::PhaseMeta;
use crate::source::Source;
use crate::{Checked, Diagnostic, Meta};

pub const NO_IMPORTS: &str = "a script stands alone: paste the code in, or run another script with workflow()";

/// Fills in `checked.meta`, and returns where its `export` keyword is.
pub fn read(source: &Source, program: &Program, checked: &mut Checked) -> Option<usize> {
    let mut export = None;
    for declaration in program.body.iter().filter_map(|statement| statement.as_module_declaration()) {
        let at = declaration.span().start;
        let meta = match (declaration, meta_value(declaration)) {
            (_, Some(value)) if export.is_none() => {
                export = Some(at as usize);
                Literal::of(value).and_then(|literal| literal.meta()).map_err(|error| error.in_source(source))
            }
            (ModuleDeclaration::ImportDeclaration(_), _) => {
                Err(source.diagnostic(at, "a script cannot use `import`", Some(NO_IMPORTS)))
            }
            _ => {
                let help = "remove `export`; the file is the body of an async function, so `return` the result";
                Err(source.diagnostic(at, "a script can export only one `const meta = { … }`", Some(help)))
            }
        };
        match meta {
            Ok(meta) => checked.meta = meta,
            Err(error) => checked.errors.push(error),
        }
    }
    export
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
    /// No field that wfx reads is a number or a boolean.
    Other,
}

impl Literal {
    fn of(expression: &Expression) -> Result<Self, MetaError> {
        let at = expression.span().start;
        let value = match expression {
            Expression::NullLiteral(_) => Value::Null,
            Expression::BooleanLiteral(_) | Expression::NumericLiteral(_) => Value::Other,
            Expression::UnaryExpression(unary) if unary.argument.is_number_literal() => Value::Other,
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
