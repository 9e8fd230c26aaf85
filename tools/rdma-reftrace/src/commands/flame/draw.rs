// SPDX-License-Identifier: GPL-2.0

//! Lays out a flame graph as SVG. `interact.js` makes it zoom and search in a browser.
//!
//! The script is the same in every image. Names go only into text nodes, which are escaped, so an
//! image is safe to open whatever the names are.
//!
//! The inferno crate would do this, but its licence, the CDDL, does not go with the GPL.

use std::cmp::Reverse;

use svg::node::element::{Description, Group, Rectangle, Text, Title};
use svg::node::Blob;
use svg::{Document, Node as _};
use unicode_width::UnicodeWidthChar;

use super::{Label, Layer, Node};
use crate::format::text::printable;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const GRAPH_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const ROW: f64 = 20.0;
const HEADER: f64 = 70.0;
const FOOTER: f64 = 30.0;
const FONT_SIZE: f64 = 12.0;
/// That of a monospaced font of this size.
const CHARACTER_WIDTH: f64 = 7.3;
/// A narrower box is hidden until a zoom widens it.
const MIN_WIDTH: f64 = 0.3;
/// A browser is slow with more. The lightest are left out, and still count in the box below them.
const MAX_BOXES: usize = 20_000;

const SCRIPT: &str = include_str!("interact.js");
const STYLE: &str = "
.hidden, .control { display: none }
.scripted .control { display: inline }
.scripted #graph { cursor: pointer }
#graph rect { stroke: white; stroke-width: 0.5 }
.own text { font-weight: bold }
.below { opacity: 0.5 }
.match rect { fill: #e879f9 }
input { box-sizing: border-box; width: 100%; height: 100% }
";

const LEGEND: [(Layer, &str); 5] = [
    (Layer::Owner, "owner"),
    (Layer::Own, "the owner's own code"),
    (Layer::Library, "system library"),
    (Layer::Kernel, "rest of the kernel"),
    (Layer::Category, "kind of object"),
];

/// XML cannot hold control characters or these two, not even escaped.
fn xml_text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "?")
}

/// As much of `text` as fits into a box. After a zoom, the script does the same.
fn fitted(text: &str, width: f64) -> String {
    let room = ((width - 6.0) / CHARACTER_WIDTH) as usize;
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used <= room
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    if kept.len() < text.len() {
        kept.pop();
        kept.extend((!kept.is_empty()).then_some('…'));
    }
    kept
}

fn text_at(text: &str, x: f64, y: f64) -> Text {
    Text::new(xml_text(text)).set("x", x).set("y", y)
}

fn colour(layer: Layer) -> &'static str {
    match layer {
        Layer::Owner => "#c4c9d1",
        Layer::Own => "#f9a857",
        Layer::Library => "#ece6d4",
        Layer::Kernel => "#bcd7f2",
        Layer::Category => "#b5dfa8",
    }
}

struct Painter<'a> {
    graph: Group,
    total: f64,
    /// A box of this weight or less is left out.
    too_light: u64,
    quantity: &'a dyn Fn(u64) -> String,
}

impl Painter<'_> {
    /// `start` is the share of the whole graph that lies to the left of the box.
    fn draw_box(&mut self, label: &Label, node: &Node, start: f64, y: f64) {
        let (size, quantity) = (
            node.weight as f64 / self.total,
            (self.quantity)(node.weight),
        );
        let tooltip = format!("{} ({quantity}, {:.1}%)", label.long, 100.0 * size);
        let text = match label.layer {
            Layer::Owner | Layer::Category => format!("{}: {quantity}", label.short),
            Layer::Own | Layer::Library | Layer::Kernel => label.short.clone(),
        };
        let (x, width) = (MARGIN + start * GRAPH_WIDTH, size * GRAPH_WIDTH);
        let area = Rectangle::new()
            .set("x", format!("{x:.2}"))
            .set("y", y)
            .set("width", format!("{width:.2}"))
            .set("height", ROW)
            .set("fill", colour(label.layer));
        let text = xml_text(&text);
        let visible = text_at(&fitted(&text, width), x.round() + 3.0, y + ROW - 6.0);
        let classes = [
            (label.layer == Layer::Own).then_some("own"),
            (width < MIN_WIDTH).then_some("hidden"),
        ];
        let group = Group::new()
            .set("class", Vec::from_iter(classes.into_iter().flatten()))
            .set("data-start", start)
            .set("data-size", size)
            .add(Title::new(xml_text(&tooltip)));
        let whole = Description::new().add(svg::node::Text::new(text));
        self.graph.append(group.add(whole).add(area).add(visible));
    }

    /// Draws what is above `node`, widest first.
    fn draw_above(&mut self, node: &Node, mut start: f64, y: f64) {
        let mut above = Vec::from_iter(&node.above);
        above.retain(|(_, node)| node.weight > self.too_light);
        above.sort_by_key(|(_, node)| Reverse(node.weight));
        for (label, node) in above {
            self.draw_box(label, node, start, y - ROW);
            self.draw_above(node, start, y - ROW);
            start += node.weight as f64 / self.total;
        }
    }
}

