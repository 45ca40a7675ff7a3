//! Turns TypeScript into JavaScript by writing spaces over its types, so that every position stays true.

use oxc_ast::ast::{
    ArrowFunctionExpression, Class, ClassElement, Declaration, Decorator, ExportDefaultDeclarationKind,
    ExportSpecifier, FormalParameter, ImportSpecifier, Program, Statement, TSAsExpression, TSEnumDeclaration,
    TSExportAssignment, TSImportEqualsDeclaration, TSNamespaceDeclaration, TSNamespaceDeclarationBody,
    TSNonNullExpression, TSSatisfiesExpression, TSThisParameter, TSTypeAnnotation, TSTypeAssertion,
    TSTypeParameterDeclaration, TSTypeParameterInstantiation, VariableDeclarator,
};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

use crate::Diagnostic;
use crate::source::{Code, Source};

const MODIFIERS: [&[u8]; 5] = [b"public", b"protected", b"private", b"override", b"readonly"];

/// `program` must have been parsed with its parentheses, since those are no part of a type's span.
pub fn erase(source: &Source, program: &Program) -> Result<String, Vec<Diagnostic>> {
    let mut tokens = Code::of(&source.text);
    for comment in &program.comments {
        tokens.blank(comment.span);
    }
    let mut eraser = Eraser { source, tokens: tokens.0, code: Code::of(&source.text), errors: Vec::new() };
    eraser.visit_statements(&program.body);
    if eraser.errors.is_empty() { Ok(eraser.code.into_string()) } else { Err(eraser.errors) }
}

struct Eraser<'s> {
    source: &'s Source,
    /// The text without its comments, in which to find the tokens that have no node.
    tokens: Vec<u8>,
    code: Code,
    errors: Vec<Diagnostic>,
}

impl Eraser<'_> {
    fn refuse(&mut self, span: Span, what: &str, help: &str) {
        let message = format!("wfx runs TypeScript by erasing its types, and cannot erase {what}");
        self.errors.push(self.source.diagnostic(span.start, message, Some(help)));
    }

    fn tokens(&self, span: Span) -> &[u8] {
        self.tokens.get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    /// Blanks the last `token` in the span, and returns where it was.
    fn blank_last(&mut self, token: &[u8], span: Span) -> Option<u32> {
        let at = span.start + self.tokens(span).windows(token.len()).rposition(|bytes| bytes == token)? as u32;
        self.code.blank(Span::sized(at, token.len() as u32));
        Some(at)
    }

    /// Blanks the `?` or `!` that comes next after a name.
    fn blank_mark(&mut self, from: u32) {
        if let Some(distance) = self.tokens[from as usize..].iter().position(|byte| b"?!".contains(byte)) {
            self.code.blank(Span::sized(from + distance as u32, 1));
        }
    }

    /// Blanks an item of a list, with the comma after it.
    fn blank_item(&mut self, span: Span) {
        let after = self.tokens[span.end as usize..].trim_ascii_start();
        let end = if after.starts_with(b",") { (self.tokens.len() - after.len() + 1) as u32 } else { span.end };
        self.code.blank(Span::new(span.start, end));
    }

    /// If a statement or a field began or ended with a type, a semicolon keeps it from joining its neighbour.
    fn separate(&mut self, span: Span) {
        for at in [span.start, span.end - 1] {
            if self.code.0[at as usize] == b' ' {
                self.code.write(at, ";");
                return;
            }
        }
    }

    fn erase_around_key(&mut self, member: Span, key: Span, has_mark: bool) {
        for modifier in MODIFIERS {
            self.blank_last(modifier, Span::new(member.start, key.start));
        }
        if has_mark {
            self.blank_mark(key.end);
        }
        self.separate(Span::sized(member.start, 1));
    }
}

