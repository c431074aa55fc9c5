//! A list of JSON objects, as an aligned table or as CSV.

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::style::Style;
use super::text::{csv_cell, duration, plain, shortened, shown};

const EXCERPT_COLUMNS: usize = 60;

/// Its title for people, and its field, with dots for one inside another. CSV is headed by fields.
#[derive(Clone, Copy)]
pub struct Column(pub &'static str, pub &'static str, pub Kind);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// Text that may be long, of which the beginning will do.
    Excerpt,
    /// A word that is good or bad news.
    Verdict,
    Count,
    Bytes,
    Millis,
    /// A virtual host, which is left out where it is `/` in every row.
    Vhost,
    /// Left out of a table where it is zero, false or empty in every row.
    Rare(&'static Kind),
}

impl Column {
    fn of(self, row: &Value) -> &Value {
        self.1
            .split('.')
            .fold(row, |outer, part| part.parse().map_or(&outer[part], |n: usize| &outer[n]))
    }

    fn kind(self) -> Kind {
        if let Kind::Rare(kind) = self.2 { *kind } else { self.2 }
    }

    fn is_worth_showing(self, rows: &[Value]) -> bool {
        let is_blank = |value: &Value| value == 0 || value == false || plain(value).is_empty();
        let mut values = rows.iter().map(|row| self.of(row));
        match self.2 {
            Kind::Rare(_) => !values.all(is_blank),
            Kind::Vhost => !values.all(|value| value == "/" || value.is_null()),
            _ => true,
        }
    }

    fn cell(self, row: &Value) -> (String, Style) {
        let value = self.of(row);
        let text = match (self.kind(), value.as_u64(), value.as_bool()) {
            (Kind::Bytes, Some(bytes), _) => ByteSize(bytes).to_string(),
            (Kind::Millis, Some(millis), _) => duration(millis),
            (Kind::Excerpt, ..) => shortened(&shown(value), EXCERPT_COLUMNS),
            (.., Some(flag)) => if flag { "yes" } else { "no" }.to_owned(),
            _ => shown(value),
        };
        match self.kind() {
            _ if text.is_empty() => ("-".into(), Style::Faint),
            Kind::Verdict => (text.clone(), Style::of_verdict(&text)),
            _ => (text, Style::Plain),
        }
    }
}

pub fn table(columns: &[Column], rows: &[Value]) -> String {
    let columns: Vec<_> = columns.iter().filter(|column| column.is_worth_showing(rows)).collect();
    let mut lines: Vec<Vec<_>> =
        vec![columns.iter().map(|column| (column.0.to_uppercase(), Style::Bold)).collect()];
    lines.extend(rows.iter().map(|row| columns.iter().map(|column| column.cell(row)).collect()));
    let widest = |index: usize| lines.iter().map(|line| line[index].0.width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(widest).collect();

    let mut table = String::new();
    for line in &lines {
        let cells =
            line.iter().zip(&columns).zip(&widths).map(|(((text, style), column), width)| {
                let (gap, text) = (" ".repeat(width - text.width()), style.paint(text));
                let is_number = matches!(column.kind(), Kind::Count | Kind::Bytes | Kind::Millis);
                if is_number { gap + &text } else { text + &gap }
            });
        table += cells.collect::<Vec<_>>().join("  ").trim_end();
        table.push('\n');
    }
    table
}

/// One object, with a line for each column.
pub fn card(columns: &[Column], row: &Value) -> String {
    let wanted = columns.iter().filter(|column| column.is_worth_showing(std::slice::from_ref(row)));
    let width = wanted.clone().map(|column| column.0.len()).max().unwrap_or(0);
    let line = |column: &Column| {
        let (title, (text, style)) = (format!("{:width$}", column.0), column.cell(row));
        format!("{}  {}\n", Style::Bold.paint(&title), style.paint(&text))
    };
    wanted.map(line).collect()
}

pub fn csv(columns: &[Column], rows: &[Value]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| column.1))?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| csv_cell(column.of(row))))?;
    }
    Ok(writer.into_inner()?)
}
