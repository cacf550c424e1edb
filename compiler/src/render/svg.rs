//! The picture as one SVG file, with no script, font or link in it. It brings its own background,
//! light or dark, so it reads on a page of any colour.

use itertools::Itertools;

use super::card::{Card, Shape};
use super::columns::CARD_GAP;
use super::face::{Face, NOTE, TITLE, natural_width};
use super::layout::{self, Layout, Rect, Rows, Run};
use super::legend;
use super::measure::{bold_width, width, wrapped};
use super::pen::{self, BOLD, CENTRED, NOTHING, Pen, escaped};
use super::picture::{Panel, Part, Picture};

const FONTS: &str = "'Segoe UI', 'Helvetica Neue', Arial, 'Liberation Sans', sans-serif";
const HEADLINE: f64 = 22.0;

const MARGIN: f64 = 24.0;
/// The room for the jobs' names, between two panels, and after the last.
const GUTTER: f64 = 88.0;
const PANEL_GAP: f64 = 56.0;
const END: f64 = 14.0;
/// What the cards of a picture 1,200 pixels wide have, and the unshared plan's share of that.
const ROOM: f64 = 1200.0 - 2.0 * MARGIN - GUTTER - END;
const UNSHARED_ROOM: f64 = 330.0;
/// What a row leaves for the edges that pass through it.
const PASSING: f64 = 24.0;
const LEAST_INNER: f64 = 720.0;
const WIDEST_CARD: f64 = 560.0;
const ROOMY_CARD: f64 = 370.0;
const NARROWEST_CARD: f64 = 300.0;
/// A part with more cards than this is a map to scroll over, and its rows are as wide as they come.
const MOST_ON_A_PAGE: usize = 80;

/// A part's cards, set and placed.
struct Arranged<'a> {
    part: &'a Part,
    panels: Vec<(Vec<Face<'a>>, Layout)>,
}

pub fn draw(picture: &Picture) -> String {
    let parts = picture.parts.iter().map(Arranged::new).collect_vec();
    let least = bold_width(&picture.headline, HEADLINE).max(LEAST_INNER);
    let inner = parts.iter().map(|part| GUTTER + part.width() + END).fold(least, f64::max).ceil();

    let (mut pen, mut y) = (Pen::default(), 42.0);
    pen.text((MARGIN, y), HEADLINE, pen::INK, BOLD, &picture.headline);
    for winner in &picture.winners {
        let room = (inner - bold_width("winner", TITLE) - 10.0) / TITLE;
        for (at, line) in wrapped(winner, &[room; 3]).iter().enumerate() {
            y += if at == 0 { 25.0 } else { 20.0 };
            match at {
                0 => pen.title((MARGIN, y), TITLE, pen::INK, "winner", line),
                _ => pen.text((MARGIN, y), TITLE, pen::INK, "", line),
            }
        }
    }
    y += 16.0;
    for part in &parts {
        y = part.draw(&mut pen, Rect { x: MARGIN, y, width: inner, height: 0.0 });
    }
    let below = Rect { x: MARGIN, y: y + 16.0, width: inner, height: 0.0 };
    let (width, height) =
        (inner + 2.0 * MARGIN, (legend::draw(&mut pen, picture, below) + 20.0).ceil());

    let mut page = Pen::default();
    page.put(&format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" class="plan" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="{FONTS}" role="img" aria-label="{}">"#,
        escaped(&picture.headline)
    ));
    page.put(&format!("<style>\n{}</style>", pen::style_sheet()));
    page.rect(Rect { x: 0.0, y: 0.0, width, height }, 12.0, (pen::PAGE, NOTHING), "");
    page.0 + &pen.0 + "</svg>\n"
}

