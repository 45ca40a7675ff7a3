//! Shrinks a waiting sandbox to the words of its heap that differ from the runtime's snapshot.
//!
//! QuickJS counts references in the objects themselves, so even a short script copies some fifty pages of the snapshot
//! to change a word or two in each.

use std::ops::Range;

use rustix::param::page_size;

/// A larger heap is mostly the script's own data, and so are more changes than this. Neither would shrink.
const LARGEST: usize = 4 << 20;
const MOST_CHANGES: usize = 16 << 10;

type Word = [u8; 8];

#[derive(Default)]
pub(crate) struct Heap {
    /// The addresses of whole pages inside the sandbox's memory, which never moves or shrinks.
    pages: Range<usize>,
    /// Each word to put back, with its index. Empty if the heap would not shrink.
    changes: Option<Box<[(u32, Word)]>>,
}

impl Heap {
    /// `heap` is the guest's to choose, but wasmtime has checked that it lies in the guest's own memory.
    pub fn within(heap: &[u8]) -> Self {
        let start = heap.as_ptr().expose_provenance();
        let pages = start.next_multiple_of(page_size())..(start + heap.len()) / page_size() * page_size();
        Self { pages, changes: None }
    }

    /// Whether [`Heap::shrink`] is yet to be tried in this wait.
    pub fn can_shrink(&self) -> bool {
        self.changes.is_none()
    }

    /// The guest must not run again before [`Heap::restore`].
    pub fn shrink(&mut self) {
        if !self.can_shrink() || !(1..=LARGEST).contains(&self.pages.len()) {
            self.changes.get_or_insert_default();
            return;
        }
        // Whatever the pages hold once they are given back, the changes lead from that to what they hold now.
        let before = self.words().to_vec();
        let given_back = self.give_back();
        let compared = (0..).zip(before).zip(self.words());
        let changes: Box<[_]> = compared.filter(|((_, was), now)| was != *now).map(|(change, _)| change).collect();
        let worthwhile = given_back && changes.len() <= MOST_CHANGES;
        self.changes = Some(changes);
        if worthwhile {
            // Reading them mapped them again.
            self.give_back();
        } else {
            self.restore();
            self.changes = Some(Box::default());
        }
    }

    pub fn restore(&mut self) {
        for (index, word) in self.changes.take().into_iter().flatten() {
            self.words()[index as usize] = word;
        }
    }

    #[allow(unsafe_code)]
    fn words(&mut self) -> &mut [Word] {
        let start = std::ptr::with_exposed_provenance_mut(self.pages.start);
        // SAFETY: the range is not empty, and is in the memory of the store that owns this heap. That store is
        // borrowed mutably through `self`, so the guest is not running and nothing else refers to its memory.
        unsafe { std::slice::from_raw_parts_mut(start, self.pages.len() / size_of::<Word>()) }
    }

    /// Lets each page fall back to the snapshot's, or to zeros. Only Linux promises that it then stays so.
    #[allow(unsafe_code)]
    fn give_back(&mut self) -> bool {
        cfg_select! {
            target_os = "linux" => {
                let start = self.words().as_mut_ptr().cast();
                // SAFETY: these are whole pages of plain bytes, and no reference to them outlives this call.
                unsafe { rustix::mm::madvise(start, self.pages.len(), rustix::mm::Advice::LinuxDontNeed) }.is_ok()
            }
            _ => false,
        }
    }
}
