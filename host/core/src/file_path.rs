//! The path of a file in a workspace, as journals and patches write it.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path relative to the workspace. The empty path is the workspace itself.
///
/// A file's name need not be UTF-8. Such a path, and one with a quote, a backslash or a control character, is written
/// between quotes and with octal escapes, which is a form that git reads.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FilePath(Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("not a path inside the workspace")]
pub struct NotAFilePath;

impl FilePath {
    /// `bytes` has `/` between its names, and none at either end.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::from_bytes(path.as_ref().as_os_str().as_bytes())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn join(&self, rest: &Self) -> Self {
        let separator: &[u8] = if self.0.is_empty() || rest.0.is_empty() { b"" } else { b"/" };
        Self([&self.0, separator, &rest.0].concat())
    }

    /// The rest of the path, if it is `folder` or lies in it.
    pub fn strip_prefix(&self, folder: &Self) -> Option<Self> {
        self.as_path().strip_prefix(folder.as_path()).ok().map(Self::new)
    }

    /// The folders above the path, nearest first. The last is the workspace itself.
    pub fn folders(&self) -> impl Iterator<Item = Self> {
        self.as_path().ancestors().skip(1).map(Self::new)
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let needs_escape = |byte: u8| byte.is_ascii_control() || byte == b'"' || byte == b'\\';
        if let Ok(text) = str::from_utf8(&self.0)
            && !text.bytes().any(needs_escape)
        {
            return f.pad(text);
        }
        let mut quoted = String::new();
        for &byte in &self.0 {
            if needs_escape(byte) || !byte.is_ascii() {
                quoted += &format!("\\{byte:03o}");
            } else {
                quoted.push(byte.into());
            }
        }
        f.pad(&format!("\"{quoted}\""))
    }
}

impl fmt::Debug for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<FilePath> for String {
    fn from(path: FilePath) -> Self {
        path.to_string()
    }
}

/// A journal can come from anywhere, so a path that leads out of the workspace is refused as it is read.
impl TryFrom<String> for FilePath {
    type Error = NotAFilePath;

    fn try_from(text: String) -> Result<Self, NotAFilePath> {
        let bytes = match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) => unescape(escaped).ok_or(NotAFilePath)?,
            None => text.into_bytes(),
        };
        let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        if bytes.is_empty() || bytes.split(|&byte| byte == b'/').all(is_name) {
            return Ok(Self(bytes));
        }
        Err(NotAFilePath)
    }
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(digits, 8).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::FilePath;

    #[test]
    fn any_name_survives_being_written() {
        for name in [&b"src/a b.rs"[..], b"\"quoted\"", b"back\\123", b"line\nbreak", b"\xff\xfe", "é".as_bytes()] {
            let path = FilePath::from_bytes(name);
            assert_eq!(FilePath::try_from(path.to_string()).unwrap(), path);
        }
    }

    #[test]
    fn a_path_out_of_the_workspace_is_refused() {
        for text in ["/etc/passwd", "../a", "a/../../b", "a//b", r#""\056\056/a""#] {
            assert!(FilePath::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
