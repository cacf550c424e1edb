//! Numbers the terms in sorted order, and counts them in each row.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::block::SparseRows;
use crate::simd::prefetch;

/// A term's first 15 bytes and then its length, up to 16. Heads sort as their terms do, and most
/// terms are no more than their head, so they compare without a visit to their text.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Head(u64, u64);

impl Head {
    #[inline]
    fn of(term: &str) -> Self {
        let (bytes, len) = (term.as_bytes(), term.len());
        if let Some((first, rest)) = bytes.split_first_chunk::<8>() {
            // The 8 bytes that end the head, less those that `first` already has.
            let end = rest.len().min(7);
            let last = bytes[end..].first_chunk().map_or(0, |last| u64::from_be_bytes(*last));
            let second = last << 8 << (8 * (7 - end));
            return Self(u64::from_be_bytes(*first), second | len.min(16) as u64);
        }
        let first = match (bytes.first_chunk(), bytes.last_chunk()) {
            (Some(first), Some(last)) => {
                let [first, last] = [first, last].map(|four| u64::from(u32::from_be_bytes(*four)));
                first << 32 | last << (64 - 8 * len)
            }
            _ if len == 0 => 0,
            _ => [0, len / 2, len - 1]
                .iter()
                .fold(0, |first, &at| first | u64::from(bytes[at]) << (56 - 8 * at)),
        };
        Self(first, len as u64)
    }

    #[inline]
    fn order(self) -> u128 {
        u128::from(self.0) << 64 | u128::from(self.1)
    }

    #[inline]
    fn is_whole(self) -> bool {
        self.1 as u8 != 16
    }

    #[inline]
    fn hash(self, term: &str, hasher: &RandomState) -> u64 {
        if self.is_whole() { hasher.hash_one((self.0, self.1)) } else { hasher.hash_one(term) }
    }
}

/// Each term once, in the order of their code points. There are about `count`, with the repeats.
pub fn distinct<'a>(
    terms: impl Iterator<Item = &'a str>,
    count: usize,
) -> impl Iterator<Item = &'a str> {
    let hasher = RandomState::default();
    let mut table = HashTable::<u32>::with_capacity((count / 2).min(1 << 17));
    let mut found: Vec<(Head, &str)> = Vec::with_capacity(table.capacity());
    terms.for_each(|term| {
        let head = Head::of(term);
        let is_same = |&id: &u32| {
            let (other, text) = found[id as usize];
            head == other && (head.is_whole() || term == text)
        };
        let rehash = |&id: &u32| found[id as usize].0.hash(found[id as usize].1, &hasher);
        if let Entry::Vacant(entry) = table.entry(head.hash(term, &hasher), is_same, rehash) {
            entry.insert(found.len() as u32);
            found.push((head, term));
        }
    });
    found.sort_unstable_by_key(|(head, _)| head.order());
    let tied = found.chunk_by_mut(|a, b| a.0 == b.0);
    tied.for_each(|tied| tied.sort_unstable_by_key(|(_, term)| *term));
    found.into_iter().map(|(_, term)| term)
}

/// Each term of some sorted lists once, sorted.
pub fn union<'a>(
    lists: impl Iterator<Item = impl Iterator<Item = &'a str>>,
) -> impl Iterator<Item = &'a str> {
    // A list's next term: its head, its text if the head is not all of it, and the list.
    type Next<'a> = Reverse<(u128, Option<&'a str>, usize)>;
    let next = |list: usize, term: &'a str| -> Next {
        let head = Head::of(term);
        Reverse((head.order(), (!head.is_whole()).then_some(term), list))
    };
    let mut lists: Vec<_> = lists.map(Iterator::peekable).collect();
    let firsts = lists.iter_mut().enumerate().filter_map(|(at, list)| Some(next(at, list.peek()?)));
    let (mut heap, mut last) = (firsts.collect::<BinaryHeap<_>>(), None);
    std::iter::from_fn(move || {
        loop {
            let mut least = heap.peek_mut()?;
            let Reverse((head, text, list)) = *least;
            let term = lists[list].next();
            match lists[list].peek() {
                Some(following) => *least = next(list, following),
                None => drop(PeekMut::pop(least)),
            }
            if last.replace((head, text)) != Some((head, text)) {
                return term;
            }
        }
    })
}

