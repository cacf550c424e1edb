//! One run's records on their way to the cache.

use std::io;
use std::time::Duration;

use foldhash::HashMap;

use super::folder::{Appender, Folder};
use super::record::Shelf;

/// Records wait until they stand for this much work, or are this large, so that thousands of tiny
/// tasks share their writes. It is also the most finished work that a crash can lose.
const MOST_WORK: Duration = Duration::from_millis(10);
const MOST_BYTES: usize = 1 << 20;

pub struct Journal {
    folder: Folder,
    appenders: HashMap<Shelf, Appender>,
    waiting: HashMap<Shelf, Vec<Vec<u8>>>,
    work: Duration,
    bytes: usize,
    /// Why something was not written.
    pub error: Option<io::Error>,
}

impl Journal {
    pub fn new(folder: Folder) -> Self {
        let (appenders, waiting) = Default::default();
        Self { folder, appenders, waiting, work: Duration::ZERO, bytes: 0, error: None }
    }

    pub fn add(&mut self, (shelf, input): (Shelf, &str), record: Vec<u8>) {
        self.appenders.entry(shelf).or_insert_with(|| Appender::new(shelf, input));
        let most = MOST_BYTES.min(self.folder.limit as usize / 4);
        // One that is too large for the cache must not take the others with it.
        if record.len() > most {
            self.flush();
        }
        self.bytes += record.len();
        self.waiting.entry(shelf).or_default().push(record);
        if self.bytes > most {
            self.flush();
        }
    }

    /// Says that some work has ended, and that what is kept of it has been added.
    pub fn worked(&mut self, work: Duration) {
        self.work += work;
        if self.work >= MOST_WORK {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        (self.work, self.bytes) = (Duration::ZERO, 0);
        for (shelf, records) in self.waiting.drain() {
            let append = |appender: &mut Appender| appender.append(&self.folder, &records).err();
            self.error = self.appenders.get_mut(&shelf).and_then(append).or(self.error.take());
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.flush();
    }
}
