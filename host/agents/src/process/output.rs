//! Holds a process's output within a bound, however much it prints.

use crate::secrets::{after_cut, before_cut};

/// The start and the end of an output of any length.
pub struct Excerpt {
    half: usize,
    head: Vec<u8>,
    tail: std::collections::VecDeque<u8>,
    dropped: usize,
}

impl Excerpt {
    pub fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: Vec::new(), tail: Default::default(), dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub fn finish(mut self) -> String {
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        // Half of a credential would not be recognised later.
        let head = String::from_utf8_lossy(&self.head);
        let tail = String::from_utf8_lossy(self.tail.make_contiguous());
        format!("{}\n[{} bytes left out]\n{}", before_cut(&head), self.dropped, after_cut(&tail))
    }
}

/// Splits output, which comes in pieces, into lines.
#[derive(Default)]
pub struct Lines(Vec<u8>);

pub struct LineTooLong;

impl Lines {
    pub const MAX_BYTES: usize = 64 << 20;

    /// The lines that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, LineTooLong> {
        let mut whole = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.0.extend_from_slice(piece);
            if self.0.len() > Self::MAX_BYTES {
                return Err(LineTooLong);
            }
            if self.0.ends_with(b"\n") {
                whole.push(std::mem::take(&mut self.0));
            }
        }
        Ok(whole)
    }
}