/// Finds a term's place in a list of distinct terms.
pub struct Index {
    hasher: RandomState,
    table: HashTable<u32>,
    heads: Vec<Head>,
}

/// Terms are hashed this many at a time and then looked up, so that their cache misses overlap.
const LOOKUPS: usize = 256;
/// An index of more terms than this does not stay in the cache.
const CACHED: usize = 1 << 17;
const UNKNOWN: u32 = u32::MAX;

impl Index {
    /// `listed` gives each of the `len` terms.
    pub fn new<'a>(len: u32, listed: impl Fn(u32) -> &'a str) -> Self {
        let hasher = RandomState::default();
        let heads: Vec<Head> = (0..len).map(|id| Head::of(listed(id))).collect();
        let hashes: Vec<u64> =
            (0..len).zip(&heads).map(|(id, head)| head.hash(listed(id), &hasher)).collect();
        let mut table = HashTable::with_capacity(heads.len());
        for (id, hash) in (0..).zip(&hashes) {
            table.insert_unique(*hash, id, |&id| hashes[id as usize]);
        }
        Self { hasher, table, heads }
    }

    /// How often each row holds each listed term. Row `i` is the tokens `offsets[i]..offsets[i + 1]`,
    /// counted from `offsets[0]`. Null and unknown tokens are left out.
    pub fn count<'a, 'b>(
        &self,
        listed: impl Fn(u32) -> &'a str,
        offsets: &[i32],
        mut tokens: impl Iterator<Item = Option<&'b str>>,
    ) -> SparseRows {
        let mut ids = Vec::with_capacity(tokens.size_hint().0);
        let mut hashed = Vec::with_capacity(LOOKUPS);
        loop {
            hashed.extend(tokens.by_ref().take(LOOKUPS).map(|token| {
                let with_head = token.map(|term| (Head::of(term), term));
                with_head.map(|(head, term)| (head.hash(term, &self.hasher), head, term))
            }));
            if hashed.is_empty() {
                return counted(ids, offsets);
            }
            if self.heads.len() > CACHED {
                self.fetch_likely(&listed, &hashed);
            }
            ids.extend(hashed.drain(..).map(|token| {
                let found = token.and_then(|(hash, head, term)| {
                    self.table.find(hash, |&id| {
                        self.heads[id as usize] == head && (head.is_whole() || listed(id) == term)
                    })
                });
                found.map_or(UNKNOWN, |id| *id)
            }));
        }
    }

    /// Starts to load what finding these terms will read. Nothing here waits on a comparison.
    fn fetch_likely<'a>(
        &self,
        listed: impl Fn(u32) -> &'a str,
        terms: &[Option<(u64, Head, &str)>],
    ) {
        let (mut long, mut count) = ([0; LOOKUPS], 0);
        for (hash, head, _) in terms.iter().flatten() {
            let id = self.table.iter_hash(*hash).next().copied().unwrap_or(0);
            prefetch(bytemuck::bytes_of(&self.heads[id as usize].0));
            long[count] = id;
            count += usize::from(!head.is_whole());
        }
        long[..count].iter().for_each(|id| prefetch(listed(*id).as_bytes()));
    }
}

fn counted(mut ids: Vec<u32>, bounds: &[i32]) -> SparseRows {
    let mut offsets = Vec::with_capacity(bounds.len());
    let mut values = Vec::with_capacity(ids.len());
    offsets.push(0);
    for row in bounds.windows(2) {
        let (start, end) = ((row[0] - bounds[0]) as usize, (row[1] - bounds[0]) as usize);
        ids[start..end].sort_unstable();
        let mut last = UNKNOWN;
        for at in start..end {
            match (ids[at], values.last_mut()) {
                (UNKNOWN, _) => break,
                (id, Some(count)) if id == last => *count += 1.0,
                (id, _) => {
                    (ids[values.len()], last) = (id, id);
                    values.push(1.0);
                }
            }
        }
        offsets.push(values.len() as i32);
    }
    ids.truncate(values.len());
    SparseRows { offsets, indices: ids, values }
}
