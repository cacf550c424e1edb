//! How much room text takes, without knowing the viewer's fonts.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The width of text in pixels. It errs towards the widest sans-serif font in common use.
pub fn width(text: &str, size: f64) -> f64 {
    size * text.chars().map(ems).sum::<f64>()
}

pub fn bold_width(text: &str, size: f64) -> f64 {
    1.15 * width(text, size)
}

fn ems(c: char) -> f64 {
    match c {
        'i' | 'j' | 'l' | 'I' | ' ' | '.' | ',' | ':' | ';' | '\'' | '|' | '/' => 0.31,
        'f' | 'r' | 't' | '(' | ')' | '[' | ']' | '-' | '!' => 0.4,
        'm' | 'w' | 'M' | 'W' | '@' | '%' => 0.97,
        'A'..='Z' | '<' | '>' | '=' | '+' | '#' | '&' | '~' | '^' | '×' => 0.8,
        _ if c.is_ascii() => 0.63,
        _ if c.width() == Some(0) => 0.0,
        _ if c.width() == Some(2) => 1.1,
        _ => 1.0,
    }
}

/// Cuts out the middle of a text that is more than `columns` wide: both ends of a path or an
/// expression say more than its start alone.
pub fn shortened(text: &str, columns: usize) -> String {
    // Combining marks have no width, but cannot pile up without end either.
    if text.width().max(text.chars().count()) <= columns {
        return text.into();
    }
    let half = |chars: &mut dyn Iterator<Item = char>| -> Vec<char> {
        let mut used = 0;
        let fits = |c: &char| {
            used += c.width().unwrap_or(1).max(1);
            2 * used < columns
        };
        chars.take_while(fits).collect()
    };
    let (start, end) = (half(&mut text.chars()), half(&mut text.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}
