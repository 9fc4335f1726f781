//! A quantity that was measured several times.

use std::fmt;

/// It prints as its median.
pub struct Figure(Vec<f64>);

impl Figure {
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent / 100).min(self.0.len() - 1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn highest(&self) -> f64 {
        self.percentile(100)
    }

    /// A ratio with its range, so that the noise shows.
    pub fn times(&self) -> String {
        let digits = if self.median() < 3.0 { 2 } else { 1 };
        format!("{self:.digits$}× ({:.digits$}–{:.digits$})", self.percentile(0), self.highest())
    }
}

impl FromIterator<f64> for Figure {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.median().fmt(formatter)
    }
}

/// Runs `measure` `count` times, and gathers each figure that it gives.
pub fn rounds<const N: usize>(count: usize, mut measure: impl FnMut() -> [f64; N]) -> [Figure; N] {
    let all: Vec<_> = (0..count).map(|_| measure()).collect();
    std::array::from_fn(|figure| all.iter().map(|round| round[figure]).collect())
}
