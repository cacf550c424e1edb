//! Finds separators that lie a few bytes apart, where a call to `memchr` for each would cost more than it saves.

/// The offsets of any of `N` bytes, found 64 bytes at a time.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'a, const N: usize> {
    bytes: &'a [u8],
    wanted: [u8; N],
    /// Bit `i` of `mask` says that the byte at `base + i` is wanted and not yet returned.
    base: usize,
    mask: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    /// No wanted byte may be zero.
    pub fn new(bytes: &'a [u8], wanted: [u8; N]) -> Self {
        Self { bytes, wanted, base: 0, mask: mask(bytes, wanted) }
    }

    /// Goes on from an offset that is not before the last one returned.
    #[inline]
    pub fn seek(&mut self, to: usize) {
        if to < self.base + 64 {
            self.mask &= u64::MAX << to.saturating_sub(self.base);
        } else {
            (self.base, self.mask) =
                (to, mask(self.bytes.get(to..).unwrap_or_default(), self.wanted));
        }
    }

    /// The next offset, or the length of the text once there is none.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        while self.mask == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            self.base += 64;
            self.mask = mask(&self.bytes[self.base..], self.wanted);
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        at
    }
}

#[inline(never)]
fn mask<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> u64 {
    let mut padded;
    let window = match bytes.first_chunk::<64>() {
        Some(window) => window,
        None => {
            padded = [0; 64];
            padded[..bytes.len()].copy_from_slice(bytes);
            &padded
        }
    };
    let mut hits = [0u8; 64];
    for (hit, byte) in hits.iter_mut().zip(window) {
        *hit = wanted.iter().fold(0, |hit, wanted| hit | u8::from(byte == wanted));
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let gather =
        |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    hits.as_chunks::<8>()
        .0
        .iter()
        .enumerate()
        .fold(0, |mask, (index, word)| mask | gather(word) << (8 * index))
}
