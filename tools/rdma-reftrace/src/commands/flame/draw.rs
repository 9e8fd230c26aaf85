// SPDX-License-Identifier: GPL-2.0

//! Lays out a flame graph. The image has no script, so it is safe to open whatever the names are.
//!
//! The inferno crate would do this, but its licence, the CDDL, does not go with the GPL.

use svg::node::element::{Group, Rectangle, Text, Title};
use svg::{Document, Node as _};
use unicode_width::UnicodeWidthChar;

use super::{Label, Layer, Node};
use crate::format::text::printable;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: f64 = 20.0;
const HEADER: f64 = 40.0;
const FONT_SIZE: f64 = 12.0;
/// That of a monospaced font of this size.
const CHARACTER_WIDTH: f64 = 7.3;
/// A narrower box would not show. Its weight still counts in the box below it.
const MIN_WIDTH: f64 = 0.1;

/// XML cannot hold control characters or these two, not even escaped.
fn xml_text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "?")
}

/// As much of `text` as fits into a box.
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

/// Neighbours differ in shade.
fn colour(layer: Layer, place: usize) -> &'static str {
    let shades = match layer {
        Layer::Owner => ["#d0d4da", "#bcc2cb"],
        Layer::Program => ["#f9b873", "#f7a55c"],
        Layer::Kernel => ["#a9cdf0", "#93bde8"],
        Layer::Category => ["#b5dfa8", "#a0d491"],
    };
    shades[place % 2]
}

struct Painter<'a> {
    image: Document,
    total: f64,
    quantity: &'a dyn Fn(u64) -> String,
}

impl Painter<'_> {
    fn width(&self, node: &Node) -> f64 {
        node.weight as f64 / self.total * (WIDTH - 2.0 * MARGIN)
    }

    fn draw_box(&mut self, label: &Label, node: &Node, (x, y): (f64, f64), place: usize) {
        let (width, quantity) = (self.width(node), (self.quantity)(node.weight));
        let share = 100.0 * node.weight as f64 / self.total;
        let tooltip = format!("{} ({quantity}, {share:.1}%)", label.long);
        let text = match label.layer {
            Layer::Owner | Layer::Category => format!("{}: {quantity}", label.short),
            Layer::Program | Layer::Kernel => label.short.clone(),
        };
        let area = Rectangle::new()
            .set("x", format!("{x:.2}"))
            .set("y", y)
            .set("width", format!("{width:.2}"))
            .set("height", ROW - 1.0)
            .set("fill", colour(label.layer, place))
            .set("stroke", "white")
            .set("stroke-width", 0.5f64.min(width / 4.0));
        let text = Text::new(fitted(&xml_text(&text), width))
            .set("x", format!("{:.2}", x + 3.0))
            .set("y", y + ROW - 6.0);
        let group = Group::new().add(Title::new(xml_text(&tooltip)));
        self.image.append(group.add(area).add(text));
    }

    /// Draws what is above `node`, widest first.
    fn draw_above(&mut self, node: &Node, (mut x, y): (f64, f64)) {
        let mut above: Vec<_> = node.above.iter().collect();
        above.sort_by_key(|(_, node)| std::cmp::Reverse(node.weight));
        for (place, (label, node)) in above.into_iter().enumerate() {
            if self.width(node) >= MIN_WIDTH {
                self.draw_box(label, node, (x, y - ROW), place);
                self.draw_above(node, (x, y - ROW));
            }
            x += self.width(node);
        }
    }
}

pub fn image(root: &Node, title: &str, quantity: &dyn Fn(u64) -> String) -> Document {
    let height = HEADER + ROW * root.depth() as f64 + MARGIN;
    let background = Rectangle::new()
        .set("width", "100%")
        .set("height", "100%")
        .set("fill", "white");
    let title = Text::new(xml_text(title))
        .set("x", MARGIN)
        .set("y", HEADER - 16.0)
        .set("font-size", 16);
    let image = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("width", WIDTH)
        .set("height", height)
        .set("font-family", "monospace")
        .set("font-size", FONT_SIZE)
        .add(background)
        .add(title);
    let mut painter = Painter {
        image,
        total: root.weight as f64,
        quantity,
    };
    painter.draw_above(root, (MARGIN, height - MARGIN));
    painter.image
}
