//! The picture as one SVG file, with no script, font or link in it. It brings its own background,
//! so it reads on a page of any colour.

use itertools::Itertools;

use super::layout::{self, Layout, Rect, Run, Size};
use super::measure::{bold_width, width};
use super::picture::{Card, Mark, Panel, Picture, Sharing};

const FONTS: &str = "'Segoe UI', 'Helvetica Neue', Arial, 'Liberation Sans', sans-serif";
const INK: &str = "#0c1f38";
const GREY: &str = "#566478";
const WHITE: &str = "#ffffff";

const HEADLINE: f64 = 22.0;
const TITLE: f64 = 15.0;
const NOTE: f64 = 12.5;
const SMALL: f64 = 11.5;

const MARGIN: f64 = 28.0;
/// The room for the jobs' names, and between two panels.
const GUTTER: f64 = 96.0;
/// Between a card's border and its text.
const PADDING: f64 = 14.0;
const LINE: f64 = 19.0;

/// Appends a formatted line.
macro_rules! put {
    ($out:expr, $($format:tt)*) => { $out.push_str(&(format!($($format)*) + "\n")) };
}

pub fn draw(picture: &Picture) -> String {
    let sizes = picture.panels.iter().map(|panel| sizes(panel, &picture.edges)).collect_vec();
    let layouts = layout::place(picture, &sizes);
    let panels_width = layouts.iter().map(|layout| layout.width + GUTTER).sum::<f64>();
    let least_width = bold_width(&picture.headline, HEADLINE).max(720.0);
    let inner = (panels_width + GUTTER / 2.0).max(least_width);
    let top = if picture.panels.len() > 1 { 100.0 } else { 68.0 };

    let mut out = String::new();
    text(&mut out, (MARGIN, 44.0), HEADLINE, INK, BOLD, &picture.headline);
    let plan_height = layouts.last().map_or(0.0, |layout| layout.height);
    let bands = layouts.last().map_or(&[][..], |layout| &layout.bands);
    for (band, span) in picture.bands.iter().zip(bands) {
        let (y, height) = (top + span.start + 2.0, span.end - span.start - 4.0);
        let area = Rect { x: MARGIN, y, width: inner, height };
        rect(&mut out, area, 10.0, r##"fill="#f2f5f9""##);
        text(&mut out, (MARGIN + PADDING, y + 28.0), NOTE, INK, BOLD, &band.name);
        text(&mut out, (MARGIN + PADDING, y + 44.0), NOTE, GREY, "", &band.kind);
    }
    let mut x = MARGIN + GUTTER + (inner - GUTTER / 2.0 - panels_width) / 2.0;
    for (panel, layout) in picture.panels.iter().zip(&layouts) {
        put!(out, r#"<g transform="translate({x:.0} {top})">"#);
        draw_panel(&mut out, panel, layout);
        put!(out, "</g>");
        x += layout.width + GUTTER;
    }
    let bottom = legend(&mut out, picture, top + plan_height + 18.0, MARGIN + inner);

    let (width, height) = ((inner + 2.0 * MARGIN).ceil(), (bottom + 20.0).ceil());
    let title = escaped(&picture.headline);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="{FONTS}" role="img" aria-label="{title}">
<rect width="{width}" height="{height}" rx="14" fill="{WHITE}"/>
{out}</svg>
"#
    )
}

/// Cards in a chain get one width, so that they stand as a column.
fn sizes(panel: &Panel, edges: &[(usize, usize)]) -> Vec<Size> {
    let readers = edges.iter().map(|(from, _)| *from).counts();
    let sources = edges.iter().map(|(_, to)| *to).counts();
    let is_link = |(from, to): &&(usize, usize)| {
        readers[from] == 1 && sources[to] == 1 && panel.cards[*to].sharing.is_some()
    };
    let links = edges.iter().filter(is_link).collect_vec();
    let mut widths = panel.cards.iter().map(|card| card_width(card) + depth(card)).collect_vec();
    for (from, to) in links.iter().chain(links.iter().rev()) {
        let widest = widths[*from].max(widths[*to]);
        (widths[*from], widths[*to]) = (widest, widest);
    }
    let height = |card: &Card| {
        32.0 + LINE * card.notes.len() as f64 + depth(card) + card.time.map_or(0.0, |_| 7.0)
    };
    widths.into_iter().zip(panel.cards.iter().map(height)).collect()
}

/// How far a stack's lower sheets stick out.
fn depth(card: &Card) -> f64 {
    if card.is_stack { 8.0 } else { 0.0 }
}

fn card_width(card: &Card) -> f64 {
    let title = bold_width(&card.step, TITLE) + width(&card.label, TITLE);
    if card.sharing.is_none() {
        return (title + 2.0 * PADDING).ceil();
    }
    let marks = card.marks.iter().map(|mark| mark_width(mark) + 6.0).sum::<f64>();
    let beside = [marks].into_iter().chain(std::iter::repeat(0.0));
    let notes = card.notes.iter().zip(beside).map(|(note, beside)| width(note, NOTE) + beside);
    let widest = notes.fold(title + 24.0 + width(&card.tag, SMALL), f64::max);
    (widest + 2.0 * PADDING).ceil()
}

fn draw_panel(out: &mut String, panel: &Panel, layout: &Layout) {
    if let Some(caption) = &panel.caption {
        let style = format!("{BOLD} {CENTRED}");
        text(out, (layout.width / 2.0, -12.0), TITLE, GREY, &style, caption);
    }
    for (card, area) in panel.cards.iter().zip(&layout.cards) {
        draw_card(out, card, *area);
    }
    layout.edges.iter().for_each(|runs| draw_edge(out, runs));
}

fn draw_edge(out: &mut String, runs: &[Run]) {
    const HEAD: f64 = 7.0;
    let [first, .., last] = runs else { return };
    let mut path = format!("M{:.0} {}V{}", first.x, first.top, first.bottom);
    for (at, (from, to)) in runs.iter().tuple_windows().enumerate() {
        let short = if at + 2 == runs.len() { HEAD } else { 0.0 };
        let (top, bottom) = (to.top - short, to.bottom - short);
        let middle = (from.bottom + top) / 2.0;
        path += &format!("C{:.0} {middle} {x:.0} {middle} {x:.0} {top}V{bottom}", from.x, x = to.x);
    }
    put!(out, r#"<path class="edge" d="{path}" fill="none" stroke="{GREY}" stroke-width="1.5"/>"#);
    put!(out, r#"<path d="M{:.0} {}l-4.5 -8h9z" fill="{GREY}"/>"#, last.x, last.top);
}

fn draw_card(out: &mut String, card: &Card, area: Rect) {
    let units = card.units.iter().map(|id| id.0).join(" ");
    put!(out, r#"<g class="card" id="{}" data-units="{units}">"#, card.name);
    put!(out, "<title>{}</title>", escaped(&card.tooltip));
    let area = Rect { width: area.width - depth(card), height: area.height - depth(card), ..area };
    let sharing = card.sharing.unwrap_or(Sharing::None);
    let radius = if card.sharing.is_some() { 8.0 } else { area.height / 2.0 };
    for offset in [depth(card), depth(card) / 2.0, 0.0].into_iter().dedup() {
        let sheet = Rect { x: area.x + offset, y: area.y + offset, ..area };
        rect(out, sheet, radius, &paint(sharing, card.is_stack));
    }
    let (_, ink) = sharing.colours();
    let (left, right, y) = (area.x + PADDING, area.right() - PADDING, area.y + 21.0);
    if card.sharing.is_none() {
        let middle = area.x + area.width / 2.0;
        text(out, (middle, y), TITLE, ink, &format!("{BOLD} {CENTRED}"), &card.step);
    } else {
        let (step, label) = (escaped(&card.step), escaped(&card.label));
        let title = format!(r#"<tspan {BOLD}>{step}</tspan> <tspan dx="3">{label}</tspan>"#);
        put!(out, r#"<text x="{left:.0}" y="{y}" font-size="{TITLE}" fill="{ink}">{title}</text>"#);
        text(out, (right, y - 1.0), SMALL, ink, r#"text-anchor="end" opacity="0.8""#, &card.tag);
    }
    for (line, note) in (1..).zip(&card.notes) {
        text(out, (left, y + LINE * f64::from(line)), NOTE, ink, r#"opacity="0.88""#, note);
    }
    let mut x = right + 4.0;
    for mark in card.marks.iter().rev() {
        x -= mark_width(mark);
        draw_mark(out, mark, (x, y + 6.0), sharing);
        x -= 5.0;
    }
    if let Some(time) = card.time {
        let width = (right - left) * time;
        let bar = Rect { x: left, y: area.y + area.height - 10.0, width, height: 3.0 };
        let track = Rect { width: right - left, ..bar };
        rect(out, track, 1.5, &format!(r#"fill="{ink}" opacity="0.15""#));
        rect(out, bar, 1.5, &format!(r#"fill="{ink}""#));
    }
    put!(out, "</g>");
}

fn paint(sharing: Sharing, is_stack: bool) -> String {
    // Dark sheets need a light line between them.
    let line = if is_stack && sharing == Sharing::All { WHITE } else { Sharing::All.colours().0 };
    format!(r#"fill="{}" stroke="{line}""#, sharing.colours().0)
}

/// The room for a mark's icon.
fn icon_width(mark: &Mark) -> f64 {
    if matches!(mark, Mark::Rule(_)) { 0.0 } else { 13.0 }
}

fn mark_width(mark: &Mark) -> f64 {
    (icon_width(mark) + width(mark.text(), SMALL) + 14.0).ceil()
}

fn draw_mark(out: &mut String, mark: &Mark, (x, y): (f64, f64), on: Sharing) {
    let (_, ink) = on.colours();
    let opposite = if ink == WHITE { INK } else { WHITE };
    let area = Rect { x, y, width: mark_width(mark), height: 17.0 };
    let (body, pen, icon) = match mark {
        Mark::Axes(_) => (ink, opposite, "m11 4v4l-3.5 5m3.5 -5l3.5 5"),
        Mark::Loop => ("none", ink, "m14.6 10.3a4 4 0 1 1 -0.4 -4.2m0.6 -2.8v3.2h-3.2"),
        Mark::Rule(_) => ("none", ink, ""),
    };
    rect(out, area, 8.5, &format!(r#"fill="{body}" stroke="{ink}" stroke-width="0.8""#));
    if !icon.is_empty() {
        put!(out, r#"<path d="M{x:.0} {y}{icon}" fill="none" stroke="{pen}" stroke-width="1.4"/>"#);
    }
    let middle = x + (area.width + icon_width(mark)) / 2.0;
    text(out, (middle, y + 12.5), SMALL, pen, CENTRED, mark.text());
}

/// Explains the colours, then the marks, that the picture uses. Gives its own bottom.
fn legend(out: &mut String, picture: &Picture, top: f64, right: f64) -> f64 {
    let cards = || picture.panels.iter().flat_map(|panel| &panel.cards);
    let (mut x, mut y) = (MARGIN, top);
    let mut entry = |out: &mut String, sample: f64, meaning: &str, starts_line: bool| {
        let room = sample + width(meaning, NOTE) + 16.0;
        if x > MARGIN && (starts_line || x + room > right) {
            (x, y) = (MARGIN, y + 26.0);
        }
        text(out, (x + sample + 7.0, y + 13.0), NOTE, GREY, "", meaning);
        x += room;
        (x - room, y)
    };
    for sharing in cards().filter_map(|card| card.sharing).sorted().dedup() {
        let (x, y) = entry(out, 22.0, sharing.meaning(), false);
        rect(out, Rect { x, y, width: 22.0, height: 17.0 }, 4.0, &paint(sharing, false));
    }
    let samples = [
        (Mark::Axes("parameter".into()), "variants part here"),
        (Mark::Rule("rule"), "fired here"),
    ];
    let is_used = |(sample, _): &&(Mark, &str)| {
        let kind = std::mem::discriminant(sample);
        cards().flat_map(|card| &card.marks).any(|mark| std::mem::discriminant(mark) == kind)
    };
    for (at, (sample, meaning)) in samples.iter().filter(is_used).enumerate() {
        let place = entry(out, mark_width(sample), meaning, at == 0);
        draw_mark(out, sample, place, Sharing::None);
    }
    if cards().any(|card| card.time.is_some()) {
        let (x, y) = entry(out, 30.0, "share of the time", false);
        rect(
            out,
            Rect { x, y: y + 7.0, width: 30.0, height: 3.0 },
            1.5,
            &format!(r#"fill="{INK}""#),
        );
    }
    y + 17.0
}

const BOLD: &str = r#"font-weight="bold""#;
const CENTRED: &str = r#"text-anchor="middle""#;

fn rect(out: &mut String, Rect { x, y, width, height }: Rect, radius: f64, style: &str) {
    put!(
        out,
        r#"<rect x="{x:.0}" y="{y}" width="{width:.0}" height="{height}" rx="{radius}" {style}/>"#
    );
}

fn text(out: &mut String, (x, y): (f64, f64), size: f64, ink: &str, style: &str, words: &str) {
    let words = escaped(words);
    put!(out, r#"<text x="{x:.0}" y="{y}" font-size="{size}" fill="{ink}" {style}>{words}</text>"#);
}

/// Text is already printable, which leaves two characters that XML cannot hold at all.
fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