impl<'a> Visit<'a> for Eraser<'_> {
    fn visit_statement(&mut self, it: &Statement<'a>) {
        let span = it.span();
        if is_only_types(it) {
            self.code.blank(span);
            self.separate(span);
        } else {
            walk::walk_statement(self, it);
            self.separate(Span::sized(span.end - 1, 1));
        }
    }

    fn visit_ts_type_annotation(&mut self, it: &TSTypeAnnotation<'a>) {
        self.code.blank(it.span);
    }

    fn visit_ts_type_parameter_declaration(&mut self, it: &TSTypeParameterDeclaration<'a>) {
        self.code.blank(it.span);
    }

    fn visit_ts_type_parameter_instantiation(&mut self, it: &TSTypeParameterInstantiation<'a>) {
        self.code.blank(it.span);
    }

    fn visit_ts_this_parameter(&mut self, it: &TSThisParameter<'a>) {
        self.blank_item(it.span);
    }

    fn visit_ts_as_expression(&mut self, it: &TSAsExpression<'a>) {
        self.visit_expression(&it.expression);
        self.code.blank(Span::new(it.expression.span().end, it.span.end));
    }

    fn visit_ts_satisfies_expression(&mut self, it: &TSSatisfiesExpression<'a>) {
        self.visit_expression(&it.expression);
        self.code.blank(Span::new(it.expression.span().end, it.span.end));
    }

    fn visit_ts_non_null_expression(&mut self, it: &TSNonNullExpression<'a>) {
        self.visit_expression(&it.expression);
        self.code.blank(Span::sized(it.span.end - 1, 1));
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if it.definite {
            self.blank_mark(it.span.start);
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_formal_parameter(&mut self, it: &FormalParameter<'a>) {
        if it.accessibility.is_some() || it.readonly || it.r#override {
            self.refuse(it.span, "a parameter property", "declare the field, and assign it in the constructor");
        }
        if it.optional {
            self.blank_mark(it.span.start);
        }
        walk::walk_formal_parameter(self, it);
    }

    /// A line may not break before an arrow function's parameters or before its arrow, so a parenthesis moves to the far
    /// side of a type that spans lines.
    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        walk::walk_arrow_function_expression(self, it);
        let Span { start: open, end: close, .. } = it.params.span;
        if let Some(types) = &it.type_parameters
            && self.tokens(Span::new(types.span.start, open)).contains(&b'\n')
        {
            self.code.write(types.span.start, "(");
            self.code.write(open, " ");
        }
        if let Some(result) = &it.return_type
            && self.tokens(Span::new(close, result.span.end)).contains(&b'\n')
        {
            self.code.write(close - 1, " ");
            self.code.write(result.span.end - 1, ")");
        }
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        if it.r#abstract {
            self.blank_last(b"abstract", Span::new(0, it.span.start + "abstract".len() as u32));
        }
        if let Some(first) = it.implements.first()
            && let Some(start) = self.blank_last(b"implements", Span::new(it.span.start, first.span.start))
        {
            self.code.blank(Span::new(start, it.body.span.start));
        }
        self.visit_decorators(&it.decorators);
        if let Some(types) = &it.type_parameters {
            self.code.blank(types.span);
        }
        if let Some(heritage) = &it.heritage {
            self.visit_class_heritage(heritage);
        }
        self.visit_class_body(&it.body);
    }

    fn visit_class_element(&mut self, it: &ClassElement<'a>) {
        let span = it.span();
        match it {
            _ if it.is_typescript_syntax() => self.code.blank(span),
            ClassElement::PropertyDefinition(field) if field.declare => self.code.blank(span),
            ClassElement::PropertyDefinition(field) => {
                self.erase_around_key(span, field.key.span(), field.optional || field.definite);
                self.visit_property_definition(field);
            }
            ClassElement::MethodDefinition(method) => {
                self.erase_around_key(span, method.key.span(), method.optional);
                self.visit_method_definition(method);
            }
            ClassElement::StaticBlock(block) => self.visit_static_block(block),
            _ => self.refuse(span, "`accessor`", "write a getter and a setter"),
        }
        self.separate(span);
    }

    fn visit_import_specifier(&mut self, it: &ImportSpecifier<'a>) {
        if it.import_kind.is_type() {
            self.blank_item(it.span);
        }
    }

    fn visit_export_specifier(&mut self, it: &ExportSpecifier<'a>) {
        if it.export_kind.is_type() {
            self.blank_item(it.span);
        }
    }

    /// The declarations that [`is_only_types`] accepts never get here, so nothing walks into a type.
    fn visit_declaration(&mut self, it: &Declaration<'a>) {
        match it {
            Declaration::TSTypeAliasDeclaration(_)
            | Declaration::TSInterfaceDeclaration(_)
            | Declaration::TSExternalModuleDeclaration(_)
            | Declaration::TSGlobalDeclaration(_) => {}
            _ => walk::walk_declaration(self, it),
        }
    }

    fn visit_ts_enum_declaration(&mut self, it: &TSEnumDeclaration<'a>) {
        self.refuse(it.span, "an `enum`", "use a union of strings, or an object with `as const`");
    }

    fn visit_ts_namespace_declaration(&mut self, it: &TSNamespaceDeclaration<'a>) {
        self.refuse(it.span, "a `namespace` that holds values", "use an object, or a file of its own");
    }

    fn visit_ts_type_assertion(&mut self, it: &TSTypeAssertion<'a>) {
        self.refuse(it.span, "`<Type>value`", "write `value as Type`");
    }

    fn visit_ts_import_equals_declaration(&mut self, it: &TSImportEqualsDeclaration<'a>) {
        self.refuse(it.span, "`import … =`", "write `import … from './file.ts'`");
    }

    fn visit_ts_export_assignment(&mut self, it: &TSExportAssignment<'a>) {
        self.refuse(it.span, "`export =`", "write `export default`");
    }

    fn visit_decorator(&mut self, it: &Decorator<'a>) {
        self.refuse(it.span, "a decorator", "call the function yourself");
    }
}

/// Whether nothing of the statement is left in JavaScript.
fn is_only_types(statement: &Statement) -> bool {
    match statement {
        Statement::ImportDeclaration(import) => import.import_kind.is_type(),
        Statement::ExportAllDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportNamedDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportFromDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportDeclaration(export) => declares_only_types(&export.declaration),
        Statement::ExportDefaultDeclaration(export) => match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => function.body.is_none(),
            other => matches!(other, ExportDefaultDeclarationKind::TSInterfaceDeclaration(_)),
        },
        Statement::TSNamespaceExportDeclaration(_) => true,
        _ => statement.as_declaration().is_some_and(declares_only_types),
    }
}

fn declares_only_types(declaration: &Declaration) -> bool {
    match declaration {
        _ if declaration.declare() || declaration.is_type() => true,
        Declaration::FunctionDeclaration(overload) => overload.body.is_none(),
        Declaration::TSNamespaceDeclaration(namespace) => holds_only_types(namespace),
        Declaration::TSImportEqualsDeclaration(import) => import.import_kind.is_type(),
        _ => false,
    }
}

fn holds_only_types(namespace: &TSNamespaceDeclaration) -> bool {
    match &namespace.body {
        TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => holds_only_types(inner),
        TSNamespaceDeclarationBody::TSModuleBlock(block) => block.body.iter().all(is_only_types),
    }
}
