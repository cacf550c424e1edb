//! SVG's elements, and the colours that they are drawn in.
//!
//! An element carries its light colours as attributes, which every viewer reads. A browser also
//! reads the style sheet, and so follows a dark page.

use std::fmt::Write;

use super::card::{Shape, Sharing};
use super::layout::Rect;

#[derive(Clone, Copy)]
pub struct Paint {
    name: &'static str,
    pub light: &'static str,
    dark: &'static str,
}

macro_rules! paints {
    ($($constant:ident $name:literal $light:literal $dark:literal)*) => {
        $(pub const $constant: Paint = Paint { name: $name, light: $light, dark: $dark };)*
        const PAINTS: &[Paint] = &[$($constant),*];
    };
}

// The fills for sharing are one hue and differ in lightness, so they read in grey.
paints! {
    NOTHING "nothing" "none" "none"
    PAGE "page" "#ffffff" "#151b24"
    BAND "band" "#f3f5f9" "#1c2430"
    INK "ink" "#0f1f35" "#e9eef6"
    GREY "grey" "#5a6779" "#9aa8bb"
    LINE "line" "#7f8ea3" "#71819a"
    BORDER "border" "#6d8fbb" "#52739f"
    ALL "all" "#1f4e8c" "#9cc4f5"
    SOME "some" "#93bdea" "#35639c"
    FUSED "fused" "#d9e8f9" "#22395a"
    WINNER "winner" "#e08a00" "#ffb638"
    GOLD "gold" "#ffd980" "#ffd980"
    ON_GOLD "on-gold" "#3d2600" "#3d2600"
    FAILED "failed" "#b3261e" "#ff9a90"
}

pub fn fill_and_ink(shape: Shape) -> (Paint, Paint) {
    match shape {
        Shape::Units(Sharing::All) => (ALL, PAGE),
        Shape::Units(Sharing::Some) => (SOME, INK),
        Shape::Units(Sharing::Fused) => (FUSED, INK),
        Shape::Units(Sharing::None) | Shape::Output | Shape::Decision => (PAGE, INK),
    }
}

/// `data-lit` marks a path through the plan. The report moves it from variant to variant.
pub fn style_sheet() -> String {
    let mut sheet = String::from(".plan{color-scheme:light dark}\n");
    for Paint { name, light, dark } in &PAINTS[1..] {
        let colour = format!("light-dark({light},{dark})");
        writeln!(sheet, ".fill-{name}{{fill:{colour}}}.stroke-{name}{{stroke:{colour}}}").ok();
    }
    let lit = |property: &str| {
        let Paint { light, dark, .. } = WINNER;
        format!("{property}:{light};{property}:light-dark({light},{dark})")
    };
    let (stroke, fill) = (lit("stroke"), lit("fill"));
    sheet
        + &format!(
            "[data-lit]>[data-part=ring],[data-lit]>[data-part=line]{{{stroke};stroke-width:2.5}}\n\
             [data-lit]>[data-part=head]{{{fill}}}\n"
        )
}

pub const BOLD: &str = r#"font-weight="bold""#;
pub const CENTRED: &str = r#"text-anchor="middle""#;

#[derive(Default)]
pub struct Pen(pub String);

impl Pen {
    pub fn put(&mut self, line: &str) {
        self.0.extend([line, "\n"]);
    }

    /// `style` is further attributes, here and below.
    pub fn rect(&mut self, area: Rect, radius: f64, paints: (Paint, Paint), style: &str) {
        let Rect { x, y, width, height } = area;
        let place = format!(r#"x="{x:.0}" y="{y}" width="{width:.0}" height="{height}""#);
        self.put(&format!(r#"<rect {place} rx="{radius}" {} {style}/>"#, painted(paints)));
    }

    pub fn path(&mut self, path: &str, paints: (Paint, Paint), style: &str) {
        self.put(&format!(r#"<path d="{path}" {} {style}/>"#, painted(paints)));
    }

    pub fn text(&mut self, (x, y): (f64, f64), size: f64, ink: Paint, style: &str, words: &str) {
        self.markup((x, y), size, ink, style, &escaped(words));
    }

    /// A bold name, and plain words after it.
    pub fn title(&mut self, at: (f64, f64), size: f64, ink: Paint, name: &str, words: &str) {
        let (name, words) = (escaped(name), escaped(words));
        let spans = format!(r#"<tspan {BOLD}>{name}</tspan> <tspan dx="3">{words}</tspan>"#);
        self.markup(at, size, ink, "", &spans);
    }

    fn markup(&mut self, (x, y): (f64, f64), size: f64, ink: Paint, style: &str, markup: &str) {
        let paint = format!(r#"class="fill-{}" fill="{}""#, ink.name, ink.light);
        let place = format!(r#"x="{x:.0}" y="{y}" font-size="{size}""#);
        self.put(&format!("<text {place} {paint} {style}>{markup}</text>"));
    }
}

fn painted((fill, stroke): (Paint, Paint)) -> String {
    let class = format!("fill-{} stroke-{}", fill.name, stroke.name);
    format!(r#"class="{class}" fill="{}" stroke="{}""#, fill.light, stroke.light)
}

/// For an element's text or an attribute. Printable text leaves two characters that XML cannot hold.
pub fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
