//! What the cache holds for one plan, as of the plan's start.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayRef;
use foldhash::{HashMap, HashSet};
use sheaf_compiler::Plan;

use super::folder::{self, Folder};
use super::record::{self, Address, Place, Shelf};
use super::remarks::Said;
use super::results::Results;

#[derive(Default)]
pub struct Index {
    files: Vec<File>,
    /// Each record's file, its place there, and how many arrays it has.
    records: Vec<(usize, Place, usize)>,
    /// By address, and then from the latest used file.
    entries: Vec<Entry>,
}

struct File {
    path: PathBuf,
    shelf: Shelf,
    used: Once,
}

struct Entry {
    address: Address,
    record: usize,
    index: usize,
    was_read: AtomicBool,
}

/// Looks up arrays, and reads each record only once.
pub struct Reader<'a> {
    index: &'a Index,
    /// Says whether a record with these notes may be used.
    accept: &'a dyn Fn(Vec<Said>) -> bool,
    opened: HashMap<usize, Option<Results>>,
    /// The bytes that it may still read.
    room: usize,
}

impl Index {
    pub fn load(folder: &Folder, shelves: impl Iterator<Item = Shelf>, plan: &Plan) -> Self {
        let on = |shelf| {
            folder.files(shelf).into_iter().map(move |path| File { path, shelf, used: Once::new() })
        };
        let mut index = Self { files: shelves.flat_map(on).collect(), ..Self::default() };
        if index.files.is_empty() {
            return index;
        }
        let keys: HashSet<u128> = plan.nodes.iter().filter_map(|node| node.key).collect();
        for (at, file) in index.files.iter().enumerate() {
            for (place, addresses) in record::scan(&file.path).into_iter().flatten() {
                let (record, known) = (index.records.len(), index.entries.len());
                let wanted = addresses.iter().zip(0..).filter(|(own, _)| keys.contains(&own.key));
                index.entries.extend(wanted.map(|(address, index)| Entry {
                    address: *address,
                    record,
                    index,
                    was_read: false.into(),
                }));
                if index.entries.len() > known {
                    index.records.push((at, place, addresses.len()));
                }
            }
        }
        index.entries.sort_unstable_by_key(|entry| (entry.address, entry.record));
        index
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a record claims to hold it. Only reading it tells for sure.
    pub fn has(&self, address: Address) -> bool {
        self.at(address).next().is_some()
    }

    /// Whether it was found whole, so that there is no need to write it again.
    pub fn was_read(&self, address: Address) -> bool {
        self.at(address).any(|entry| entry.was_read.load(Relaxed))
    }

    pub fn reader<'a>(&'a self, accept: &'a dyn Fn(Vec<Said>) -> bool, room: usize) -> Reader<'a> {
        Reader { index: self, accept, opened: HashMap::default(), room }
    }

    fn at(&self, address: Address) -> impl Iterator<Item = &Entry> {
        let first = self.entries.partition_point(|entry| entry.address < address);
        self.entries[first..].iter().take_while(move |entry| entry.address == address)
    }
}

impl Reader<'_> {
    pub fn get(&mut self, address: Address) -> Option<ArrayRef> {
        self.index.at(address).find_map(|entry| {
            if !self.opened.contains_key(&entry.record) {
                let results = self.open(entry.record);
                self.opened.insert(entry.record, results);
            }
            let array = self.opened[&entry.record].as_ref()?.array(entry.index)?;
            entry.was_read.store(true, Relaxed);
            Some(array)
        })
    }

    fn open(&mut self, record: usize) -> Option<Results> {
        let (file, place, arrays) = self.index.records[record];
        let (File { path, shelf, used }, room) =
            (&self.index.files[file], self.room.checked_sub(place.body)?);
        let body = record::read(path, place, *shelf).inspect_err(|error| {
            if error.kind() == ErrorKind::InvalidData {
                folder::remove(path).ok();
            }
        });
        let mut results = Results::open(body.ok()?, arrays)?;
        (self.accept)(std::mem::take(&mut results.notes)).then_some(())?;
        used.call_once(|| folder::mark_used(path));
        self.room = room;
        Some(results)
    }
}
