//! Keeps the text of the scripts that are loaded, and turns byte offsets into lines and columns.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use oxc_span::Span;

use crate::Diagnostic;
use crate::host::Position;

/// How many characters an excerpt keeps on each side of the column.
const EXCERPT: usize = 80;

thread_local! {
    /// Each compiled file, under the name that the engine knows it by, with how many bytes were put before its text.
    static LOADED: RefCell<BTreeMap<String, (Rc<Source>, usize)>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Source {
    pub file: String,
    pub text: String,
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    /// A file without its byte order mark, and with `\n` for each line ending.
    pub fn new(file: String, mut text: String) -> Rc<Self> {
        if text.starts_with('\u{FEFF}') {
            text.remove(0);
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Rc::new(Self { file, text, line_starts: OnceCell::new() })
    }

    pub fn is_typescript(&self) -> bool {
        let file = self.file.to_ascii_lowercase();
        file.ends_with(".ts") || file.ends_with(".mts")
    }

    /// Keeps the file for [`Site`], and returns the name to compile it under. That is the file's own, unless another
    /// script of the run has a file of the same name.
    pub fn remember(self: &Rc<Self>, prefix: usize) -> String {
        let mut name = self.file.clone();
        // The script of a JSON workflow is generated, so its lines are not those of the file that it is named for.
        if name.to_ascii_lowercase().ends_with(".json") {
            return name;
        }
        LOADED.with_borrow_mut(|loaded| {
            while loaded.get(&name).is_some_and(|other| other.0.text != self.text || other.1 != prefix) {
                name.push('\'');
            }
            loaded.insert(name.clone(), (self.clone(), prefix));
        });
        name
    }

    pub fn diagnostic(&self, offset: u32, message: impl Into<String>, help: Option<&str>) -> Diagnostic {
        Diagnostic {
            message: message.into(),
            position: Some(self.position(offset as usize)),
            help: help.map(Into::into),
        }
    }

    fn line_starts(&self) -> &[usize] {
        let after_breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
        self.line_starts.get_or_init(|| [0].into_iter().chain(after_breaks).collect())
    }

    pub fn position(&self, offset: usize) -> Position {
        // The end of the file is shown on its last line of text.
        let offset = self.text.floor_char_boundary(offset.min(self.text.trim_end().len()));
        let line = self.line_starts().partition_point(|&start| start <= offset);
        let before = &self.text[self.line_starts()[line - 1]..offset];
        let column = before.chars().count();
        let shown = before.char_indices().rev().take(EXCERPT).last().map_or("", |(at, _)| &before[at..]);
        let after = self.text[offset..].chars().take_while(|&c| c != '\n').take(EXCERPT);
        Position {
            file: self.file.clone(),
            line: line as u32,
            column: column as u32 + 1,
            excerpt: shown.chars().chain(after).collect(),
            offset: column.min(EXCERPT) as u32,
        }
    }
}

/// A copy of a file's text, which is edited in place so that no byte moves.
pub struct Code(pub Vec<u8>);

impl Code {
    pub fn of(text: &str) -> Self {
        Self(text.into())
    }

    /// Writes spaces over all but the line breaks.
    pub fn blank(&mut self, span: Span) {
        for byte in &mut self.0[span.start as usize..span.end as usize] {
            if *byte != b'\n' {
                *byte = b' ';
            }
        }
    }

    /// Blanks the start or the whole of a statement. A semicolon keeps the one before it from running on.
    pub fn remove(&mut self, span: Span) {
        self.blank(span);
        self.write(span.start, ";");
    }

    pub fn write(&mut self, at: u32, text: &str) {
        self.0[at as usize..at as usize + text.len()].copy_from_slice(text.as_bytes());
    }

    pub fn into_string(self) -> String {
        String::from_utf8(self.0).expect("edits cover whole characters")
    }
}

/// A place as the engine reports it: a loaded file, and an offset from 1 in the code that was compiled for it.
pub struct Site(Rc<Source>, usize);

impl Site {
    pub fn new(file: &str, offset: usize) -> Option<Self> {
        let (source, prefix) = LOADED.with_borrow(|loaded| loaded.get(file).cloned())?;
        let offset = source.text.floor_char_boundary(offset.checked_sub(1)?.saturating_sub(prefix));
        Some(Self(source, offset))
    }

    pub fn position(&self) -> Position {
        self.0.position(self.1)
    }

    /// The name that is here, with the `object.` or `object?.` parts that lead up to it.
    pub fn dotted_name(&self) -> &str {
        let (before, after) = self.0.text.split_at(self.1);
        let in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let mut head = before;
        while let Some(object) = head.strip_suffix('.').filter(|object| !object.ends_with('.')) {
            head = object.trim_end_matches('?').trim_end_matches(in_name);
        }
        let name = &self.0.text[head.len()..self.0.text.len() - after.trim_start_matches(in_name).len()];
        name.trim_start_matches(['?', '.'])
    }
}

/// The first of `errors`, on one line.
pub fn summary(errors: &[Diagnostic]) -> String {
    match &errors[0] {
        Diagnostic { message, position: Some(at), .. } => format!("{}:{}:{}: {message}", at.file, at.line, at.column),
        Diagnostic { message, .. } => message.clone(),
    }
}
