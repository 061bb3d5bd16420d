//! A section's charts as one picture. Its letters are outlines from a built-in font, so it needs none.

use std::io::Write;
use std::ops::Range;

use anyhow::Context;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use resvg::{tiny_skia, usvg};

use crate::chart::{self, Axis, Chart, Scale};
use crate::numbers::figure;
use crate::page::{Page, Section};
use crate::table::Tone;

const FONT: &str = "DejaVu Sans";
const WIDTH: u32 = 1200;
const TITLE_HEIGHT: u32 = 40;
const LEGEND_WIDTH: u32 = 150;
const PIXELS_PER_POINT: f32 = 1.5;
/// The style sheet's light `--series-N`.
const PALETTE: [u32; chart::RED + 1] =
    [0x2f6fde, 0xe8810c, 0x16a07a, 0x9b59d0, 0xd6568f, 0x1aa6c4, 0xa38a12, 0x9a6a4f, 0x6aa52b, 0x7b8598, 0xdc3b3b];
const GRID: RGBColor = RGBColor(227, 230, 236);

type Encoder = fn(&usvg::Tree, &mut dyn Write) -> anyhow::Result<()>;

pub const SVG: Encoder = |picture, out| Ok(out.write_all(picture.to_string(&Default::default()).as_bytes())?);

pub const PNG: Encoder = |picture, out| {
    let size = picture.size().to_int_size().scale_by(PIXELS_PER_POINT);
    let pixels = size.and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()));
    let mut pixels = pixels.context("the picture is too large")?;
    resvg::render(picture, tiny_skia::Transform::from_scale(PIXELS_PER_POINT, PIXELS_PER_POINT), &mut pixels.as_mut());
    Ok(out.write_all(&pixels.encode_png()?)?)
};

pub fn draw(page: &Page, section: &Section) -> anyhow::Result<usvg::Tree> {
    let charts: Vec<&Chart> = section.charts().collect();
    let is_timeline = charts.iter().any(|chart| chart.is_over_time());
    let (columns, row_height) = if is_timeline { (1, 210) } else { (charts.len().min(2), 340) };
    let rows = charts.len().div_ceil(columns);
    let mut svg = String::new();
    {
        let size = (WIDTH, TITLE_HEIGHT + rows as u32 * row_height);
        let picture = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        picture.fill(&WHITE)?;
        let (head, body) = picture.split_vertically(TITLE_HEIGHT);
        // A picture travels without its report, so it carries any doubt itself.
        let doubt = if page.banner.tone == Tone::Good { String::new() } else { format!(" ({})", page.banner.headline) };
        head.draw_text(&printable(&format!("{}{doubt}: {}", section.title, page.title)), &(FONT, 22).into(), (14, 14))?;
        body.split_evenly((rows, columns)).iter().zip(charts).try_for_each(|(area, chart)| draw_chart(area, chart))?;
        picture.present()?;
    }
    let fonts = usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_data(dejavu::sans::regular().to_vec());
        fonts
    });
    Ok(usvg::Tree::from_str(&svg, &Default::default(), &usvg::Resolvers { font: &fonts, ..Default::default() })?)
}

/// XML has no place for control characters, escaped or not.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = PALETTE[index].to_be_bytes();
    RGBColor(red, green, blue)
}

/// An axis as plotters wants it. Values are put through [`Ruler::place`] first.
#[derive(Clone)]
struct Ruler<'a> {
    axis: &'a Axis,
    linear: RangedCoordf64,
}

impl Ruler<'_> {
    fn new(axis: &Axis, values: impl Iterator<Item = f64>) -> Ruler<'_> {
        let mut ruler = Ruler { axis, linear: (0.0..1.0).into() };
        let places = values.filter_map(|value| ruler.place(value));
        let (least, most) = places.fold((f64::MAX, f64::MIN), |(least, most), at| (least.min(at), most.max(at)));
        ruler.linear = match axis.scale {
            Scale::Log if least <= most => least.floor()..most.floor() + 1.0,
            Scale::Time if most > 0.0 => 0.0..most,
            _ if most > 0.0 => 0.0..most * 1.08,
            _ => 0.0..1.0,
        }
        .into();
        ruler
    }

    fn place(&self, value: f64) -> Option<f64> {
        Some(if self.axis.scale == Scale::Log { value.log10() } else { value }).filter(|place| place.is_finite())
    }

    fn label(&self, place: f64) -> String {
        let named = self.axis.ticks.iter().find(|(at, _)| *at == place).map(|(_, name)| printable(name));
        named.unwrap_or_else(|| {
            let value = if self.axis.scale == Scale::Log { 10f64.powf(place) } else { place };
            let text = if value < 1000.0 { format!("{value:.6}") } else { figure(value) };
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
        })
    }
}

