//! Cuts a text into pieces and examines them in parallel.
//!
//! Cuts are made at line ends, on the guess that none of them is inside quotes. Where the chunk before a cut
//! turns out to end in the middle of a row, the chunk after it is examined again from that row's start.

use rayon::prelude::*;

use super::{Fault, Text, not_utf8};
use crate::error::Result;
use crate::source::Piece;

pub(super) const LONGEST_ROW: u64 = 64 << 20;

/// Chunks examined between two merges. It bounds the memory for findings, and the work done past an error.
const WAVE: usize = 256;

/// What one chunk holds.
pub(crate) struct Examined<T> {
    pub rows: u64,
    /// Where its last row starts, if the chunk ends inside that row's quotes.
    pub unfinished: Option<usize>,
    pub found: T,
}

impl Text {
    /// Hands `merge` the findings of each piece in order, with the piece's offset.
    pub fn survey<T: Send>(
        &self,
        piece_bytes: u64,
        examine: impl Fn(&str) -> Result<Examined<T>, Fault> + Sync,
        mut merge: impl FnMut(u64, T) -> Result<(), Fault>,
    ) -> Result<Vec<Piece>> {
        let count = (self.end - self.start).div_ceil(piece_bytes) as usize;
        let cuts = (0..count)
            .into_par_iter()
            .map(|index| self.next_line(self.start + (index as u64 + 1) * piece_bytes));
        let mut cuts = std::iter::once(Ok(self.start))
            .chain(cuts.collect::<Vec<_>>())
            .collect::<Result<Vec<_>>>()?;
        cuts.dedup();
        let chunks: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();

        let look = |range| {
            let bytes = self.bytes(range)?;
            let text = simdutf8::compat::from_utf8(&bytes)
                .map_err(|error| not_utf8(&bytes, error.valid_up_to()));
            Ok(text.and_then(&examine))
        };
        let (mut pieces, mut start) = (Vec::new(), self.start);
        for wave in chunks.chunks(WAVE) {
            let guesses: Vec<Result<_>> =
                wave.par_iter().with_max_len(1).cloned().map(look).collect();
            for (chunk, guess) in wave.iter().zip(guesses) {
                let examined = if chunk.start == start { guess } else { look(start..chunk.end) };
                let Examined { rows, unfinished, found } =
                    examined?.map_err(|fault| self.locate(start, fault))?;
                merge(start, found).map_err(|fault| self.locate(start, fault))?;
                let end = unfinished.map_or(chunk.end, |at| start + at as u64);
                if unfinished.is_some() && (chunk.end == self.end || chunk.end - end > LONGEST_ROW)
                {
                    return Err(self.locate(
                        end,
                        Fault::new(0, "a quote opens in this row and is never closed"),
                    ));
                }
                pieces.push(Piece { range: start..end, rows });
                start = end;
            }
        }
        Ok(pieces)
    }
}
