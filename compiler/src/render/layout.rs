//! Where cards and edges go.
//!
//! Jobs follow each other down the page, which fixes every card's row. dugong orders the rows and
//! places them across the page, with a lane for each edge that passes through. An edge bends only
//! between rows, so it never crosses a card.

use std::ops::Range;

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel};
use itertools::{Itertools, chain, izip};

use super::picture::Picture;

const CARD_GAP: f64 = 28.0;
const ROW_GAP: f64 = 24.0;
/// The room above a band's first row, and below its last.
const BAND_PADDING: f64 = 16.0;
/// The least distance between two edges' ends, and between an end and a card's corner.
const PORT_GAP: f64 = 22.0;
/// With more bands than this, a row for each job makes a picture too tall to follow.
const MOST_BANDS: usize = 60;
/// The width that fits a page, and the most cards that are laid out again to come nearer to it.
const PAGE_WIDTH: f64 = 900.0;
const MOST_RETRIED: usize = 200;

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

/// Lays out each panel, given its cards' sizes. A row is level across all panels.
pub fn place(picture: &Picture, panels: &[Vec<Size>]) -> Vec<Layout> {
    let count = picture.bands.last().map_or(0, |band| band.cards.end);
    let has_bands = picture.bands.len() <= MOST_BANDS;
    let groups: Vec<Range<usize>> = match has_bands {
        true => picture.bands.iter().map(|band| band.cards.clone()).collect(),
        false => std::iter::once(0..count).collect(),
    };
    let edges = &picture.edges;
    let (row_of, group_rows) = rows(&groups, edges, count);
    let columns: Vec<Columns> = panels.iter().map(|sizes| columns(&row_of, edges, sizes)).collect();

    let row_count = group_rows.last().map_or(0, |rows| rows.end);
    let (mut heights, mut gaps) = (vec![0.0_f64; row_count], vec![0.0_f64; row_count]);
    for (sizes, columns) in panels.iter().zip(&columns) {
        row_of.iter().zip(sizes).for_each(|(row, size)| heights[*row] = heights[*row].max(size.1));
        // An edge that goes far sideways needs a taller gap to stay clear of its neighbours.
        for (&(from, to), lane) in edges.iter().zip(&columns.lanes) {
            let card = |at: usize| (columns.centres[at], sizes[at].0 / 2.0 - PORT_GAP);
            let stops = chain!([card(from)], lane.iter().map(|x| (*x, 0.0)), [card(to)]);
            for (row, (a, b)) in (row_of[from] + 1..).zip(stops.tuple_windows()) {
                let sideways = (a.0 - b.0).abs() - a.1 - b.1;
                gaps[row] = gaps[row].max((sideways / 8.0).min(40.0).round());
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
    panels.iter().zip(columns).map(lay_out).collect()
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

/// Each card's row, and each group's rows. Edges are in order of their sources.
fn rows(
    groups: &[Range<usize>],
    edges: &[(usize, usize)],
    cards: usize,
) -> (Vec<usize>, Vec<Range<usize>>) {
    let (mut row_of, mut group_rows) = (vec![0; cards], Vec::<Range<usize>>::new());
    let mut edges = edges.iter().peekable();
    for group in groups {
        let start = group_rows.last().map_or(0, |rows| rows.end);
        let mut end = start;
        for card in group.clone() {
            row_of[card] = row_of[card].max(start);
            end = end.max(row_of[card] + 1);
            for (_, reader) in edges.peeking_take_while(|(from, _)| *from == card) {
                row_of[*reader] = row_of[*reader].max(row_of[card] + 1);
            }
        }
        group_rows.push(start..end);
    }
    (row_of, group_rows)
}

/// Places across the page, from 0 to `width`.
struct Columns {
    centres: Vec<f64>,
    /// For each edge, where it is in each row that it passes through.
    lanes: Vec<Vec<f64>>,
    width: f64,
}

/// The balanced placement looks best, but one that leans to a side is often far narrower.
fn columns(row_of: &[usize], edges: &[(usize, usize)], sizes: &[Size]) -> Columns {
    let balanced = aligned(row_of, edges, sizes, None);
    if balanced.width <= PAGE_WIDTH || sizes.len() > MOST_RETRIED {
        return balanced;
    }
    let leaning = ["UL", "UR", "DL", "DR"].map(|side| aligned(row_of, edges, sizes, Some(side)));
    leaning.into_iter().fold(balanced, |a, b| if b.width < a.width { b } else { a })
}

fn aligned(
    row_of: &[usize],
    edges: &[(usize, usize)],
    sizes: &[Size],
    side: Option<&str>,
) -> Columns {
    let mut graph: Graph<NodeLabel, EdgeLabel, GraphLabel> =
        Graph::new(GraphOptions { multigraph: true, compound: true, ..Default::default() });
    let align = side.map(String::from);
    graph.set_graph(GraphLabel { nodesep: CARD_GAP, edgesep: 14.0, align, ..Default::default() });
    let names: Vec<String> = (0..sizes.len()).map(|card| card.to_string()).collect();
    for (name, &(width, height)) in names.iter().zip(sizes) {
        graph.set_node(name, NodeLabel { width, height, ..Default::default() });
    }
    // Every edge is exactly as long as its rows are apart, so dugong's ranks are these rows.
    let spanning = |minlen| EdgeLabel { minlen, weight: 1.0, ..Default::default() };
    let mut is_source = vec![true; sizes.len()];
    for &(from, to) in edges {
        graph.set_edge_with_label(&names[from], &names[to], spanning(row_of[to] - row_of[from]));
        is_source[to] = false;
    }
    // Parts that no edge joins would each start at the top, unless they hang from one root.
    graph.set_node("root", NodeLabel { width: 1.0, height: 1.0, ..Default::default() });
    for card in is_source.iter().positions(|is_source| *is_source) {
        graph.set_edge_with_label("root", &names[card], spanning(row_of[card] + 1));
    }
    dugong::layout(&mut graph).expect("the cards have sizes, and every edge leads down");

    let centre = |name: &String| graph.node(name).and_then(|node| node.x).unwrap_or(0.0).round();
    // An edge has a point at each end, in each gap, and in each row between.
    let lane = |&(from, to): &(usize, usize)| {
        let edge = graph.edge(&names[from], &names[to], None);
        let points = edge.into_iter().flat_map(|edge| &edge.points).skip(2).step_by(2);
        points.take(row_of[to] - row_of[from] - 1).map(|point| point.x.round()).collect()
    };
    let mut centres: Vec<f64> = names.iter().map(centre).collect();
    let mut lanes: Vec<Vec<f64>> = edges.iter().map(lane).collect();
    let sides =
        centres.iter().zip(sizes).flat_map(|(x, size)| [x - size.0 / 2.0, x + size.0 / 2.0]);
    let extent = sides.chain(lanes.iter().flatten().copied()).minmax();
    let (left, right) = extent.into_option().unwrap_or_default();
    centres.iter_mut().chain(lanes.iter_mut().flatten()).for_each(|x| *x -= left);
    Columns { centres, lanes, width: right - left }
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
