//! Infers a column's type from all of its cells.
//!
//! Each cell rules readings out and leaves notes. Both are sets, so pieces and files are examined apart and
//! merged. Where two readings are left that give different values, nothing is guessed.

use super::{DateOrder, Declared, Kind, Mark, Moment, Number, boolean, is_missing};

// Readings.
const BOOLEAN: u8 = 1;
const POINT: u8 = 1 << 1;
const COMMA: u8 = 1 << 2;
const DAY_FIRST: u8 = 1 << 3;
const MONTH_FIRST: u8 = 1 << 4;
const NUMBER: u8 = POINT | COMMA;
const MOMENT: u8 = DAY_FIRST | MONTH_FIRST;

// Notes: some cell..
/// ..is not empty;
const FILLED: u16 = 1;
/// ..is a value, and not a word for a missing one;
const VALUE: u16 = 1 << 1;
/// ..is not an integer, under each mark;
const POINT_FRACTION: u16 = 1 << 2;
const COMMA_FRACTION: u16 = 1 << 3;
/// ..has a value that depends on the mark, or on the order of day and month;
const DEPENDS: u16 = 1 << 4;
/// ..is an integer past 64 bits, or past 38 digits;
const LONG: u16 = 1 << 5;
const TOO_LONG: u16 = 1 << 6;
/// ..is a code such as 007;
const CODE: u16 = 1 << 7;
/// ..has a time, a time finer than microseconds, a zone, or no zone;
const TIME: u16 = 1 << 8;
const NANOS: u16 = 1 << 9;
const ZONED: u16 = 1 << 10;
const UNZONED: u16 = 1 << 11;
/// ..has a year of two digits that leaves its date in doubt;
const SHORT_YEAR: u16 = 1 << 12;
/// ..is text with nothing in it, and not a null.
const EMPTY_TEXT: u16 = 1 << 13;

/// What the cells of a column have shown so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    readings: u8,
    notes: u16,
}

/// The broad sort of a cell's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Family {
    Number,
    Moment,
    Boolean,
    Text,
}

/// How a whole input writes numbers and dates: as the options say, else as its unambiguous columns show.
pub(crate) struct Conventions {
    given_mark: Option<Mark>,
    given_order: Option<DateOrder>,
    shown_mark: Option<Mark>,
    shown_order: Option<DateOrder>,
    /// Semicolons separate cells where the comma is the decimal mark.
    semicolons: bool,
    is_workbook: bool,
}

impl Conventions {
    pub fn new(
        mark: Option<Mark>,
        order: Option<DateOrder>,
        semicolons: bool,
        columns: &[Evidence],
    ) -> Self {
        let shows = |reading, note| {
            columns.iter().any(|column| column.readings == reading && column.has(note))
        };
        fn sole<T>(a: (bool, T), b: (bool, T)) -> Option<T> {
            (a.0 != b.0).then_some(if a.0 { a.1 } else { b.1 })
        }
        Self {
            given_mark: mark,
            given_order: order,
            shown_mark: sole(
                (shows(POINT, POINT_FRACTION), Mark::Point),
                (shows(COMMA, COMMA_FRACTION), Mark::Comma),
            ),
            shown_order: sole(
                (shows(DAY_FIRST, VALUE), DateOrder::DayFirst),
                (shows(MONTH_FIRST, VALUE), DateOrder::MonthFirst),
            ),
            semicolons,
            is_workbook: false,
        }
    }

    /// A workbook's numbers have a point, whatever its text cells show. Text such as 1,234 stays text.
    pub fn in_workbook(self) -> Self {
        Self { given_mark: Some(Mark::Point), is_workbook: true, ..self }
    }
}

impl Default for Evidence {
    fn default() -> Self {
        Self { readings: BOOLEAN | NUMBER | MOMENT, notes: 0 }
    }
}

