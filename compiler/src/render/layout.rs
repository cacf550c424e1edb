//! Where cards and edges go.
//!
//! Jobs follow each other down the page, which fixes every card's row. Each row has a lane for each
//! edge that passes through it. An edge bends only between rows, so it never crosses a card.

use std::ops::Range;

use itertools::{Itertools, chain, izip};

use super::columns::{Columns, columns};
use super::picture::Part;

const ROW_GAP: f64 = 20.0;
/// The room above a band's first row, and below its last.
const BAND_PADDING: f64 = 12.0;
/// The least distance between two edges' ends, and between an end and a card's corner.
const PORT_GAP: f64 = 22.0;
/// With more bands than this, a row for each job makes a picture too tall to follow.
const MOST_BANDS: usize = 60;

#[derive(Clone, Copy, Default)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn right(self) -> f64 {
        self.x + self.width
    }
}

/// A stretch of an edge that runs straight down.
#[derive(Clone, Copy)]
pub struct Run {
    pub x: f64,
    pub top: f64,
    pub bottom: f64,
}

pub struct Layout {
    pub cards: Vec<Rect>,
    /// For each edge, its runs: out of its source, through each row between, and into its reader.
    pub edges: Vec<Vec<Run>>,
    /// From the top to the bottom of each band. Empty if there are too many.
    pub bands: Vec<Range<f64>>,
    pub width: f64,
    pub height: f64,
}

/// A card's width and height.
pub type Size = (f64, f64);

/// Which row each card is in.
pub struct Rows {
    row_of: Vec<usize>,
    /// The rows of each band, or all rows as one group if the bands are too many.
    groups: Vec<Range<usize>>,
    has_bands: bool,
}

impl Rows {
    /// A card that would be one too many in its row goes on to the next.
    pub fn new(part: &Part, most_abreast: usize) -> Self {
        let count = part.bands.last().map_or(0, |band| band.cards.end);
        let has_bands = part.bands.len() <= MOST_BANDS;
        let bands: Vec<Range<usize>> = match has_bands {
            true => part.bands.iter().map(|band| band.cards.clone()).collect(),
            false => std::iter::once(0..count).collect(),
        };
        let (mut row_of, mut groups, mut taken) = (vec![0; count], Vec::new(), Vec::new());
        let mut edges = part.edges.iter().peekable();
        for cards in bands {
            let start = taken.len();
            for card in cards {
                let mut row = row_of[card].max(start);
                while taken.get(row).is_some_and(|cards| *cards >= most_abreast) {
                    row += 1;
                }
                taken.resize(taken.len().max(row + 1), 0);
                taken[row] += 1;
                row_of[card] = row;
                for (_, reader) in edges.peeking_take_while(|(from, _)| *from == card) {
                    row_of[*reader] = row_of[*reader].max(row + 1);
                }
            }
            groups.push(start..taken.len());
        }
        Self { row_of, groups, has_bands }
    }

    /// For each card, how many there are in its row.
    pub fn abreast(&self) -> Vec<usize> {
        let counts = self.row_of.iter().counts();
        self.row_of.iter().map(|row| counts[row]).collect()
    }
}

/// Lays out each panel, given its cards' sizes and the width that it should keep to. A row is level
/// across all panels.
pub fn place(edges: &[(usize, usize)], rows: Rows, panels: &[(Vec<Size>, f64)]) -> Vec<Layout> {
    let Rows { row_of, groups: group_rows, has_bands } = rows;
    let columns = panels.iter().map(|(sizes, room)| columns(&row_of, edges, sizes, *room));
    let columns: Vec<Columns> = columns.collect();
    let panels = panels.iter().map(|(sizes, _)| sizes);

    let row_count = group_rows.last().map_or(0, |rows| rows.end);
    let (mut heights, mut gaps) = (vec![0.0_f64; row_count], vec![0.0_f64; row_count]);
    for (sizes, columns) in panels.clone().zip(&columns) {
        row_of.iter().zip(sizes).for_each(|(row, size)| heights[*row] = heights[*row].max(size.1));
        // An edge that goes far sideways needs a taller gap to stay clear of its neighbours.
        for (&(from, to), lane) in edges.iter().zip(&columns.lanes) {
            let card = |at: usize| (columns.centres[at], sizes[at].0 / 2.0 - PORT_GAP);
            let stops = chain!([card(from)], lane.iter().map(|x| (*x, 0.0)), [card(to)]);
            for (row, (a, b)) in (row_of[from] + 1..).zip(stops.tuple_windows()) {
                let sideways = (a.0 - b.0).abs() - a.1 - b.1;
                gaps[row] = gaps[row].max((sideways / 12.0).min(24.0).round());
            }
        }
    }
    let (mut spans, mut bands, mut y) = (Vec::new(), Vec::new(), 0.0);
    for rows in group_rows {
        let top = y;
        for row in rows.clone() {
            y += gaps[row] + if row == rows.start { BAND_PADDING } else { ROW_GAP };
            spans.push((y, y + heights[row]));
            y += heights[row];
        }
        y += BAND_PADDING;
        bands.extend(has_bands.then_some(top..y));
    }

    let lay_out = |(sizes, columns): (&Vec<Size>, Columns)| {
        let cards: Vec<Rect> = izip!(&columns.centres, &row_of, sizes)
            .map(|(x, row, &(width, height))| Rect {
                x: x - width / 2.0,
                y: spans[*row].0,
                width,
                height,
            })
            .collect();
        let route = |(&(from, to), lane): (&(usize, usize), &Vec<f64>)| {
            route(cards[from], cards[to], lane, &spans[row_of[from]..])
        };
        let mut routes: Vec<Vec<Run>> = edges.iter().zip(&columns.lanes).map(route).collect();
        spread_ends(edges, &cards, &mut routes);
        Layout { cards, edges: routes, bands: bands.clone(), width: columns.width, height: y }
    };
    panels.zip(columns).map(lay_out).collect()
}

/// `rows` holds the top and bottom of each row, from the source's on.
fn route(source: Rect, reader: Rect, lane: &[f64], rows: &[(f64, f64)]) -> Vec<Run> {
    let middle = (source.x.max(reader.x) + source.right().min(reader.right())) / 2.0;
    let aim = |x: Option<&f64>| x.copied().unwrap_or(middle);
    let out = Run { x: aim(lane.first()), top: source.y + source.height, bottom: rows[0].1 };
    let between = lane.iter().zip(&rows[1..]).map(|(&x, &(top, bottom))| Run { x, top, bottom });
    let into = Run { x: aim(lane.last()), top: reader.y, bottom: reader.y };
    chain!([out], between, [into]).collect()
}

/// Moves each edge's ends onto its cards, as near as can be to where they aim but apart.
fn spread_ends(edges: &[(usize, usize)], cards: &[Rect], routes: &mut [Vec<Run>]) {
    let ends = edges.iter().zip(&*routes).enumerate().flat_map(|(edge, ((from, to), route))| {
        [((*from, true), (edge, 0)), ((*to, false), (edge, route.len() - 1))]
    });
    for ((card, _), mut ends) in ends.into_group_map() {
        ends.sort_by(|a, b| routes[a.0][a.1].x.total_cmp(&routes[b.0][b.1].x));
        let card = cards[card];
        let gap = PORT_GAP.min(card.width / (ends.len() + 1) as f64);
        let mut previous = card.x;
        for (at, &(edge, run)) in ends.iter().enumerate() {
            let last = card.right() - gap * (ends.len() - at) as f64;
            previous = routes[edge][run].x.max(previous + gap).min(last);
            routes[edge][run].x = previous;
        }
    }
}
