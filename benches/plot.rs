//! Draws time and memory against the number of KamusSecrets.

use crate::support::repository;

/// Each point is a count of KamusSecrets, with its seconds or MiB.
pub fn draw(time: &[(f64, f64)], memory: &[(f64, f64)]) {
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 760 280' font-family='sans-serif' font-size='12' text-anchor='middle'>\n\
         <rect width='760' height='280' fill='white'/>\n{}{}</svg>\n",
        panel(40.0, "Seconds until all are Ready", time),
        panel(420.0, "Peak memory in MiB", memory),
    );
    std::fs::write(repository().join("docs/performance.svg"), svg).unwrap();
}

fn panel(left: f64, title: &str, points: &[(f64, f64)]) -> String {
    let (width, height) = points
        .iter()
        .fold((0.0, 0.0), |(x, y): (f64, f64), point| (x.max(point.0), y.max(point.1)));
    let (mut line, mut marks) = (String::new(), String::new());
    for (count, value) in points {
        let (x, y) = (left + 300.0 * count / width, 230.0 - 170.0 * value / height);
        line += &format!("{x:.0},{y:.0} ");
        marks += &format!(
            "<circle cx='{x:.0}' cy='{y:.0}' r='3' fill='steelblue'/><text x='{x:.0}' y='{:.0}'>{value:.1}</text><text x='{x:.0}' y='248'>{count}</text>\n",
            y - 9.0,
        );
    }
    let middle = left + 150.0;
    format!(
        "<text x='{middle}' y='24' font-weight='bold'>{title}</text><text x='{middle}' y='270'>KamusSecrets of 5 values</text>\n\
         <path d='M{left} 230h300' stroke='gray'/><polyline points='{line}' fill='none' stroke='steelblue' stroke-width='2'/>\n{marks}"
    )
}
