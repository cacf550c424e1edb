//! Cuts text into words or characters, and those into n-grams, as scikit-learn does.

use std::sync::LazyLock;

use hashbrown::HashSet;
use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

/// The stop words of the Glasgow Information Retrieval Group, as scikit-learn lists them.
pub fn english() -> impl Iterator<Item = &'static str> {
    include_str!("english.txt").split_whitespace()
}

pub enum Analyzer<'a> {
    /// Runs of two or more word characters, apart from these.
    Words { except: HashSet<&'a str> },
    /// Every character. A run of two or more spaces counts as one.
    Characters,
}

/// One text, cut into units. Its buffers serve one text after another.
#[derive(Default)]
pub struct Units {
    lowered: String,
    /// The units with what an n-gram has between them, so that every n-gram is a slice.
    joined: String,
    /// Where each unit starts in `joined`, and where one more would.
    starts: Vec<usize>,
    /// The bytes between two units.
    gap: usize,
}

impl Units {
    pub fn cut(&mut self, text: &str, analyzer: &Analyzer, lowercase: bool) {
        let Self { lowered, joined, starts, gap } = self;
        let is_ascii = text.is_ascii();
        if lowercase && is_ascii {
            text.clone_into(lowered);
            lowered.make_ascii_lowercase();
        } else if lowercase {
            *lowered = text.to_lowercase();
        }
        let text = if lowercase { lowered } else { text };
        joined.clear();
        starts.clear();
        match analyzer {
            Analyzer::Words { except } => {
                *gap = 1;
                let push = |word: &str| {
                    if except.is_empty() || !except.contains(word) {
                        starts.push(joined.len());
                        joined.push_str(word);
                        joined.push(' ');
                    }
                };
                if is_ascii { ascii_words(text, push) } else { words(text).for_each(push) }
            }
            Analyzer::Characters => {
                *gap = 0;
                let mut characters = text.chars().peekable();
                while let Some(mut character) = characters.next() {
                    while is_space(character) && characters.next_if(|c| is_space(*c)).is_some() {
                        character = ' ';
                    }
                    starts.push(joined.len());
                    joined.push(character);
                }
            }
        }
        starts.push(joined.len());
    }

    /// Calls `visit` with every unit, then with every pair, and so on up to `longest` units.
    #[inline]
    pub fn for_each_ngram(&self, longest: usize, mut visit: impl FnMut(&str)) {
        for n in 1..self.starts.len().min(longest.saturating_add(1)) {
            for (start, next) in self.starts.iter().zip(&self.starts[n..]) {
                visit(&self.joined[*start..next - self.gap]);
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word(character)).filter(|word| word.chars().nth(1).is_some())
}

/// [`words`] for ASCII. It finds the edges of 64 bytes at once, to spare a branch on each.
fn ascii_words(text: &str, mut visit: impl FnMut(&str)) {
    static IS_WORD: LazyLock<[bool; 256]> =
        LazyLock::new(|| std::array::from_fn(|byte| is_word(byte as u8 as char)));
    let table = &*IS_WORD;
    let mut start = None;
    for (base, bytes) in (0..).step_by(64).zip(text.as_bytes().chunks(64)) {
        let inside = bytes.iter().rfold(0, |bits, &b| bits << 1 | u64::from(table[b as usize]));
        let mut edges = inside ^ (inside << 1 | u64::from(start.is_some()));
        while edges != 0 {
            let at = base + edges.trailing_zeros() as usize;
            edges &= edges - 1;
            match start.take() {
                None => start = Some(at),
                Some(start) if at - start > 1 => visit(&text[start..at]),
                Some(_) => {}
            }
        }
    }
    if let Some(start) = start.filter(|start| text.len() - start > 1) {
        visit(&text[start..]);
    }
}

/// Python's `\w`. Unlike Rust's, it leaves out combining marks and takes every kind of numeral.
fn is_word(character: char) -> bool {
    static RANGES: LazyLock<Vec<ClassUnicodeRange>> =
        LazyLock::new(|| {
            match regex_syntax::parse(r"[\p{L}\p{N}]").map(|class| class.into_kind()) {
                Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
                _ => unreachable!("the pattern is a class of characters"),
            }
        });
    if character <= '\u{ff}' {
        return character.is_alphanumeric() || character == '_';
    }
    let at = RANGES.partition_point(|range| range.end() < character);
    RANGES.get(at).is_some_and(|range| range.start() <= character)
}

/// Python's `\s`, which also takes the four separators of ASCII.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}
