//! Results as Markdown tables.

use std::time::Duration;

pub struct Table {
    title: String,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: impl Into<String>, columns: &[&str]) -> Self {
        Self { title: title.into(), rows: vec![columns.iter().map(ToString::to_string).collect()] }
    }

    /// Also shows the row as progress, since a table can take many minutes to fill.
    pub fn row(&mut self, cells: impl Into<Vec<String>>) {
        let cells = cells.into();
        eprintln!("  {}", cells.join(", "));
        self.rows.push(cells);
    }

    pub fn print(mut self) {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        self.rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        println!("\n{}\n", self.title);
        for row in &self.rows {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            println!("| {} |", cells.join(" | "));
        }
        println!();
    }
}

/// With a comma between thousands.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", count(bytes >> 20))
}

pub fn micros(seconds: f64) -> String {
    format!("{:.2} µs", seconds * 1e6)
}

pub fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}