impl Family {
    /// `None` for a missing value.
    pub fn of(cell: &str) -> Option<Self> {
        let mut evidence = Evidence::default();
        evidence.observe(cell, Some(DateOrder::DayFirst));
        evidence.has(VALUE).then_some(match evidence.readings {
            0 => Self::Text,
            BOOLEAN => Self::Boolean,
            readings if readings & NUMBER != 0 => Self::Number,
            _ => Self::Moment,
        })
    }
}

impl Evidence {
    /// Whether further cells can change nothing.
    pub fn is_text(self) -> bool {
        self.readings == 0
    }

    pub fn is_empty(self) -> bool {
        !self.has(FILLED)
    }

    pub fn has_values(self) -> bool {
        self.has(VALUE)
    }

    /// Whether some cell's value depends on the decimal mark or the order of dates.
    pub fn depends(self) -> bool {
        self.has(DEPENDS)
    }

    fn has(self, note: u16) -> bool {
        self.notes & note != 0
    }

    pub fn merge(&mut self, other: Self) {
        self.readings &= other.readings;
        self.notes |= other.notes;
    }

    /// The mark under which a short plain integer has nothing to add, and whether the same goes for a fraction.
    pub fn settled(self) -> Option<(Mark, bool)> {
        match self.readings {
            POINT => Some((Mark::Point, self.has(POINT_FRACTION))),
            COMMA => Some((Mark::Comma, self.has(COMMA_FRACTION))),
            NUMBER => Some((Mark::Point, false)),
            _ => None,
        }
    }

    pub fn observe_empty_text(&mut self) {
        self.notes |= EMPTY_TEXT;
    }

    /// Takes in a cell that has no spaces around it.
    pub fn observe(&mut self, cell: &str, order: Option<DateOrder>) {
        if cell.is_empty() {
            return;
        }
        let mut readings = self.as_number(cell);
        if readings == 0 && self.readings & MOMENT != 0 {
            readings = self.as_moment(cell, order);
        }
        if readings == 0 && boolean(cell).is_some() {
            readings = BOOLEAN;
        }
        self.notes |= FILLED;
        if readings != 0 || !is_missing(cell) {
            self.merge(Self { readings, notes: VALUE });
        }
    }

    fn as_number(&mut self, cell: &str) -> u8 {
        let mut readings = 0;
        for (reading, mark, fraction) in
            [(POINT, Mark::Point, POINT_FRACTION), (COMMA, Mark::Comma, COMMA_FRACTION)]
        {
            let Some(number) =
                (self.readings & reading != 0).then(|| Number::parse(cell, mark)).flatten()
            else {
                continue;
            };
            readings |= reading;
            self.notes |= if number.is_code() { CODE } else { 0 };
            self.notes |= match number.is_integer() {
                false => fraction,
                true if cell.len() < 19 => 0,
                true => number
                    .integer()
                    .map_or(TOO_LONG, |value| if i64::try_from(value).is_ok() { 0 } else { LONG }),
            };
        }
        if readings == NUMBER && cell.bytes().any(|byte| byte == b'.' || byte == b',') {
            self.notes |= DEPENDS;
        }
        readings
    }

    fn as_moment(&mut self, cell: &str, order: Option<DateOrder>) -> u8 {
        let Some(Moment { day_first, month_first, time, offset, is_doubtful }) =
            Moment::parse(cell, order)
        else {
            return 0;
        };
        self.notes |= if day_first == month_first { 0 } else { DEPENDS };
        self.notes |= time.map_or(0, |nanos| if nanos % 1000 == 0 { TIME } else { TIME | NANOS });
        self.notes |= if is_doubtful { SHORT_YEAR | DEPENDS } else { 0 };
        self.notes |= offset.map_or(UNZONED, |_| ZONED);
        day_first.map_or(0, |_| DAY_FIRST) | month_first.map_or(0, |_| MONTH_FIRST)
    }

