//! Lists of entries, one list per key, made by a counting sort.

#[derive(Debug, Default)]
pub struct Lists<T> {
    offsets: Vec<usize>,
    entries: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// `walk` is called twice, and must give the same keys and entries each time.
    pub fn collect(keys: usize, walk: impl Fn(&mut dyn FnMut(usize, T))) -> Self {
        let mut offsets = vec![0; keys + 2];
        walk(&mut |key, _| offsets[key + 2] += 1);
        (1..offsets.len()).for_each(|key| offsets[key] += offsets[key - 1]);
        let mut entries = vec![T::default(); offsets[keys + 1]];
        walk(&mut |key, entry| {
            entries[offsets[key + 1]] = entry;
            offsets[key + 1] += 1;
        });
        Self { offsets, entries }
    }

    #[inline]
    pub fn of(&self, key: usize) -> &[T] {
        &self.entries[self.offsets[key]..self.offsets[key + 1]]
    }

    pub fn total(&self) -> usize {
        self.entries.len()
    }
}
