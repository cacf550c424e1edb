//! Sets a card's text in a given width, and draws the card.

use itertools::Itertools;

use super::card::{Card, Mark, Shape, Sharing, Value};
use super::layout::{Rect, Size};
use super::measure::{BOLDER, bold_width, width, wrapped};
use super::pen::{self, BOLD, CENTRED, NOTHING, Paint, Pen, escaped, fill_and_ink};

pub const TITLE: f64 = 14.5;
pub const NOTE: f64 = 12.0;
const SMALL: f64 = 11.0;
/// Between a card's border and its text.
const PADDING: f64 = 12.0;
const LINE: f64 = 18.0;
pub const PILL: f64 = 16.0;
const PILL_GAP: f64 = 4.0;
/// How far a stack's lower sheets stick out.
const DEPTH: f64 = 6.0;
/// The points of a decision's hexagon.
const POINT: f64 = 14.0;
/// The least room for the value beside an axis.
const VALUE: f64 = 90.0;
const LONG: f64 = 290.0;
const BETWEEN: &str = "\u{a0} · \u{a0}";
pub const DASHED: &str = r#"stroke-dasharray="6 5" stroke-width="1.5""#;

/// A card, with its text broken into lines.
pub struct Face<'a> {
    card: &'a Card,
    width: f64,
    /// The first follows the step's name.
    label: Vec<String>,
    tag: &'a str,
    /// Marks that would otherwise need a line of their own.
    beside_title: &'a [Mark],
    /// Words on the left, and marks on the right.
    lines: Vec<(String, &'a [Mark])>,
    failure: Vec<String>,
}

/// The width at which nothing on a card is broken.
pub fn natural_width(card: &Card) -> f64 {
    let notes = card.notes.iter().map(|note| width(note, NOTE));
    let inner = match card.shape {
        Shape::Output => bold_width(&card.step, TITLE) + 6.0,
        Shape::Decision => notes.fold(bold_width(&card.step, TITLE), f64::max) + POINT,
        Shape::Units(_) => {
            let title = title_width(card) + width(&card.tag, SMALL) + 12.0;
            let marks = width(&card.notes.join(BETWEEN), NOTE) + marks_width(&card.marks) + 8.0;
            let values = card.values.iter().map(|value| {
                let won = value.won.as_ref().map_or(0.0, |won| bold_width(won, SMALL) + 30.0);
                mark_width(&Mark::axis(&value.axis)) + won.max(VALUE)
            });
            let failure = card.failure.iter().map(|failure| bold_width(failure, NOTE) + 14.0);
            // These take two lines sooner than make every card wide.
            let long = card.choice.iter().map(|choice| width(choice, NOTE)).chain(failure);
            values.chain(long.map(|width| width.min(LONG))).fold(title.max(marks), f64::max)
        }
    };
    (inner + 2.0 * PADDING + DEPTH).ceil()
}

fn title_width(card: &Card) -> f64 {
    bold_width(&card.step, TITLE) + 8.0 + width(&card.label, TITLE)
}

impl<'a> Face<'a> {
    pub fn new(card: &'a Card, outer: f64) -> Self {
        let inner = outer - 2.0 * PADDING - DEPTH;
        // Where the title is tight, the unit's kind gives way first.
        let fits = |tag: &str| title_width(card) + width(tag, SMALL) + 12.0 <= inner;
        let id = card.tag.rsplit(' ').next().unwrap_or_default();
        let tag = if fits(&card.tag) { &card.tag } else { id };
        let beside = inner - bold_width(&card.step, TITLE) - width(tag, SMALL) - 20.0;
        let label = wrapped(&card.label, &[beside / TITLE + 1e-6, inner / TITLE, inner / TITLE]);

        let rooms = [inner / NOTE + 1e-6; 3];
        let joined = [card.notes.join(BETWEEN)];
        let notes = if width(&joined[0], NOTE) <= inner { &joined[..] } else { &card.notes };
        let notes = notes.iter().chain(&card.choice).flat_map(|note| wrapped(note, &rooms));
        let mut lines: Vec<(String, &[Mark])> = notes.map(|line| (line, &[][..])).collect();
        let has_room = |words: &str| width(words, NOTE) + marks_width(&card.marks) + 8.0 <= inner;
        let spare = beside - width(&card.label, TITLE);
        let mut beside_title = &[][..];
        match lines.iter_mut().find(|(words, _)| has_room(words)) {
            Some((_, marks)) => *marks = &card.marks,
            None if marks_width(&card.marks) <= spare => beside_title = &card.marks,
            None => {
                let mut rest = &card.marks[..];
                while !rest.is_empty() {
                    let count = (2..=rest.len()).rfind(|n| marks_width(&rest[..*n]) <= inner);
                    let (marks, more) = rest.split_at(count.unwrap_or(1));
                    lines.push((String::new(), marks));
                    rest = more;
                }
            }
        }
        let rooms = [(inner - 14.0) / BOLDER / NOTE + 1e-6; 3];
        let failure = wrapped(card.failure.as_deref().unwrap_or_default(), &rooms);
        Self { card, width: outer, label, tag, beside_title, lines, failure }
    }

