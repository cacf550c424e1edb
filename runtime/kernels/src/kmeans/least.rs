//! Finds the few rows with the least keys, in memory that does not grow with the rows.

/// Rows are offered in rising order. A tie goes to the earlier row.
pub struct Least {
    count: usize,
    found: Vec<(f64, usize)>,
    /// No later row with this key or a greater one can be among them.
    bar: Option<f64>,
}

impl Least {
    pub fn new(count: usize) -> Self {
        Self { count, found: Vec::new(), bar: None }
    }

    #[inline]
    pub fn offer(&mut self, key: f64, row: usize) {
        if self.bar.is_none_or(|bar| key.total_cmp(&bar).is_lt()) {
            self.found.push((key, row));
            if self.found.len() > 2 * self.count {
                self.prune();
            }
        }
    }

    fn prune(&mut self) {
        self.found.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.found.truncate(self.count);
        self.bar = self.found.last().map(|(key, _)| *key);
    }

    /// The least first.
    pub fn rows(mut self) -> Vec<usize> {
        self.prune();
        self.found.into_iter().map(|(_, row)| row).collect()
    }
}
