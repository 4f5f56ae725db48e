//! Line charts as SVG paths. A picture is one unit wide for each value, and 100 high.

use std::fmt::Write;

use super::words::{Seconds, UNITS, amount};

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Seconds,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Count => amount(value),
            Self::Seconds => Seconds(value).to_string(),
        }
    }

    /// A round value for the top of a chart whose half is round too.
    fn top_for(self, highest: f64) -> f64 {
        let unit = match self {
            Self::Count => 1.0,
            Self::Seconds => UNITS.iter().map(|it| it.0).find(|&it| highest >= it).unwrap_or(1e-6),
        };
        let power = 10_f64.powf((highest / unit).max(1.0).log10().floor()) * unit;
        [2.0, 3.0, 4.0, 6.0, 8.0]
            .map(|it| it * power)
            .into_iter()
            .find(|&it| it >= highest)
            .unwrap_or(10.0 * power)
    }
}

pub struct Series {
    pub name: &'static str,
    /// The CSS class that gives its colour.
    pub colour: &'static str,
    /// `None` leaves a gap.
    pub values: Vec<Option<f64>>,
}

impl Series {
    pub fn highest(&self) -> f64 {
        self.values.iter().flatten().copied().fold(0.0, f64::max)
    }

    pub fn line(&self, top: f64) -> String {
        self.path(top, |path, _, points| _ = write!(path, "M{points}h0"))
    }

    pub fn area(&self, top: f64) -> String {
        self.path(top, |path, (first, last), points| {
            _ = write!(path, "M{first}.5,100 {points} {last}.5,100z")
        })
    }

    /// Has `draw` add each run of values without a gap, given its first and last place and its points.
    fn path(&self, top: f64, draw: impl Fn(&mut String, (usize, usize), &str)) -> String {
        let known =
            Vec::from_iter(self.values.iter().enumerate().filter_map(|(x, y)| Some((x, (*y)?))));
        let mut path = String::new();
        for run in known.chunk_by(|a, b| a.0 + 1 == b.0) {
            let points = run.iter().map(|(x, y)| format!("{x}.5,{:.1}", 100.0 - 100.0 * y / top));
            draw(&mut path, (run[0].0, run[run.len() - 1].0), &Vec::from_iter(points).join(" "));
        }
        path
    }
}

pub struct Chart {
    pub title: &'static str,
    pub note: &'static str,
    pub unit: Unit,
    pub series: Vec<Series>,
}

impl Chart {
    fn highest(&self) -> f64 {
        self.series.iter().map(Series::highest).fold(0.0, f64::max)
    }

    pub fn is_empty(&self) -> bool {
        self.series.iter().all(|series| series.values.iter().all(Option::is_none))
    }

    pub fn top(&self) -> f64 {
        self.unit.top_for(self.highest())
    }

    /// From the top down.
    pub fn scale(&self) -> [String; 3] {
        [self.unit.show(self.top()), self.unit.show(self.top() / 2.0), "0".into()]
    }

    /// For those who cannot see it.
    pub fn description(&self) -> String {
        let peaks = self
            .series
            .iter()
            .map(|it| format!("{} at most {}", it.name, self.unit.show(it.highest())));
        format!("{}: {}", self.title, Vec::from_iter(peaks).join(", "))
    }

    /// A line for each series that has a value there.
    pub fn values_at(&self, place: usize) -> String {
        let value =
            |it: &Series| Some(format!("{}: {}", it.name, self.unit.show(it.values[place]?)));
        Vec::from_iter(self.series.iter().filter_map(value)).join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_ends_a_line() {
        let series =
            Series { name: "", colour: "", values: vec![Some(0.0), Some(2.0), None, Some(1.0)] };
        assert_eq!(series.line(2.0), "M0.5,100.0 1.5,0.0h0M3.5,50.0h0");
    }

    #[test]
    fn the_top_is_round_in_its_unit() {
        assert_eq!(
            [0.0, 2.0, 41.0, 950.0].map(|it| Unit::Count.top_for(it)),
            [2.0, 2.0, 60.0, 1000.0]
        );
        assert_eq!(
            [0.25, 150.0].map(|it| Unit::Seconds.show(Unit::Seconds.top_for(it))),
            ["300 ms", "3 min"]
        );
    }
}
