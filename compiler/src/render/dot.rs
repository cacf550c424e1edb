//! The picture in Graphviz's language.

use graphviz_rust::dot_structures::{
    Attribute, Edge, EdgeTy, Graph, GraphAttributes, Id, Node, NodeId, Stmt, Subgraph,
};
use graphviz_rust::printer::PrinterContext;
use itertools::Itertools;

use super::card::{Card, Mark, Shape};
use super::pen::{self, fill_and_ink};
use super::picture::{Panel, Part, Picture};
use super::words::titled;

const WINNING: [(&str, &str); 2] = [("color", pen::WINNER.light), ("penwidth", "3")];

pub fn print(picture: &Picture) -> String {
    let font = ("fontname", "Helvetica");
    let graph = [("label", &*picture.headline), ("labelloc", "t"), ("bgcolor", "white"), font];
    let node = [("shape", "box"), ("style", "rounded,filled"), ("margin", "0.2,0.08"), font];
    let mut stmts: Vec<Stmt> = vec![
        GraphAttributes::Graph(attributes(&graph)).into(),
        GraphAttributes::Node(attributes(&node)).into(),
        GraphAttributes::Edge(attributes(&[("color", "#66758a")])).into(),
    ];
    for (at, part) in picture.parts.iter().enumerate() {
        let panels = part.panels.iter().enumerate().flat_map(|(index, panel)| {
            within(&format!("panel_{at}_{index}"), panel.caption.clone(), statements(part, panel))
        });
        let heading = part.heading.as_ref().map(|(name, why)| titled(name, why));
        stmts.extend(within(&format!("part_{at}"), heading, panels.collect()));
    }
    let graph = Graph::DiGraph { id: Id::Plain("plan".into()), strict: false, stmts };
    graphviz_rust::print(graph, &mut PrinterContext::default()) + "\n"
}

fn within(name: &str, caption: Option<String>, stmts: Vec<Stmt>) -> Vec<Stmt> {
    match caption {
        Some(caption) => vec![cluster(name, &caption, stmts)],
        None => stmts,
    }
}

fn statements(part: &Part, panel: &Panel) -> Vec<Stmt> {
    let bands = part.bands.iter().map(|band| {
        let cards = &panel.cards[band.cards.clone()];
        cluster(&cards[0].name, &titled(&band.name, &band.kind), cards.iter().map(node).collect())
    });
    let edges = part.edges.iter().map(|(from, to)| {
        let (from, to) = (&panel.cards[*from], &panel.cards[*to]);
        let looks = if from.is_winning && to.is_winning { &WINNING[..] } else { &[] };
        Edge { ty: EdgeTy::Pair(id(from).into(), id(to).into()), attributes: attributes(looks) }
            .into()
    });
    bands.chain(edges).collect()
}

fn cluster(name: &str, label: &str, mut stmts: Vec<Stmt>) -> Stmt {
    let looks = [("label", label), ("labeljust", "l"), ("color", "#c9d2de"), ("fontsize", "11")];
    stmts.insert(0, GraphAttributes::Graph(attributes(&looks)).into());
    Subgraph { id: Id::Plain(format!("cluster_{name}")), stmts }.into()
}

fn node(card: &Card) -> Stmt {
    let mark = |mark: &Mark| match mark {
        Mark::Axis(name) => format!("parts by {name}"),
        _ => format!("[{}]", mark.text()),
    };
    let (title, marks) = (titled(&card.step, &card.label), card.marks.iter().map(mark).join(" "));
    let values = card.values.iter().map(|value| match &value.won {
        Some(won) => format!("parts by {}: {won} won", value.axis),
        None => format!("parts by {}", value.axis),
    });
    let lines = [&card.tag, &title]
        .into_iter()
        .chain(&card.notes)
        .chain(&card.choice)
        .chain([&marks])
        .cloned();
    let label =
        lines.chain(values).chain(card.failure.clone()).filter(|l| !l.is_empty()).join("\n");
    let (fill, ink) = fill_and_ink(card.shape);
    let mut looks = vec![("id", &*card.name), ("label", &label), ("tooltip", &card.tooltip)];
    looks.extend([("fillcolor", fill.light), ("fontcolor", ink.light)]);
    looks.extend(card.is_stack.then_some(("peripheries", "2")));
    looks.extend(WINNING.into_iter().filter(|_| card.is_winning));
    looks.extend(match card.shape {
        Shape::Units(_) => None,
        Shape::Output => Some(("shape", "note")),
        Shape::Decision => Some(("shape", "hexagon")),
    });
    Node::new(id(card), attributes(&looks)).into()
}

fn id(card: &Card) -> NodeId {
    NodeId(Id::Plain(card.name.clone()), None)
}

/// graphviz-rust prints a value as it is given, and Graphviz reads both escapes and entities in it.
fn attributes(pairs: &[(&str, &str)]) -> Vec<Attribute> {
    let quoted = |value: &str| {
        let value = value.replace('&', "&amp;").replace('<', "&lt;").replace('\\', r"\\");
        format!("\"{}\"", value.replace('"', "\\\"").replace('\n', r"\n"))
    };
    let attribute = |(name, value): &(&str, &str)| {
        Attribute(Id::Plain(name.to_string()), Id::Escaped(quoted(value)))
    };
    pairs.iter().map(attribute).collect()
}
