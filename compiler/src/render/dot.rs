//! The picture in Graphviz's language.

use graphviz_rust::dot_structures::{
    Attribute, Edge, EdgeTy, Graph, GraphAttributes, Id, Node, NodeId, Stmt, Subgraph,
};
use graphviz_rust::printer::PrinterContext;
use itertools::Itertools;

use super::picture::{Card, Mark, Panel, Picture, Sharing};

pub fn print(picture: &Picture) -> String {
    let font = ("fontname", "Helvetica");
    let graph = [("label", &*picture.headline), ("labelloc", "t"), ("bgcolor", "white"), font];
    let node = [("shape", "box"), ("style", "rounded,filled"), ("margin", "0.2,0.08"), font];
    let mut stmts: Vec<Stmt> = vec![
        GraphAttributes::Graph(attributes(&graph)).into(),
        GraphAttributes::Node(attributes(&node)).into(),
        GraphAttributes::Edge(attributes(&[("color", "#66758a")])).into(),
    ];
    for (index, panel) in picture.panels.iter().enumerate() {
        let body = statements(picture, panel);
        match &panel.caption {
            Some(caption) => stmts.push(cluster(&format!("panel_{index}"), caption, body)),
            None => stmts.extend(body),
        }
    }
    let graph = Graph::DiGraph { id: Id::Plain("plan".into()), strict: false, stmts };
    graphviz_rust::print(graph, &mut PrinterContext::default()) + "\n"
}

fn statements(picture: &Picture, panel: &Panel) -> Vec<Stmt> {
    let bands = picture.bands.iter().map(|band| {
        let cards = &panel.cards[band.cards.clone()];
        let title = [&band.name, &band.kind].iter().filter(|part| !part.is_empty()).join(": ");
        cluster(&cards[0].name, &title, cards.iter().map(node).collect())
    });
    let edges = picture.edges.iter().map(|(from, to)| {
        let ty = EdgeTy::Pair(id(&panel.cards[*from]).into(), id(&panel.cards[*to]).into());
        Edge { ty, attributes: Vec::new() }.into()
    });
    bands.chain(edges).collect()
}

fn cluster(name: &str, label: &str, mut stmts: Vec<Stmt>) -> Stmt {
    let looks = [("label", label), ("labeljust", "l"), ("color", "#c9d2de"), ("fontsize", "11")];
    stmts.insert(0, GraphAttributes::Graph(attributes(&looks)).into());
    Subgraph { id: Id::Plain(format!("cluster_{name}")), stmts }.into()
}

fn node(card: &Card) -> Stmt {
    let title = [&card.step, &card.label].iter().filter(|part| !part.is_empty()).join(": ");
    let mark = |mark: &Mark| match mark {
        Mark::Axes(names) => format!("parts by {names}"),
        _ => format!("[{}]", mark.text()),
    };
    let marks = card.marks.iter().map(mark).join(" ");
    let lines = [&card.tag, &title].into_iter().chain(&card.notes).chain([&marks]);
    let label = lines.filter(|line| !line.is_empty()).join("\n");
    let (fill, ink) = card.sharing.unwrap_or(Sharing::None).colours();
    let mut looks = vec![("id", &*card.name), ("label", &label), ("tooltip", &card.tooltip)];
    looks.extend([("fillcolor", fill), ("fontcolor", ink)]);
    looks.extend(card.is_stack.then_some(("peripheries", "2")));
    looks.extend(card.sharing.is_none().then_some(("shape", "note")));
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