    pub fn size(&self) -> Size {
        let lines = self.label.len().max(1) + self.lines.len() + self.failure.len();
        let values = (LINE + 3.0) * self.card.values.len() as f64;
        let failure = if self.failure.is_empty() { 0.0 } else { 10.0 };
        let bar = if self.card.time.is_some() { 4.0 } else { 0.0 };
        (self.width, 13.0 + LINE * lines as f64 + values + failure + bar + self.depth())
    }

    fn depth(&self) -> f64 {
        if self.card.is_stack { DEPTH } else { 0.0 }
    }

    pub fn draw(&self, pen: &mut Pen, area: Rect) {
        let card = self.card;
        let units = card.units.iter().map(|id| id.0).join(" ");
        let lit = if card.is_winning { r#" data-lit="""# } else { "" };
        pen.put(&format!(r#"<g class="card" id="{}" data-units="{units}"{lit}>"#, card.name));
        pen.put(&format!("<title>{}</title>", escaped(&card.tooltip)));
        let depth = self.depth();
        let area = Rect { width: area.width - depth, height: area.height - depth, ..area };
        let (fill, ink) = fill_and_ink(card.shape);
        let border = match card.shape {
            // Dark sheets need a light line between them, and so do dashes.
            Shape::Units(Sharing::All) if card.is_stack || card.is_cached => pen::BAND,
            Shape::Units(Sharing::All) => fill,
            Shape::Units(_) if !card.is_cached => pen::BORDER,
            _ => pen::GREY,
        };
        for offset in [depth, depth / 2.0, 0.0].into_iter().dedup() {
            let sheet = Rect { x: area.x + offset, y: area.y + offset, ..area };
            let style = if card.is_cached && offset == 0.0 { DASHED } else { "" };
            outline(pen, card.shape, sheet, (fill, border), style);
        }
        let dashes = if card.is_cached { DASHED } else { "" };
        outline(
            pen,
            card.shape,
            area,
            (NOTHING, NOTHING),
            &format!(r#"data-part="ring" {dashes}"#),
        );
        match card.shape {
            Shape::Units(_) => self.draw_text(pen, area, (fill, ink)),
            Shape::Output | Shape::Decision => {
                let (x, y) = (area.x + area.width / 2.0, area.y + 20.5);
                pen.text((x, y), TITLE, ink, &format!("{BOLD} {CENTRED}"), &card.step);
                card.notes
                    .iter()
                    .for_each(|note| pen.text((x, y + 17.0), NOTE, pen::GREY, CENTRED, note));
            }
        }
        pen.put("</g>");
    }

    fn draw_text(&self, pen: &mut Pen, area: Rect, (fill, ink): (Paint, Paint)) {
        let (left, right, mut y) = (area.x + PADDING, area.right() - PADDING, area.y + 20.5);
        let label = self.label.first().map_or("", String::as_str);
        pen.title((left, y), TITLE, ink, &self.card.step, label);
        pen.text((right, y - 1.0), SMALL, ink, r#"text-anchor="end" opacity="0.75""#, self.tag);
        let end = right - width(self.tag, SMALL) - PILL_GAP;
        draw_marks(pen, self.beside_title, (end, y - 13.5), (fill, ink));
        for line in self.label.iter().skip(1) {
            y += LINE;
            pen.text((left, y), TITLE, ink, "", line);
        }
        for (words, marks) in &self.lines {
            y += LINE;
            if !words.is_empty() {
                pen.text((left, y - 0.5), NOTE, ink, r#"opacity="0.9""#, words);
            }
            draw_marks(pen, marks, (right + 3.0, y - 12.5), (fill, ink));
        }
        for value in &self.card.values {
            y += LINE + 3.0;
            draw_value(pen, value, (left, y - 13.5), right, (fill, ink));
        }
        if !self.failure.is_empty() {
            let height = LINE * self.failure.len() as f64 + 5.0;
            let plate = Rect { x: left - 4.0, y: y + 8.5, width: right - left + 8.0, height };
            pen.rect(plate, 5.0, (pen::FAILED, NOTHING), "");
            draw_cross(pen, (left + 2.0, y + 16.5), pen::PAGE);
            for line in &self.failure {
                y += LINE;
                pen.text((left + 14.0, y + 6.0), NOTE, pen::PAGE, BOLD, line);
            }
        }
        if let Some(time) = self.card.time {
            let track =
                Rect { x: left, y: area.y + area.height - 8.0, width: right - left, height: 3.0 };
            pen.rect(track, 1.5, (ink, NOTHING), r#"opacity="0.12""#);
            pen.rect(Rect { width: track.width * time, ..track }, 1.5, (ink, NOTHING), "");
        }
    }
}

fn outline(pen: &mut Pen, shape: Shape, area: Rect, paints: (Paint, Paint), style: &str) {
    match shape {
        Shape::Units(_) => pen.rect(area, 7.0, paints, style),
        Shape::Output => pen.rect(area, area.height / 2.0, paints, style),
        Shape::Decision => {
            let (side, half) = (area.width - 2.0 * POINT, area.height / 2.0);
            let path = format!(
                "M{:.0} {}h{side}l{POINT} {half}l-{POINT} {half}h-{side}l-{POINT} -{half}z",
                area.x + POINT,
                area.y
            );
            pen.path(&path, paints, style);
        }
    }
}

pub fn draw_cross(pen: &mut Pen, (x, y): (f64, f64), ink: Paint) {
    pen.path(&format!("M{x:.0} {y}l7 7m0 -7l-7 7"), (NOTHING, ink), r#"stroke-width="1.8""#);
}

/// The report finds the value by `data-axis`, and may put another of up to `data-room` in its place.
fn draw_value(pen: &mut Pen, value: &Value, (x, y): (f64, f64), right: f64, on: (Paint, Paint)) {
    let mark = Mark::axis(&value.axis);
    draw_mark(pen, &mark, (x, y), on);
    let x = x + mark_width(&mark) + PILL_GAP;
    let room = (right - x - PILL).floor();
    let won = wrapped(value.won.as_deref().unwrap_or_default(), &[room / BOLDER / SMALL]);
    let hidden = if value.won.is_some() { "" } else { r#" visibility="hidden""# };
    pen.put(&format!(r#"<g data-axis="{}" data-room="{room}"{hidden}>"#, escaped(&value.axis)));
    draw_won(pen, won.first().map_or("", String::as_str), (x, y));
    pen.put("</g>");
}

pub fn won_width(value: &str) -> f64 {
    (bold_width(value, SMALL) + PILL).ceil()
}

pub fn draw_won(pen: &mut Pen, value: &str, (x, y): (f64, f64)) {
    let area = Rect { x, y, width: won_width(value), height: PILL };
    pen.rect(area, PILL / 2.0, (pen::GOLD, NOTHING), "");
    let style = format!("{BOLD} {CENTRED}");
    pen.text((x + area.width / 2.0, y + 12.0), SMALL, pen::ON_GOLD, &style, value);
}

/// The room for a mark's icon.
fn icon_width(mark: &Mark) -> f64 {
    if matches!(mark, Mark::Rule(_)) { 0.0 } else { 12.0 }
}

pub fn mark_width(mark: &Mark) -> f64 {
    (icon_width(mark) + width(mark.text(), SMALL) + 12.0).ceil()
}

fn marks_width(marks: &[Mark]) -> f64 {
    marks.iter().map(|mark| mark_width(mark) + PILL_GAP).sum()
}

fn draw_marks(pen: &mut Pen, marks: &[Mark], (right, y): (f64, f64), on: (Paint, Paint)) {
    let mut x = right + PILL_GAP - marks_width(marks);
    for mark in marks {
        draw_mark(pen, mark, (x, y), on);
        x += mark_width(mark) + PILL_GAP;
    }
}

/// `on` is the fill and the ink of what it is drawn on.
pub fn draw_mark(pen: &mut Pen, mark: &Mark, (x, y): (f64, f64), (fill, ink): (Paint, Paint)) {
    let area = Rect { x, y, width: mark_width(mark), height: PILL };
    let opposite = if ink.light == pen::PAGE.light { fill } else { pen::PAGE };
    let (body, words, icon) = match mark {
        Mark::Axis(_) => (ink, opposite, "m10.5 3.5v4l-3.5 5m3.5 -5l3.5 5"),
        Mark::Loop => (NOTHING, ink, "m14 9.8a4 4 0 1 1 -0.4 -4.2m0.6 -2.8v3.2h-3.2"),
        Mark::Rule(_) => (NOTHING, ink, ""),
    };
    pen.rect(area, PILL / 2.0, (body, ink), r#"stroke-width="0.8""#);
    if !icon.is_empty() {
        pen.path(&format!("M{x:.0} {y}{icon}"), (NOTHING, words), r#"stroke-width="1.4""#);
    }
    let middle = x + (area.width + icon_width(mark)) / 2.0;
    pen.text((middle, y + 11.8), SMALL, words, CENTRED, mark.text());
}