fn add_weights_above(node: &Node, weights: &mut Vec<u64>) {
    for node in node.above.values() {
        weights.push(node.weight);
        add_weights_above(node, weights);
    }
}

/// The weight of the heaviest box for which there is no room, or zero.
fn too_light(root: &Node) -> u64 {
    let mut weights = Vec::new();
    add_weights_above(root, &mut weights);
    weights.sort_unstable_by_key(|weight| Reverse(*weight));
    weights.get(MAX_BOXES).copied().unwrap_or(0)
}

fn legend(y: f64) -> Group {
    let (mut legend, mut x) = (Group::new(), MARGIN);
    for (layer, name) in LEGEND {
        let swatch = Rectangle::new().set("width", 12).set("height", 12);
        legend.append(
            swatch
                .set("x", x)
                .set("y", y - 10.0)
                .set("fill", colour(layer)),
        );
        legend.append(text_at(name, x + 16.0, y));
        x += (name.len() as f64 * CHARACTER_WIDTH).round() + 32.0;
    }
    legend
}

/// These show only where the script runs, and so not in an image viewer or a web page's `<img>`.
fn controls(height: f64) -> Group {
    let right = |text, y| text_at(text, WIDTH - MARGIN, y).set("text-anchor", "end");
    let field = Blob::new(format!(
        r#"<foreignObject x="{}" y="8" width="200" height="24"><input xmlns="http://www.w3.org/1999/xhtml" id="search" placeholder="Search" aria-label="Search"/></foreignObject>"#,
        WIDTH - MARGIN - 200.0
    ));
    Group::new()
        .set("class", "control")
        .add(field)
        .add(right("", 24.0).set("dx", -210).set("id", "matched"))
        .add(right("Click a box to zoom, and Esc to go back", 52.0))
        .add(text_at("", MARGIN, height - MARGIN).set("id", "pointed"))
}

pub fn image(root: &Node, title: &str, quantity: &dyn Fn(u64) -> String) -> Document {
    let height = HEADER + ROW * (root.depth() + 1) as f64 + FOOTER;
    let graph = Group::new()
        .set("id", "graph")
        .set("data-character", CHARACTER_WIDTH)
        .set("data-left", MARGIN)
        .set("data-width", GRAPH_WIDTH)
        .set("data-least", MIN_WIDTH);
    let mut painter = Painter {
        graph,
        total: root.weight as f64,
        too_light: too_light(root),
        quantity,
    };
    painter.draw_above(root, 0.0, height - FOOTER);
    let limit = match painter.too_light {
        0 => String::new(),
        weight => format!(
            "Boxes of up to {} are neither drawn nor searched. A filter such as --owner shows them.",
            quantity(weight)
        ),
    };
    let background = Rectangle::new()
        .set("width", "100%")
        .set("height", "100%")
        .set("fill", "white");
    Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("width", WIDTH)
        .set("height", height)
        .set("font-family", "monospace")
        .set("font-size", FONT_SIZE)
        .add(Blob::new(format!("<style>{STYLE}</style>")))
        .add(background)
        .add(text_at(title, MARGIN, 24.0).set("font-size", 16))
        .add(legend(52.0))
        .add(text_at(&limit, MARGIN, HEADER + 6.0))
        .add(controls(height))
        .add(painter.graph)
        .add(Blob::new(format!(
            "<script><![CDATA[\n{SCRIPT}]]></script>"
        )))
}
