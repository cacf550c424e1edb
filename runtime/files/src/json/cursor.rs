//! Walks one line of JSON. `jiter` reads each token; this remembers how objects were spelled.

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

/// What is left of a line.
pub(super) struct Cursor<'a>(pub &'a [u8]);

/// Why a line cannot be read.
pub(super) enum Stop {
    /// With the bytes that were left of the line.
    Syntax(JsonErrorType, usize),
    Other(String),
}

/// It is boxed so that a step's result stays small.
pub(super) type Stepped<T> = Result<T, Box<Stop>>;

impl<'a> Cursor<'a> {
    /// Moves past what `read` takes.
    #[inline(always)]
    pub fn step<T>(
        &mut self,
        read: impl FnOnce(&mut Jiter<'a>) -> Result<T, JiterError>,
    ) -> Stepped<T> {
        let mut json = Jiter::new(self.0);
        let value = read(&mut json).map_err(|error| self.stop(error))?;
        self.0 = &self.0[json.current_index()..];
        Ok(value)
    }

    #[cold]
    fn stop(&self, error: JiterError) -> Box<Stop> {
        Box::new(match error.error_type {
            JiterErrorType::JsonError(cause) => {
                Stop::Syntax(cause, self.0.len().saturating_sub(error.index))
            }
            other => Stop::Other(other.to_string()),
        })
    }

    /// Moves to the next value, and says how it starts.
    #[inline(always)]
    pub fn peek(&mut self) -> Stepped<Peek> {
        match self.0.first() {
            Some(&byte) if byte > b' ' => Ok(Peek::new(byte)),
            _ => self.step(Jiter::peek),
        }
    }

    /// Moves past the value that is next, and gives it as it is spelled.
    #[inline(always)]
    pub fn spelling(&mut self, peek: Peek) -> Stepped<&'a [u8]> {
        let before = self.0;
        self.step(|json| match peek {
            Peek::String => json.known_bytes().map(drop),
            _ if peek.is_num() => json.known_number_bytes(peek).map(drop),
            _ => json.known_skip(peek),
        })?;
        Ok(&before[..before.len() - self.0.len()])
    }

    /// Has `item` read each value of the list that is next.
    pub fn items(&mut self, mut item: impl FnMut(&mut Self) -> Stepped<()>) -> Stepped<()> {
        let mut next = self.step(Jiter::known_array)?;
        while next.is_some() {
            item(self)?;
            next = self.step(Jiter::array_step)?;
        }
        Ok(())
    }
}

/// Something for each key of the objects in one place.
pub(super) struct Members<T> {
    pub by_key: IndexMap<String, T>,
    /// Those of the last object. Most lines repeat them, and then no key is parsed or looked up.
    leads: Vec<Lead>,
}

/// What came before a value, such as `,"city": `, and that key's place.
#[derive(Default)]
struct Lead {
    text: Vec<u8>,
    /// The text as one number, and the bits that it fills, if it is short enough.
    word: Option<(u128, u128)>,
    place: usize,
}

impl Lead {
    fn set(&mut self, text: &[u8], place: usize) {
        text.clone_into(&mut self.text);
        let word = || text.iter().rfold(0, |word, byte| word << 8 | u128::from(*byte));
        self.word = (text.len() < 16).then(|| (word(), (1 << (8 * text.len())) - 1));
        self.place = place;
    }

    #[inline(always)]
    fn starts(&self, rest: &[u8]) -> bool {
        match (self.word, rest.first_chunk()) {
            (Some((word, bits)), Some(start)) => u128::from_le_bytes(*start) & bits == word,
            _ => rest.starts_with(&self.text),
        }
    }
}

impl<T> FromIterator<(String, T)> for Members<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(members: I) -> Self {
        Self { by_key: members.into_iter().collect(), leads: Vec::new() }
    }
}

impl<T: Default> Members<T> {
    /// Has `value` read each value of the object that is next. A new key gets the default.
    #[inline(always)]
    pub fn walk(
        &mut self,
        cursor: &mut Cursor,
        mut value: impl FnMut(&str, &mut T, &mut Cursor) -> Stepped<()>,
    ) -> Stepped<()> {
        for at in 0.. {
            let place = match self.leads.get(at).filter(|lead| lead.starts(cursor.0)) {
                Some(lead) => {
                    cursor.0 = &cursor.0[lead.text.len()..];
                    Some(lead.place)
                }
                None => self.next_key(at, cursor)?,
            };
            let Some((key, member)) = place.and_then(|place| self.by_key.get_index_mut(place))
            else {
                break;
            };
            value(key, member, cursor)?;
        }
        Ok(())
    }

    /// The place of an object's `at`th key, unless the object ends here.
    fn next_key(&mut self, at: usize, cursor: &mut Cursor) -> Stepped<Option<usize>> {
        let (before, by_key) = (cursor.0, &mut self.by_key);
        let place = cursor.step(|json| {
            let key = if at == 0 { json.known_object()? } else { json.next_key()? };
            Ok(key.map(|key| {
                let known = by_key.get_index_of(key);
                known.unwrap_or_else(|| by_key.insert_full(key.into(), T::default()).0)
            }))
        })?;
        let Some(place) = place else { return Ok(None) };
        cursor.peek()?;
        if at == self.leads.len() {
            self.leads.push(Default::default());
        }
        self.leads[at].set(&before[..before.len() - cursor.0.len()], place);
        Ok(Some(place))
    }
}
