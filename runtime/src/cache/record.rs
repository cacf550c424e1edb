//! The format of the cache's files.
//!
//! ```text
//! file    = length, the input's name, record..
//! record  = count, length, address.., body, checksum
//! ```
//!
//! Numbers are 8 bytes, little-endian. A file has no version, since a build reads only its own.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use arrow::buffer::{Buffer, MutableBuffer};

/// A body starts at a multiple of this from its record's start, so arrays can point into it.
pub const ALIGNMENT: usize = 16;
const HEAD: usize = 16;
const ADDRESS: usize = 32;
const CHECKSUM: usize = 32;
const LONGEST_NAME: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shelf(pub u128);

/// Names one array: a node's key, and which of that node's arrays it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub key: u128,
    pub slot: u128,
}

/// Where a record is in its file.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    start: u64,
    addresses: usize,
    pub body: usize,
}

impl Shelf {
    pub fn of(hash: &blake3::Hash) -> Self {
        Self(u128::from_le_bytes(hash.as_bytes().as_chunks().0[0]))
    }

    fn checksum(self, bytes: &[u8]) -> blake3::Hash {
        blake3::Hasher::new().update(&self.0.to_le_bytes()).update(bytes).finalize()
    }
}

pub fn start(input: &str) -> Vec<u8> {
    let name = &input[..input.floor_char_boundary(LONGEST_NAME as usize)];
    [&(name.len() as u64).to_le_bytes(), name.as_bytes()].concat()
}

/// A record whose body is `parts`, one after another.
pub fn seal(shelf: Shelf, addresses: &[Address], parts: &[&[u8]]) -> Vec<u8> {
    let body: usize = parts.iter().map(|part| part.len()).sum();
    let mut record = Vec::with_capacity(HEAD + ADDRESS * addresses.len() + body + CHECKSUM);
    record.extend([addresses.len(), body].iter().flat_map(|count| (*count as u64).to_le_bytes()));
    for address in addresses {
        record.extend_from_slice([address.key, address.slot].map(u128::to_le_bytes).as_flattened());
    }
    parts.iter().for_each(|part| record.extend_from_slice(part));
    record.extend_from_slice(shelf.checksum(&record).as_bytes());
    record
}

/// The name of the input that a file is about.
pub fn input(file: &mut impl Read) -> io::Result<String> {
    let length = number(file)?;
    if length > LONGEST_NAME {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut name = vec![0; length as usize];
    file.read_exact(&mut name)?;
    String::from_utf8(name).map_err(|_| ErrorKind::InvalidData.into())
}

/// What each record claims to hold, as far as the file is whole. No body is read.
pub fn scan(path: &Path) -> io::Result<impl Iterator<Item = (Place, Vec<Address>)> + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let size = file.get_ref().metadata()?.len();
    let mut start = 8 + input(&mut file)?.len() as u64;
    Ok(std::iter::from_fn(move || {
        let (count, body) = (number(&mut file).ok()?, number(&mut file).ok()?);
        let length = count.checked_mul(ADDRESS as u64)?.checked_add(body)?;
        let end =
            length.checked_add(start + (HEAD + CHECKSUM) as u64).filter(|end| *end <= size)?;
        let mut addresses = vec![0; count as usize * ADDRESS];
        file.read_exact(&mut addresses).ok()?;
        file.seek_relative(body as i64 + CHECKSUM as i64).ok()?;
        let place = Place { start, addresses: count as usize, body: body as usize };
        start = end;
        let address = |[key, slot]: &[[u8; 16]; 2]| Address {
            key: u128::from_le_bytes(*key),
            slot: u128::from_le_bytes(*slot),
        };
        Some((place, addresses.as_chunks().0.as_chunks().0.iter().map(address).collect()))
    }))
}

/// A record's body, if the record is as it was written.
pub fn read(path: &Path, place: Place, shelf: Shelf) -> io::Result<Buffer> {
    let head = HEAD + ADDRESS * place.addresses;
    let mut record = MutableBuffer::from_len_zeroed(head + place.body + CHECKSUM);
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(place.start))?;
    file.read_exact(&mut record)?;
    let (summed, checksum) = record.split_at(head + place.body);
    if shelf.checksum(summed).as_bytes() != checksum {
        return Err(ErrorKind::InvalidData.into());
    }
    Ok(Buffer::from(record).slice_with_length(head, place.body))
}

pub fn number(bytes: &mut impl Read) -> io::Result<u64> {
    let mut number = [0; 8];
    bytes.read_exact(&mut number)?;
    Ok(u64::from_le_bytes(number))
}
