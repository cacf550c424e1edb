//! Explains the colours, and then the marks, that a picture uses.

use itertools::Itertools;

use super::card::{Card, Mark, Shape};
use super::face::{self, NOTE, PILL};
use super::layout::Rect;
use super::measure::width;
use super::pen::{self, NOTHING, Pen, fill_and_ink};
use super::picture::Picture;

const SWATCH: f64 = 24.0;

struct Legend<'a> {
    pen: &'a mut Pen,
    area: Rect,
    /// Where the next entry goes.
    next: (f64, f64),
}

/// Draws it from the top of `area` down, and gives its bottom.
pub fn draw(pen: &mut Pen, picture: &Picture, area: Rect) -> f64 {
    let mut legend = Legend { pen, area, next: (area.x, area.y) };
    let sharing = |card: &Card| if let Shape::Units(own) = card.shape { Some(own) } else { None };
    for sharing in picture.cards().filter_map(sharing).sorted().dedup() {
        let swatch = legend.entry(SWATCH, sharing.meaning());
        legend.pen.rect(swatch, 4.0, (fill_and_ink(Shape::Units(sharing)).0, pen::BORDER), "");
    }
    legend.start_line();

    let any = |test: fn(&Card) -> bool| picture.cards().any(test);
    let has_axis =
        any(|c| !c.values.is_empty() || c.marks.iter().any(|m| matches!(m, Mark::Axis(_))));
    let has_rule = any(|card| card.marks.iter().any(|mark| matches!(mark, Mark::Rule(_))));
    let marks = [
        has_axis.then(|| (Mark::axis("parameter"), "variants part here")),
        has_rule.then_some((Mark::Rule("rule"), "fired here")),
    ];
    for (mark, meaning) in marks.into_iter().flatten() {
        let Rect { x, y, .. } = legend.entry(face::mark_width(&mark), meaning);
        face::draw_mark(legend.pen, &mark, (x, y), (pen::PAGE, pen::INK));
    }
    let bars = [
        (any(|card| card.is_winning), pen::WINNER, "the winner's path"),
        (any(|card| card.time.is_some()), pen::INK, "share of the time"),
    ];
    for (_, paint, meaning) in bars.into_iter().filter(|(is_used, ..)| *is_used) {
        let swatch = legend.entry(SWATCH, meaning);
        legend.pen.rect(
            Rect { y: swatch.y + 7.0, height: 3.0, ..swatch },
            1.5,
            (paint, NOTHING),
            "",
        );
    }
    if any(|card| card.is_cached) {
        let swatch = legend.entry(SWATCH, "from the cache");
        legend.pen.rect(swatch, 4.0, (NOTHING, pen::GREY), face::DASHED);
    }
    legend.next.1 + if legend.next.0 > area.x { PILL } else { -8.0 }
}

impl Legend<'_> {
    /// Writes a meaning, and gives the place before it for its sample.
    fn entry(&mut self, sample: f64, meaning: &str) -> Rect {
        let room = sample + width(meaning, NOTE) + 16.0;
        if self.next.0 + room > self.area.right() {
            self.start_line();
        }
        let (x, y) = self.next;
        self.pen.text((x + sample + 7.0, y + 12.5), NOTE, pen::GREY, "", meaning);
        self.next.0 += room;
        Rect { x, y, width: sample, height: PILL }
    }

    fn start_line(&mut self) {
        if self.next.0 > self.area.x {
            self.next = (self.area.x, self.next.1 + 24.0);
        }
    }
}