impl Ranged for Ruler<'_> {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.linear.map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let range = self.range();
        match self.axis.scale {
            Scale::Log => (range.start as i32..=range.end as i32).map(f64::from).collect(),
            _ if self.axis.ticks.is_empty() => self.linear.key_points(hint),
            _ => self.axis.ticks.iter().map(|(at, _)| *at).filter(|at| range.contains(at)).collect(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.linear.range()
    }
}

fn draw_chart(area: &DrawingArea<SVGBackend, Shift>, chart: &Chart) -> anyhow::Result<()> {
    let span_ends = chart.spans.iter().map(|span| span.to);
    let x = Ruler::new(&chart.x, chart.lines.iter().flat_map(|line| line.x.iter().copied()).chain(span_ends));
    let heights =
        chart.lines.iter().flat_map(|line| line.y.iter().flatten().chain(line.intervals.iter().flatten().flatten()));
    let y = Ruler::new(&chart.y, heights.copied().chain(chart.limits.iter().map(|limit| limit.value)));
    let point = |across, up| x.place(across).zip(y.place(up));
    let (area, legend) = area.split_horizontally(area.dim_in_pixel().0 - LEGEND_WIDTH);
    area.draw_text(&printable(&chart.title), &(FONT, 17).into(), (14, 12))?;
    let mut plot = ChartBuilder::on(&area)
        .margin(10)
        .margin_top(44)
        .x_label_area_size(38)
        .y_label_area_size(68)
        .build_cartesian_2d(x.clone(), y.clone())?;
    for (index, span) in chart.spans.iter().enumerate() {
        let (top, shade) = (y.range().end, GRID.mix(if index % 2 == 0 { 0.25 } else { 0.55 }));
        plot.draw_series([Rectangle::new([(span.from, y.range().start), (span.to, top)], shade.filled())])?;
        plot.draw_series(
            [EmptyElement::at((span.from, top)) + Text::new(printable(&span.name), (3, -11), (FONT, 12))],
        )?;
    }
    plot.configure_mesh()
        .x_desc(&chart.x.title)
        .y_desc(&chart.y.title)
        .y_labels(6)
        .x_label_formatter(&|place| x.label(*place))
        .y_label_formatter(&|place| y.label(*place))
        .label_style((FONT, 14))
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .draw()?;
    for limit in &chart.limits {
        let (Some(level), red) = (y.place(limit.value), colour(chart::RED)) else { continue };
        plot.draw_series(DashedLineSeries::new([(x.range().start, level), (x.range().end, level)], 6, 4, red.into()))?;
        let name = Text::new(printable(&limit.name), (4, -12), (FONT, 12).into_font().color(&red));
        plot.draw_series([EmptyElement::at((x.range().start, level)) + name])?;
    }
    for (line, legend_row) in chart.lines.iter().zip((50..).step_by(18)) {
        let (colour, width) = (colour(line.colour), if line.dashed { 1 } else { 2 });
        let points: Vec<_> = line.x.iter().zip(&line.y).map(|(across, up)| point(*across, (*up)?)).collect();
        for stretch in points.split(Option::is_none) {
            let marked = stretch.len() == 1 || chart.x.scale == Scale::Linear;
            let style = colour.stroke_width(width).filled();
            plot.draw_series(
                LineSeries::new(stretch.iter().flatten().copied(), style).point_size(3 * u32::from(marked)),
            )?;
        }
        let bars = line.x.iter().zip(&line.intervals).filter_map(|(across, ends)| {
            let [low, high] = (*ends)?;
            Some(PathElement::new([point(*across, low)?, point(*across, high)?], colour))
        });
        plot.draw_series(bars)?;
        legend.draw(&PathElement::new([(0, legend_row), (16, legend_row)], colour.stroke_width(width)))?;
        let name: String = printable(&line.name).chars().take(20).collect();
        legend.draw_text(&name, &(FONT, 14).into(), (22, legend_row - 4))?;
    }
    Ok(())
}
