//! Places across the page. dugong orders each row and lines the cards up; where that comes out
//! wider than a page, the rows are pressed together in the same order.

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel};
use itertools::Itertools;

use super::layout::Size;

pub const CARD_GAP: f64 = 22.0;
/// The room that an edge takes in a row that it passes through.
const LANE: f64 = 12.0;

/// From 0 to `width`.
pub struct Columns {
    pub centres: Vec<f64>,
    /// For each edge, where it is in each row that it passes through.
    pub lanes: Vec<Vec<f64>>,
    pub width: f64,
}

pub fn columns(row_of: &[usize], edges: &[(usize, usize)], sizes: &[Size], room: f64) -> Columns {
    let (centres, lanes) = aligned(row_of, edges, sizes);
    let card = |(at, x): (usize, f64)| Spot { x, row: row_of[at], width: sizes[at].0 + CARD_GAP };
    let mut spots = centres.into_iter().enumerate().map(card).collect_vec();
    let mut routes = Vec::new();
    for (&(from, to), lane) in edges.iter().zip(lanes) {
        routes
            .push([from].into_iter().chain((spots.len()..).take(lane.len())).chain([to]).collect());
        spots.extend(lane.into_iter().zip(row_of[from] + 1..).map(|(x, row)| Spot {
            x,
            row,
            width: LANE,
        }));
    }
    let mut grid = Grid::new(spots, routes);
    if grid.extent().1 - grid.extent().0 > room + CARD_GAP {
        grid.press(room + CARD_GAP, sizes.len());
    }
    let (left, right) = grid.extent();
    let x = |spot: &usize| (grid.spots[*spot].x - left - CARD_GAP / 2.0).round();
    Columns {
        centres: (0..sizes.len()).map(|card| x(&card)).collect(),
        lanes: grid
            .routes
            .iter()
            .map(|route| route[1..route.len() - 1].iter().map(x).collect())
            .collect(),
        width: (right - left - CARD_GAP).max(0.0),
    }
}

/// Each card's centre, and each edge's lanes.
fn aligned(
    row_of: &[usize],
    edges: &[(usize, usize)],
    sizes: &[Size],
) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut graph: Graph<NodeLabel, EdgeLabel, GraphLabel> =
        Graph::new(GraphOptions { multigraph: true, compound: true, ..Default::default() });
    graph.set_graph(GraphLabel { nodesep: CARD_GAP, edgesep: LANE, ..Default::default() });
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
    (names.iter().map(centre).collect(), edges.iter().map(lane).collect())
}

/// A card, or an edge's way through one row. Its width includes its share of the gaps.
struct Spot {
    x: f64,
    row: usize,
    width: f64,
}

struct Grid {
    /// The cards come first.
    spots: Vec<Spot>,
    /// Each row's spots, from left to right.
    rows: Vec<Vec<usize>>,
    /// Each edge's spots, from its source to its reader.
    routes: Vec<Vec<usize>>,
}

impl Grid {
    fn new(spots: Vec<Spot>, routes: Vec<Vec<usize>>) -> Self {
        let mut rows = vec![Vec::new(); spots.iter().map(|spot| spot.row + 1).max().unwrap_or(0)];
        for at in (0..spots.len()).sorted_by(|a, b| spots[*a].x.total_cmp(&spots[*b].x)) {
            rows[spots[at].row].push(at);
        }
        Self { spots, rows, routes }
    }

    fn extent(&self) -> (f64, f64) {
        let sides = self.spots.iter().flat_map(|s| [s.x - s.width / 2.0, s.x + s.width / 2.0]);
        sides.minmax().into_option().unwrap_or_default()
    }

