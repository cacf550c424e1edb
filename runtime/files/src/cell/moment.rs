//! Dates and times as people write them.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

/// How 03/04/2020 is read.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time. At least one of its two readings exists.
pub(crate) struct Moment {
    /// Days since 1970 under each order. They are equal where the spelling leaves no doubt.
    pub day_first: Option<i32>,
    pub month_first: Option<i32>,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i64>,
    /// Its year has two digits, and may be of either century or stand first, as in 20/03/04.
    pub is_doubtful: bool,
}

const SECOND: i64 = 1_000_000_000;

impl Moment {
    /// Unless the order is given, a year of two digits needs slashes or a month's name: 1.2.10 and
    /// 10-11-12 are more often codes.
    pub fn parse(cell: &str, order: Option<DateOrder>) -> Option<Self> {
        let mut rest = Rest(cell.as_bytes());
        let (first, separator, second, other_separator, third) = match rest.iso_date() {
            Some([year, month, day]) => (year, b'-', month, b'-', day),
            None => {
                (rest.part()?, rest.separator()?, rest.part()?, rest.separator()?, rest.part()?)
            }
        };
        let has_name = matches!((first, second), (Part::Month(_), _) | (_, Part::Month(_)));
        let year = |part| match part {
            Part::Digits(year, 4) => Some(year),
            Part::Digits(year, 2) if order.is_some() || has_name || separator == b'/' => {
                Some(year + if year < 69 { 2000 } else { 1900 })
            }
            _ => None,
        };
        let numeric = separator == other_separator && separator != b' ';
        let certain = |year, month, day| {
            let days = days(year, month, day);
            (days, days)
        };
        let (day_first, month_first) = match (first, second, third) {
            (Part::Digits(year, 4), Part::Digits(month, ..=2), Part::Digits(day, ..=2))
                if numeric =>
            {
                certain(year, month, day)
            }
            (Part::Digits(year, 4), Part::Month(month), Part::Digits(day, ..=2)) => {
                certain(year, month, day)
            }
            (Part::Digits(day, ..=2), Part::Month(month), _)
            | (Part::Month(month), Part::Digits(day, ..=2), _) => certain(year(third)?, month, day),
            (Part::Digits(a, ..=2), Part::Digits(b, ..=2), _) if numeric => {
                match (year(third)?, separator, order) {
                    // Where dates are written with dots, the day comes first.
                    (year, b'.', None) if b <= 12 => certain(year, b, a),
                    (year, ..) => (days(year, b, a), days(year, a, b)),
                }
            }
            _ => return None,
        };
        let is_doubtful = match (first, third) {
            (Part::Digits(_, 4), _) => false,
            (_, Part::Digits(year, 2)) => (36..69).contains(&year) || month_first.is_none(),
            _ => false,
        };
        let mut moment = Self { day_first, month_first, time: None, offset: None, is_doubtful };
        if rest.eat(b"T") || rest.eat(b" ") || rest.eat(b", ") {
            moment.time = Some(rest.time()?);
            moment.offset = if rest.0.is_empty() { None } else { Some(rest.offset()?) };
        }
        (rest.0.is_empty() && day_first.or(month_first).is_some()).then_some(moment)
    }

    /// Days since 1970. Without an order there must be one reading.
    pub fn days(&self, order: Option<DateOrder>) -> Option<i32> {
        match order {
            Some(DateOrder::DayFirst) => self.day_first,
            Some(DateOrder::MonthFirst) => self.month_first,
            None => self.day_first.filter(|_| self.day_first == self.month_first),
        }
    }

    /// Nanoseconds or microseconds since 1970.
    pub fn ticks(&self, order: Option<DateOrder>, nanos: bool) -> Option<i64> {
        let seconds = i64::from(self.days(order)?) * 86_400 - self.offset.unwrap_or(0);
        let tick = if nanos { 1 } else { 1000 };
        seconds.checked_mul(SECOND / tick)?.checked_add(self.time.unwrap_or(0) / tick)
    }
}

fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days())
}

#[derive(Clone, Copy)]
enum Part {
    /// A value and its length.
    Digits(u32, usize),
    Month(u32),
}

/// What is left of a cell.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn eat(&mut self, word: &[u8]) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn take(&mut self, most: usize, wanted: fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) =
            self.0.split_at(self.0.iter().take(most).take_while(|byte| wanted(byte)).count());
        taken
    }

    fn digits(&mut self, most: usize) -> Option<(u32, usize)> {
        let digits = self.take(most, u8::is_ascii_digit);
        (!digits.is_empty()).then(|| {
            (digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')), digits.len())
        })
    }

    fn sixtieths(&mut self) -> Option<i64> {
        self.digits(2)
            .filter(|&(value, length)| length == 2 && value < 60)
            .map(|(value, _)| value.into())
    }

    /// The commonest spelling, with no search for where its parts end.
    #[inline(always)]
    fn iso_date(&mut self) -> Option<[Part; 3]> {
        let (&[a, b, c, d, b'-', e, f, b'-', g, h], rest) = self.0.split_first_chunk()? else {
            return None;
        };
        let [a, b, c, d, e, f, g, h] = [a, b, c, d, e, f, g, h].map(|byte| u32::from(byte ^ b'0'));
        let are_digits = [a, b, c, d, e, f, g, h].iter().all(|digit| *digit < 10);
        (are_digits && !rest.first().is_some_and(u8::is_ascii_digit)).then_some(())?;
        self.0 = rest;
        let year = ((a * 10 + b) * 10 + c) * 10 + d;
        Some([Part::Digits(year, 4), Part::Digits(e * 10 + f, 2), Part::Digits(g * 10 + h, 2)])
    }

    fn part(&mut self) -> Option<Part> {
        const MONTHS: &str =
            "january february march april may june july august september october november december";
        if let Some((value, length)) = self.digits(4) {
            return Some(Part::Digits(value, length));
        }
        let word = Some(self.take(9, u8::is_ascii_alphabetic)).filter(|word| word.len() >= 3)?;
        let month = MONTHS.split(' ').position(|month| Rest(month.as_bytes()).eat(word))?;
        Some(Part::Month(month as u32 + 1))
    }

    fn separator(&mut self) -> Option<u8> {
        match self.take(2, |byte| b"-/., ".contains(byte)) {
            [b',' | b'.', b' '] => Some(b' '),
            &[separator] if separator != b',' => Some(separator),
            _ => None,
        }
    }

    fn time(&mut self) -> Option<i64> {
        let mut hour = i64::from(self.digits(2)?.0);
        let minute = self.eat(b":").then(|| self.sixtieths())??;
        let second = if self.eat(b":") { self.sixtieths()? } else { 0 };
        let (fraction, length) =
            if self.eat(b".") || self.eat(b",") { self.digits(9)? } else { (0, 9) };
        self.eat(b" ");
        let afternoon = self.eat(b"pm");
        if afternoon || self.eat(b"am") {
            hour =
                (1..=12).contains(&hour).then_some(hour % 12 + if afternoon { 12 } else { 0 })?;
            self.eat(b" ");
        }
        let nanos = i64::from(fraction) * 10i64.pow(9 - length as u32);
        (hour < 24).then_some(((hour * 60 + minute) * 60 + second) * SECOND + nanos)
    }

    fn offset(&mut self) -> Option<i64> {
        if self.eat(b"Z") || self.eat(b"UTC") || self.eat(b"GMT") {
            return Some(0);
        }
        let sign = if self.eat(b"+") { 1 } else { self.eat(b"-").then_some(-1)? };
        let hours = self.sixtieths().filter(|&hours| hours < 24)?;
        let minutes = if self.eat(b":") || !self.0.is_empty() { self.sixtieths()? } else { 0 };
        Some(sign * (hours * 60 + minutes) * 60)
    }
}