    /// The column's kind, or the rest of a sentence about a cell on which [`Self::depends`].
    pub fn kind(
        self,
        declared: Option<Declared>,
        conventions: &Conventions,
    ) -> Result<Kind, &'static str> {
        let timestamp =
            |order| Kind::Timestamp { order, nanos: self.has(NANOS), zoned: self.has(ZONED) };
        Ok(match declared {
            Some(Declared::Text) => Kind::Text,
            Some(Declared::Boolean) => Kind::Boolean,
            Some(Declared::Integer) => Kind::Integer(self.mark(conventions)?),
            Some(Declared::Float) => Kind::Float(self.mark(conventions)?),
            Some(Declared::Date) => Kind::Date(self.order(conventions)?),
            Some(Declared::Timestamp) => timestamp(self.order(conventions)?),
            None if !self.has(FILLED | EMPTY_TEXT) => Kind::Empty,
            None if !self.has(VALUE)
                || self.has(CODE)
                || (self.has(ZONED) && self.has(UNZONED)) =>
            {
                Kind::Text
            }
            None if self.readings == BOOLEAN => Kind::Boolean,
            None if self.readings & NUMBER != 0 => {
                self.number(self.mark(conventions)?, conventions)
            }
            None if self.readings & MOMENT != 0 && self.has(TIME) => {
                timestamp(self.order(conventions)?)
            }
            None if self.readings & MOMENT != 0 => Kind::Date(self.order(conventions)?),
            None => Kind::Text,
        })
    }

    fn number(self, mark: Mark, conventions: &Conventions) -> Kind {
        let (reading, fraction) =
            if mark == Mark::Point { (POINT, POINT_FRACTION) } else { (COMMA, COMMA_FRACTION) };
        // With no other sign of decimal commas, 1,2 is a list and 192.168.100.200 an address.
        let expected = conventions.semicolons
            || conventions.given_mark.or(conventions.shown_mark) == Some(Mark::Comma);
        match () {
            () if self.readings & reading == 0 || (mark == Mark::Comma && !expected) => Kind::Text,
            () if conventions.is_workbook
                && self.readings == NUMBER
                && self.has(COMMA_FRACTION) =>
            {
                Kind::Text
            }
            () if self.has(fraction) => Kind::Float(mark),
            () if self.has(TOO_LONG) => Kind::Text,
            () if self.has(LONG) => Kind::Long(mark),
            () => Kind::Integer(mark),
        }
    }

    fn mark(self, conventions: &Conventions) -> Result<Mark, &'static str> {
        match (conventions.given_mark, self.readings & NUMBER, conventions.shown_mark) {
            (Some(mark), ..) => Ok(mark),
            (_, POINT, _) => Ok(Mark::Point),
            (_, COMMA, _) => Ok(Mark::Comma),
            (_, NUMBER, None)
                if self.has(DEPENDS) && (conventions.semicolons || self.has(COMMA_FRACTION)) =>
            {
                Err(
                    r#"could hold a decimal mark or a thousands separator; set `decimal: "."` or `decimal: ","`"#,
                )
            }
            (.., shown) => Ok(shown.unwrap_or(Mark::Point)),
        }
    }

    fn order(self, conventions: &Conventions) -> Result<Option<DateOrder>, &'static str> {
        match (conventions.given_order, self.readings & MOMENT, conventions.shown_order) {
            (Some(order), ..) => Ok(Some(order)),
            _ if self.has(SHORT_YEAR) => Err(
                r#"is in a column with years of two digits; set `date_order: "dmy"` or `date_order: "mdy"` to read them as 1969 to 2068, or make it "text" in `types`"#,
            ),
            (_, DAY_FIRST, _) => Ok(Some(DateOrder::DayFirst)),
            (_, MONTH_FIRST, _) => Ok(Some(DateOrder::MonthFirst)),
            _ if !self.has(DEPENDS) => Ok(None),
            (_, MOMENT, None) => Err(
                r#"could have the day or the month first; set `date_order: "dmy"` or `date_order: "mdy"`"#,
            ),
            (.., shown) => Ok(shown),
        }
    }
}