impl<'a> Arranged<'a> {
    fn new(part: &'a Part) -> Self {
        let (rooms, most_abreast) = match part.panels.len() {
            1 => (vec![ROOM], 3),
            _ => (vec![UNSHARED_ROOM, ROOM - UNSHARED_ROOM - PANEL_GAP], 2),
        };
        let cards = &part.panels[0].cards;
        let is_map = cards.len() > MOST_ON_A_PAGE;
        let rows = Rows::new(part, if is_map { usize::MAX } else { most_abreast });
        let abreast = rows.abreast();
        let set = |(panel, room): (&'a Panel, &f64)| faces(panel, *room, &abreast);
        let faces = part.panels.iter().zip(&rooms).map(set).collect_vec();
        let sized = |(faces, room): (&Vec<Face>, f64)| {
            (faces.iter().map(Face::size).collect(), if is_map { f64::INFINITY } else { room })
        };
        let layouts =
            layout::place(&part.edges, rows, &faces.iter().zip(rooms).map(sized).collect_vec());
        Self { part, panels: faces.into_iter().zip(layouts).collect() }
    }

    /// A panel is at least as wide as its caption.
    fn widths(&self) -> impl Iterator<Item = f64> {
        let caption =
            |panel: &Panel| bold_width(panel.caption.as_deref().unwrap_or_default(), TITLE);
        let panels = self.part.panels.iter().zip(&self.panels);
        panels.map(move |(panel, (_, layout))| layout.width.max(caption(panel)))
    }

    fn width(&self) -> f64 {
        self.widths().map(|width| width + PANEL_GAP).sum::<f64>() - PANEL_GAP
    }

    /// Draws it from the top of `area` down, and gives its bottom.
    fn draw(&self, pen: &mut Pen, area: Rect) -> f64 {
        let mut top = area.y;
        if let Some((name, why)) = &self.part.heading {
            let why = wrapped(why, &[(area.width - bold_width(name, TITLE) - 10.0) / TITLE]);
            pen.title((area.x, top + 24.0), TITLE, pen::GREY, name, &why.concat());
            top += 32.0;
        }
        if self.panels.len() > 1 {
            top += 32.0;
        }
        let layout = &self.panels[0].1;
        for (band, span) in self.part.bands.iter().zip(&layout.bands) {
            let (x, y) = (area.x + 12.0, top + span.start + 2.0);
            let height = span.end - span.start - 4.0;
            pen.rect(Rect { y, height, ..area }, 9.0, (pen::BAND, NOTHING), "");
            let size = NOTE.min(NOTE * (GUTTER - 16.0) / width(&band.name, NOTE));
            pen.text((x, y + 22.0), size.floor(), pen::INK, BOLD, &band.name);
            if !band.kind.is_empty() {
                pen.text((x, y + 38.0), NOTE, pen::GREY, "", &band.kind);
            }
        }
        let mut x = area.x + GUTTER + (area.width - GUTTER - END - self.width()) / 2.0;
        for ((panel, (faces, layout)), room) in
            self.part.panels.iter().zip(&self.panels).zip(self.widths())
        {
            if let Some(caption) = &panel.caption {
                let style = format!("{BOLD} {CENTRED}");
                pen.text((x + room / 2.0, top - 9.0), TITLE, pen::GREY, &style, caption);
            }
            let left = x + (room - layout.width) / 2.0;
            pen.put(&format!(r#"<g transform="translate({left:.0} {top})">"#));
            faces.iter().zip(&layout.cards).for_each(|(face, area)| face.draw(pen, *area));
            for (&(from, to), runs) in self.part.edges.iter().zip(&layout.edges) {
                draw_edge(pen, (&panel.cards[from], &panel.cards[to]), runs);
            }
            pen.put("</g>");
            x += room + PANEL_GAP;
        }
        top + layout.height
    }
}

fn has_units(card: &Card) -> bool {
    matches!(card.shape, Shape::Units(_))
}

/// The cards of units all get one width, so that they stand in columns; only a full row's are narrower.
fn faces<'a>(panel: &'a Panel, room: f64, abreast: &[usize]) -> Vec<Face<'a>> {
    let share = |cards: usize| {
        ((room - PASSING) / cards as f64 - CARD_GAP).floor().clamp(NARROWEST_CARD, WIDEST_CARD)
    };
    let of_units = || panel.cards.iter().zip(abreast).filter(|(card, _)| has_units(card));
    let columns = of_units().map(|(_, cards)| *cards).max().unwrap_or(1).min(2);
    // The few that say the most take another line, sooner than make all the others wide.
    let widths =
        of_units().map(|(card, _)| natural_width(card)).sorted_by(f64::total_cmp).collect_vec();
    let [usual, widest] =
        [widths.get(widths.len() * 3 / 4), widths.last()].map(|w| *w.unwrap_or(&0.0));
    let widest = widest.min(usual.max(ROOMY_CARD));
    let face = |(card, cards): (&'a Card, &usize)| {
        let common = widest.min(share(columns.max(*cards)));
        let width = if has_units(card) { common } else { natural_width(card) };
        // An even width keeps a card's sides on whole pixels.
        Face::new(card, (width / 2.0).ceil() * 2.0)
    };
    panel.cards.iter().zip(abreast).map(face).collect()
}

fn draw_edge(pen: &mut Pen, (source, reader): (&Card, &Card), runs: &[Run]) {
    const HEAD: f64 = 7.0;
    let [first, .., last] = runs else { return };
    let mut path = format!("M{:.0} {}V{}", first.x, first.top, first.bottom);
    for (at, (from, to)) in runs.iter().tuple_windows().enumerate() {
        let short = if at + 2 == runs.len() { HEAD } else { 0.0 };
        let (top, bottom) = (to.top - short, to.bottom - short);
        let middle = (from.bottom + top) / 2.0;
        path += &format!("C{:.0} {middle} {x:.0} {middle} {x:.0} {top}V{bottom}", from.x, x = to.x);
    }
    let lit = if source.is_winning && reader.is_winning { r#" data-lit="""# } else { "" };
    let ends = format!(r#"data-from="{}" data-to="{}""#, source.name, reader.name);
    pen.put(&format!(r#"<g class="edge" {ends}{lit}>"#));
    pen.path(&path, (NOTHING, pen::LINE), r#"data-part="line" stroke-width="1.5""#);
    let head = format!("M{:.0} {}l-4.5 -8h9z", last.x, last.top);
    pen.path(&head, (pen::LINE, NOTHING), r#"data-part="head""#);
    pen.put("</g>");
}
