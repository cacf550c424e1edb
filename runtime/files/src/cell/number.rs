//! Numbers as people write them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The decimal mark. The other one may group thousands.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn byte(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }
}

/// A plain number of at most eight bytes, which most numbers are. It is read with no loop over its digits,
/// whose varying length would be a mispredicted branch per cell.
#[derive(Clone, Copy)]
pub(crate) struct Short {
    /// A digit per byte, the last digit in the top byte.
    digits: u64,
    negative: bool,
    /// How many digits follow the mark.
    pub scale: usize,
}

impl Short {
    /// Reads `-?D+(.D+)?` with no needless leading zero. `None` leaves the cell to [`Number`].
    #[inline(always)]
    pub fn at(bytes: &[u8], cell: Range<usize>, mark: Mark) -> Option<Self> {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let word = u64::from_le_bytes(*bytes.get(cell.start..)?.first_chunk()?);
        let negative = word as u8 == b'-';
        let length = (cell.end - cell.start).wrapping_sub(negative as usize);
        if length.wrapping_sub(1) >= 8 - negative as usize {
            return None;
        }
        let word = (word >> (8 * negative as u32)) ^ (EACH * b'0' as u64);
        let digits = word << (64 - 8 * length);
        let others = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
        let leading_zero = word as u8 == 0;
        if others == 0 {
            return (!(leading_zero & (length > 1))).then_some(Self { digits, negative, scale: 0 });
        }
        let shift = others.trailing_zeros() - 7;
        let scale = 7 - shift as usize / 8;
        let whole = length - scale - 1;
        let is_mark = others.is_power_of_two() & ((digits >> shift) as u8 == mark.byte() ^ b'0');
        let before = (1 << shift) - 1;
        let digits = (digits & before) << 8 | digits & !(before << 8 | 0xff);
        (is_mark & (scale > 0) & (whole > 0) & !(leading_zero & (whole > 1))).then_some(Self {
            digits,
            negative,
            scale,
        })
    }

    #[inline(always)]
    fn magnitude(self) -> u32 {
        let pairs = (self.digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
    }

    #[inline(always)]
    pub fn index(self) -> Option<u32> {
        (self.scale == 0 && !self.negative).then(|| self.magnitude())
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        (self.scale == 0).then(|| i64::from(self.magnitude()) * (1 - 2 * self.negative as i64))
    }

    /// Both operands of the division are exact, so its result is the nearest float.
    #[inline(always)]
    pub fn float(self) -> f64 {
        const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
        f64::from_bits(
            (f64::from(self.magnitude()) / POWERS[self.scale & 7]).to_bits()
                | (self.negative as u64) << 63,
        )
    }
}

/// Any number, in parts.
pub(crate) struct Number<'a> {
    negative: bool,
    plus: bool,
    /// The digits before the mark, with whatever groups them; or a word for infinity.
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: &'a str,
}

impl<'a> Number<'a> {
    pub fn parse(cell: &'a str, mark: Mark) -> Option<Self> {
        let leading = cell.strip_prefix('-').or_else(|| cell.strip_prefix('\u{2212}'));
        let accounting = || {
            cell.strip_prefix('(')
                .and_then(|rest| rest.strip_suffix(')'))
                .or(cell.strip_suffix('-'))
        };
        // Without a mark, (1) and 5- are more often labels than debts.
        let negated = leading.or_else(|| accounting().filter(|rest| rest.contains(['.', ','])));
        let plus = cell.strip_prefix('+');
        let body = negated.or(plus).unwrap_or(cell);
        let mut number = Self {
            negative: negated.is_some(),
            plus: plus.is_some(),
            whole: "",
            fraction: None,
            exponent: "",
        };

        let mut rest;
        (number.whole, rest) = body.split_at(grouped_digits(body, mark));
        if rest.as_bytes().first() == Some(&mark.byte()) {
            let fraction;
            (fraction, rest) = rest[1..].split_at(digits(&rest[1..]));
            number.fraction = Some(fraction);
        }
        if number.whole.is_empty() && number.fraction.is_none_or(str::is_empty) {
            let infinite =
                body.eq_ignore_ascii_case("inf") || body.eq_ignore_ascii_case("infinity");
            return infinite.then_some(Self { whole: "", exponent: "inf", ..number });
        }
        if !rest.is_empty() {
            let power = rest.strip_prefix(['e', 'E'])?;
            let power = power.strip_prefix(['+', '-']).unwrap_or(power);
            number.exponent =
                ((1..=3).contains(&power.len()) && digits(power) == power.len()).then_some(rest)?;
        }
        Some(number)
    }

    pub fn is_integer(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_empty()
    }

    /// Whether reading it as a number would lose something: the zeros of 007, or the plus of a phone number.
    pub fn is_code(&self) -> bool {
        (self.whole.len() > 1 && self.whole.starts_with('0'))
            || (self.plus && self.is_integer() && self.whole.len() > 7)
    }

    /// Its value, if that is whole and has at most 38 digits.
    pub fn integer(&self) -> Option<i128> {
        if !self.exponent.is_empty() {
            return self
                .float()
                .filter(|float| float.fract() == 0.0 && float.abs() < 9e15)
                .map(|float| float as i128);
        }
        let mut digits = self.whole.bytes().filter(u8::is_ascii_digit);
        let value = digits.try_fold(0i128, |sum, digit| {
            sum.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        let whole =
            self.fraction.is_none_or(|fraction| fraction.bytes().all(|digit| digit == b'0'));
        (whole && value < 10i128.pow(38)).then_some(if self.negative { -value } else { value })
    }

    pub fn float(&self) -> Option<f64> {
        let mut plain = String::from(if self.negative { "-" } else { "" });
        plain.extend(self.whole.chars().filter(char::is_ascii_digit));
        plain.extend(self.fraction.into_iter().flat_map(|fraction| [".", fraction]));
        (plain + self.exponent).parse().ok()
    }
}

fn digits(text: &str) -> usize {
    text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len())
}

/// The length of the digits that start the text, with any groups of three that follow them.
fn grouped_digits(text: &str, mark: Mark) -> usize {
    let mut length = digits(text);
    let other = if mark == Mark::Point { ',' } else { '.' };
    let separator = text[length..]
        .chars()
        .next()
        .filter(|&c| c == other || " '\u{a0}\u{202f}\u{2019}".contains(c));
    if let Some(separator) =
        separator.filter(|_| (1..=3).contains(&length) && !text.starts_with('0'))
    {
        while text[length..].strip_prefix(separator).is_some_and(|group| digits(group) == 3) {
            length += separator.len_utf8() + 3;
        }
    }
    length
}
