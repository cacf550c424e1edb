//! How much room text takes, without knowing the viewer's fonts.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// How much wider bold text is.
pub const BOLDER: f64 = 1.15;

/// The width of text in pixels. It errs towards the widest sans-serif font in common use.
pub fn width(text: &str, size: f64) -> f64 {
    size * text.chars().map(ems).sum::<f64>()
}

pub fn bold_width(text: &str, size: f64) -> f64 {
    BOLDER * width(text, size)
}

fn ems(c: char) -> f64 {
    match c {
        'i' | 'j' | 'l' | 'I' | ' ' | '.' | ',' | ':' | ';' | '\'' | '|' | '/' | '·' | '\u{a0}' => {
            0.31
        }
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

/// Breaks a text into lines, between words if it can. Each line has its own room, in ems; what
/// the last cannot hold is cut off with an ellipsis.
pub fn wrapped(text: &str, rooms: &[f64]) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text.trim());
    for (at, &room) in rooms.iter().enumerate() {
        if width(rest, 1.0) <= room {
            lines.extend((!rest.is_empty()).then(|| rest.into()));
            break;
        }
        let is_last = at + 1 == rooms.len();
        let mut used = if is_last { ems('…') } else { 0.0 };
        let overflows = |c: char| {
            used += ems(c);
            used > room
        };
        let end = rest.find(overflows).unwrap_or(rest.len());
        // A bracket, and what follows a comma, read best when they are not broken up.
        let breaks = |mark: &str| {
            rest.match_indices(mark).map(|(at, _)| at + 1).take_while(|at| *at <= end + 1).last()
        };
        let pauses = [breaks(" (").filter(|at| !rest[*at..].starts_with("(est.")), breaks(", ")];
        let pause = pauses.into_iter().flatten().find(|at| 2 * at > end && *at <= end);
        let cut = pause.or(breaks(" ")).filter(|_| !is_last);
        let (line, more) = rest.split_at(cut.unwrap_or(end));
        lines.push(format!("{}{}", line.trim_end(), if is_last { "…" } else { "" }));
        rest = more.trim_start();
    }
    lines
}
