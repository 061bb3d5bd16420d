//! The set of hash ids that earlier rows had.

use std::collections::BTreeMap;

use super::log::Runs;

/// Traces number their blocks from 0, so a bit for each id is enough. Ids from here on are real hashes or start at an
/// offset, and bits for them could take any amount of memory.
const FIRST_LARGE_ID: u64 = 1 << 30;
const PAGE_WORDS: usize = 512;
const PAGE_IDS: u64 = PAGE_WORDS as u64 * 64;

pub(super) struct SeenBlocks {
    pages: Vec<Option<Box<[u64; PAGE_WORDS]>>>,
    /// Large ids, from a range's first to its last. Ranges neither overlap nor touch.
    ranges: BTreeMap<u64, u64>,
}

impl SeenBlocks {
    pub(super) fn new() -> Self {
        Self { pages: vec![None; (FIRST_LARGE_ID / PAGE_IDS) as usize], ranges: BTreeMap::new() }
    }

    /// Adds a row's ids, and says how many of its leading ones were already there.
    pub(super) fn visit(&mut self, runs: Runs) -> usize {
        let shared = runs.clone().flatten().take_while(|&id| self.contains(id)).count();
        for (first, last) in runs.map(|run| run.into_inner()) {
            for id in first..last.min(FIRST_LARGE_ID - 1) + 1 {
                let (page, word, bit) = place(id);
                self.pages[page].get_or_insert_with(|| Box::new([0; PAGE_WORDS]))[word] |= bit;
            }
            if last >= FIRST_LARGE_ID {
                self.insert_range(first, last);
            }
        }
        shared
    }

    fn contains(&self, id: u64) -> bool {
        if id >= FIRST_LARGE_ID {
            return self.ranges.range(..=id).next_back().is_some_and(|(_, &last)| last >= id);
        }
        let (page, word, bit) = place(id);
        self.pages[page].as_ref().is_some_and(|page| page[word] & bit != 0)
    }

    fn insert_range(&mut self, first: u64, mut last: u64) {
        while let Some((&other_first, other_last)) = self.ranges.range_mut(..=last.saturating_add(1)).next_back()
            && other_last.saturating_add(1) >= first
        {
            last = last.max(*other_last);
            if other_first <= first {
                *other_last = last;
                return;
            }
            self.ranges.remove(&other_first);
        }
        self.ranges.insert(first, last);
    }
}

fn place(id: u64) -> (usize, usize, u64) {
    ((id / PAGE_IDS) as usize, (id % PAGE_IDS / 64) as usize, 1 << (id % 64))
}
