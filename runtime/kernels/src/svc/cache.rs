//! Rows of a square matrix, worked out when they are first wanted.

/// Keeps as many rows as its bytes allow, and at least two. The least recently used goes first.
pub struct RowCache<'a> {
    fill: &'a mut dyn FnMut(usize, &mut [f32]),
    /// Empty for the rows that are not held.
    rows: Vec<Vec<f32>>,
    held: Vec<usize>,
    capacity: usize,
    last_used: Vec<u64>,
    clock: u64,
}

impl<'a> RowCache<'a> {
    pub fn new(size: usize, bytes: usize, fill: &'a mut dyn FnMut(usize, &mut [f32])) -> Self {
        let capacity = (bytes / (size.max(1) * size_of::<f32>())).max(2);
        let (rows, last_used) = (vec![Vec::new(); size], vec![0; size]);
        Self { fill, rows, held: Vec::new(), capacity, last_used, clock: 0 }
    }

    /// The bytes that it may take.
    pub fn bytes(&self) -> usize {
        self.capacity * self.rows.len() * size_of::<f32>()
    }

    pub fn row(&mut self, i: usize) -> &[f32] {
        self.clock += 1;
        self.last_used[i] = self.clock;
        if self.rows[i].is_empty() {
            let mut row = if self.held.len() < self.capacity {
                vec![0.0; self.rows.len()]
            } else {
                let oldest = (0..self.held.len()).min_by_key(|&at| self.last_used[self.held[at]]);
                std::mem::take(&mut self.rows[self.held.swap_remove(oldest.unwrap_or(0))])
            };
            (self.fill)(i, &mut row);
            self.rows[i] = row;
            self.held.push(i);
        }
        &self.rows[i]
    }

    pub fn two_rows(&mut self, i: usize, j: usize) -> (&[f32], &[f32]) {
        self.row(i);
        self.row(j);
        (&self.rows[i], &self.rows[j])
    }
}