    /// Moves everything into `0..room`, or into the fullest row's width if that is more.
    fn press(&mut self, room: f64, cards: usize) {
        const SWEEPS: usize = 6;
        let full = |row: &Vec<usize>| row.iter().map(|at| self.spots[*at].width).sum();
        let room = self.rows.iter().map(full).fold(room, f64::max);
        let (left, right) = self.extent();
        self.spots.iter_mut().for_each(|spot| spot.x = (spot.x - left) / (right - left) * room);
        (0..self.rows.len()).for_each(|row| self.settle(row, room));

        // What belongs in one line: an edge's lanes, and cards that only lead to each other.
        let lanes = self.routes.iter().map(|route| route[1..route.len() - 1].to_vec());
        let mut lines = lanes.filter(|lanes| !lanes.is_empty()).collect_vec();
        lines.extend(self.chains(cards));
        let mut neighbours = vec![Vec::new(); self.spots.len()];
        for (a, b) in self.routes.iter().flat_map(|route| route.iter().copied().tuple_windows()) {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        for line in lines.iter().cycle().take(SWEEPS * lines.len()) {
            self.straighten(line, &neighbours, room);
        }
    }

    /// Moves a row's spots as little as it takes to keep them apart and on the page: neighbours
    /// that overlap are pooled, and a pool stands at its members' mean.
    fn settle(&mut self, row: usize, room: f64) {
        // Less the widths to its left, each spot's place may only rise along the row.
        let (mut pools, mut taken) = (Vec::<(f64, usize)>::new(), 0.0);
        for spot in self.rows[row].iter().map(|at| &self.spots[*at]) {
            let mut pool = (spot.x - spot.width / 2.0 - taken, 1);
            while let Some((mean, count)) = pools.pop_if(|before| before.0 > pool.0) {
                let all = count + pool.1;
                pool = ((mean * count as f64 + pool.0 * pool.1 as f64) / all as f64, all);
            }
            pools.push(pool);
            taken += spot.width;
        }
        let slacks = pools.into_iter().flat_map(|(mean, count)| std::iter::repeat_n(mean, count));
        let mut before = 0.0;
        for (&at, slack) in self.rows[row].iter().zip(slacks) {
            let spot = &mut self.spots[at];
            spot.x = slack.min(room - taken).max(0.0) + before + spot.width / 2.0;
            before += spot.width;
        }
    }

    /// Every card is in one chain, though it may be alone there.
    fn chains(&self, cards: usize) -> Vec<Vec<usize>> {
        let ends = self.routes.iter().map(|route| (route[0], route[route.len() - 1])).collect_vec();
        let (out, into) = (ends.iter().counts_by(|end| end.0), ends.iter().counts_by(|end| end.1));
        let mut chains = (0..cards).map(|card| vec![card]).collect_vec();
        for (from, to) in ends.iter().rev().filter(|(from, to)| out[from] == 1 && into[to] == 1) {
            let rest = std::mem::take(&mut chains[*to]);
            chains[*from].extend(rest);
        }
        chains.retain(|chain| !chain.is_empty());
        chains
    }

    /// Moves spots into as few straight lines as their rows allow, near to what they are joined to.
    fn straighten(&mut self, mut line: &[usize], neighbours: &[Vec<usize>], room: f64) {
        while !line.is_empty() {
            let (mut least, mut most, mut length) = (f64::MIN, f64::MAX, 0);
            for (from, to) in line.iter().map(|spot| self.leeway(*spot, room)) {
                if length > 0 && least.max(from) > most.min(to) + 0.5 {
                    break;
                }
                (least, most, length) = (least.max(from), most.min(to), length + 1);
            }
            let (straight, rest) = line.split_at(length);
            let joined = straight.iter().flat_map(|spot| &neighbours[*spot]);
            let others = joined.filter(|other| !straight.contains(other));
            let pulls =
                others.map(|other| self.spots[*other].x).sorted_by(f64::total_cmp).collect_vec();
            // The median, or the nearest place to its own between the two middle ones.
            let mut x = self.spots[straight[0]].x;
            if let Some(last) = pulls.len().checked_sub(1) {
                x = x.clamp(pulls[last / 2], pulls[last.div_ceil(2)]);
                if pulls.len() == 2 {
                    x = if x - pulls[0] <= pulls[1] - x { pulls[0] } else { pulls[1] };
                }
            }
            straight.iter().for_each(|spot| self.spots[*spot].x = x.min(most).max(least));
            line = rest;
        }
    }

    /// How far a spot's centre can go to the left and to the right.
    fn leeway(&self, at: usize, room: f64) -> (f64, f64) {
        let (spot, row) = (&self.spots[at], &self.rows[self.spots[at].row]);
        let place = row.iter().position(|other| *other == at).unwrap_or(0);
        let beside = |place: Option<usize>| Some(&self.spots[*row.get(place?)?]);
        let left = beside(place.checked_sub(1)).map_or(0.0, |other| other.x + other.width / 2.0);
        let right = beside(Some(place + 1)).map_or(room, |other| other.x - other.width / 2.0);
        (left + spot.width / 2.0, right - spot.width / 2.0)
    }
}
