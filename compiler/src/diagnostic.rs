//! Source files, places in them, and the errors that point at those places.

use std::fmt;
use std::path::PathBuf;

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};

/// The text of a pipeline file, or of one `--set`.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// What the paths written in it are relative to.
    pub folder: PathBuf,
}

/// A range of bytes in the `source`th source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end.max(self.end), ..self }
    }

    pub(crate) fn holds(self, inner: Span) -> bool {
        self.source == inner.source && self.start <= inner.start && inner.end <= self.end
    }
}

/// A compile error: where, why, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub span: Span,
    pub message: String,
    pub help: String,
    /// A program failed when it was tried, and nothing is wrong with the text.
    pub is_failure: bool,
    /// Set if the error is that a name is unknown.
    pub unknown: Option<Box<Unknown>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unknown {
    /// Such as `column`.
    pub what: &'static str,
    pub name: String,
    /// The name that the hint suggests.
    pub meant: Option<String>,
}

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: help.into(), is_failure: false, unknown: None }
    }

    /// An error for a name that is not among `known`, with the nearest of them as its hint.
    pub fn unknown<'a>(
        span: Span,
        what: &'static str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 16;
        let known: Vec<&str> = known.into_iter().collect();
        let meant = nearest(name, &known);
        let help = match meant {
            Some(other) => format!("did you mean `{other}`?"),
            None if known.is_empty() => format!("there is no {what} here to choose from"),
            None => {
                let listed: Vec<_> = known.iter().take(LISTED).map(|n| format!("`{n}`")).collect();
                let more = known.len().saturating_sub(LISTED);
                let more = if more > 0 { format!(" and {more} more") } else { String::new() };
                format!("choose from {}{more}", listed.join(", "))
            }
        };
        let unknown = Unknown { what, name: name.into(), meant: meant.map(String::from) };
        let error = Self::new(span, format!("unknown {what} `{name}`"), help);
        Self { unknown: Some(Box::new(unknown)), ..error }
    }

    /// Advice, where there is some, takes the place of a guess from the spelling.
    pub fn advised(mut self, advice: Option<impl Into<String>>) -> Self {
        if let Some(advice) = advice {
            self.help = advice.into();
            self.unknown.iter_mut().for_each(|unknown| unknown.meant = None);
        }
        self
    }

    /// The same for a hint that only serves where no name is near.
    pub fn or_advised(self, advice: impl Into<String>) -> Self {
        let has_guess = self.unknown.as_ref().is_some_and(|unknown| unknown.meant.is_some());
        self.advised((!has_guess).then_some(advice))
    }

    /// The error as a terminal shows it, with the line that it points at.
    pub fn render(&self, sources: &[Source], colour: bool) -> String {
        /// A longer line is cut to this many bytes on each side of the span's start.
        const CONTEXT: usize = 160;
        let source = &sources[self.span.source];
        let text = &source.text;
        let plain = |text: &str| printable(&text.trim_end_matches('\r').replace('\t', " "));
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let from = text.ceil_char_boundary(line_start.max(start.saturating_sub(CONTEXT)));
        let to = text.floor_char_boundary(line_end.min(start + CONTEXT));
        let end = text.floor_char_boundary(self.span.end.clamp(start, to));
        // The handler always shows the line above, so it must be the real one.
        let above = text[..line_start].lines().next_back().unwrap_or_default();
        let above = plain(&above[..above.floor_char_boundary(CONTEXT)]);
        let before = match text[..start].matches('\n').count() {
            0 => plain(&text[from..start]),
            lines => format!("{}{above}\n{}", "\n".repeat(lines - 1), plain(&text[from..start])),
        };
        let marked = plain(&text[start..end]);
        let shown = format!("{before}{marked}{} ", plain(&text[end..to]));

        let label = LabeledSpan::underline(before.len()..before.len() + marked.len().max(1));
        let report = MietteDiagnostic::new(printable(&self.message))
            .with_label(label)
            .with_help(printable(&self.help));
        let report = miette::Report::new(report)
            .with_source_code(NamedSource::new(printable(&source.name), shown));
        let mut theme =
            if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        theme.characters.error = "error:".into();
        let handler =
            GraphicalReportHandler::new_themed(theme).with_context_lines(1).with_wrap_lines(false);
        let mut out = String::new();
        match handler.render_report(&mut out, report.as_ref()) {
            Ok(()) => out.trim_start().to_string(),
            Err(_) => format!("error: {self}\n"),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", printable(&self.message), printable(&self.help))
    }
}

/// The name that is a few slips away, or else the longest that `name` only adds words to, as
/// `accuracy_score` does.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let (lower, length) = (name.to_lowercase(), name.chars().count());
    // Comparing long texts takes quadratic time, and nobody misspells one.
    let most = if length <= 200 { (length / 3).max(1) } else { return None };
    let near = (known.iter().filter(|other| other.chars().count().abs_diff(length) <= most))
        .map(|other| (strsim::damerau_levenshtein(&lower, &other.to_lowercase()), *other))
        .filter(|(distance, _)| *distance <= most)
        .min_by_key(|(distance, _)| *distance);
    let starts_it = |other: &&str| lower.strip_prefix(other).is_some_and(|r| r.starts_with('_'));
    let stem = || known.iter().copied().filter(starts_it).max_by_key(|other| other.len());
    near.map(|(_, other)| other).or_else(stem)
}

/// Users' text with its control characters spelled out, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => out.extend(c.escape_unicode()),
            _ if c.is_control() => out.extend(c.escape_default()),
            _ => out.push(c),
        }
    }
    out
}
