//! Reads the files of `crawl --input`: a value on each line, or a table as a spreadsheet saves it.
//! csv-core cuts the table into cells. Pure.

use crate::base::json::OrderedObject;
use crate::job::queries::MAX_INPUTS;
use csv_core::{ReadFieldResult, ReaderBuilder};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// For a table of one column, whose cells may hold any of the separators.
const NO_SEPARATOR: u8 = 0;
/// A title, or a line that names the separator, may stand above the header.
const MAX_ROWS_TO_HEADER: usize = 20;

/// A row of the file, and the line on which it starts.
struct Record {
    line: u64,
    cells: Vec<String>,
}

/// The lines that are not empty.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

pub fn of_lines(name: &str, text: &str) -> Result<Vec<OrderedObject<'static>>, String> {
    at_most(lines(text).map(|line| object([(name, line)].into_iter())))
}

/// Takes the columns that are named like a placeholder, in any letter case. The header must have all
/// that are `required`, and at least one.
pub fn of_table(
    text: &str,
    placeholders: &[&str],
    required: &[&str],
) -> Result<Vec<OrderedObject<'static>>, String> {
    let headers = SEPARATORS
        .iter()
        .filter_map(|&it| Some((header(text, it, placeholders, required)?, it)));
    let Some(((place, header), separator)) =
        headers.max_by_key(|((_, header), _)| header.cells.len())
    else {
        let names = if required.is_empty() {
            placeholders
        } else {
            required
        }
        .join(", ");
        return Err(format!(
            "it needs a header with the names of the placeholders ({names}); for a file with a value on each line, write --input NAME=FILE"
        ));
    };
    let separator = if header.cells.len() > 1 {
        separator
    } else {
        NO_SEPARATOR
    };
    let columns: Vec<_> = header
        .cells
        .iter()
        .map(|cell| placeholder_named(cell, placeholders))
        .collect();
    if let Some(name) = placeholders
        .iter()
        .find(|name| columns.iter().filter(|it| **it == Some(name)).count() > 1)
    {
        return Err(format!("its header has {name} twice; keep one"));
    }
    let has_stray_quote = text.matches('"').count() % 2 == 1;
    let inputs = records(text, separator).skip(place + 1).filter_map(|Record { line, cells }| {
        if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            return Some(Err(format!("line {line} has more cells than the header; put a value that holds the separator in quotes")));
        }
        if has_stray_quote && cells.iter().any(|cell| cell.contains('\n')) {
            return Some(Err(format!("line {line} opens a quote that takes in the lines after it; close it")));
        }
        let cells = cells.iter().map(String::as_str).chain(std::iter::repeat(""));
        let values: Vec<_> = columns.iter().zip(cells).filter_map(|(name, cell)| Some(((*name)?, cell))).collect();
        values.iter().any(|(_, cell)| !cell.is_empty()).then(|| object(values.into_iter()))
    });
    at_most(inputs)
}

/// The first record that names the placeholders, and how many stand before it.
fn header(
    text: &str,
    separator: u8,
    placeholders: &[&str],
    required: &[&str],
) -> Option<(usize, Record)> {
    records(text, separator)
        .take(MAX_ROWS_TO_HEADER)
        .enumerate()
        .find(|(_, record)| {
            let named: Vec<_> = record
                .cells
                .iter()
                .filter_map(|cell| placeholder_named(cell, placeholders))
                .collect();
            !named.is_empty() && required.iter().all(|name| named.contains(name))
        })
}

fn placeholder_named<'a>(cell: &str, placeholders: &[&'a str]) -> Option<&'a str> {
    let exact = placeholders.iter().find(|name| **name == cell);
    exact
        .or_else(|| {
            placeholders
                .iter()
                .find(|name| name.to_lowercase() == cell.to_lowercase())
        })
        .copied()
}

/// With the spaces around each cell trimmed.
fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut reader = ReaderBuilder::new().delimiter(separator).build();
    let mut rest = text.as_bytes();
    // No cell is longer than the file.
    let mut cell = vec![0; rest.len() + 1];
    std::iter::from_fn(move || {
        let mut record = Record {
            line: reader.line(),
            cells: Vec::new(),
        };
        let mut length = 0;
        loop {
            let (result, read, written) = reader.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::End | ReadFieldResult::OutputFull => return None,
                ReadFieldResult::Field { record_end } => {
                    record
                        .cells
                        .push(String::from_utf8_lossy(&cell[..length]).trim().to_owned());
                    length = 0;
                    // The line feed that ends the record before is read only with this one.
                    if record.cells.len() == 1 && !record_end {
                        record.line = reader.line() - record.cells[0].matches('\n').count() as u64;
                    }
                    if record_end {
                        return Some(record);
                    }
                }
            }
        }
    })
}

fn object<'a>(
    values: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<OrderedObject<'static>, String> {
    let mut object = OrderedObject::default();
    for (name, value) in values {
        object.push(name, &value).map_err(|why| why.to_string())?;
    }
    Ok(object)
}

fn at_most<T>(inputs: impl Iterator<Item = Result<T, String>>) -> Result<Vec<T>, String> {
    let inputs: Vec<_> = inputs.take(MAX_INPUTS + 1).collect::<Result<_, _>>()?;
    match inputs.len() {
        0 => Err("it has no values".into()),
        count if count > MAX_INPUTS => Err(format!(
            "it has more than {MAX_INPUTS} values; split it into several jobs"
        )),
        _ => Ok(inputs),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        of_table(text, &["term", "size"], &["term"]).map(|it| serde_json::to_string(&it).unwrap())
    }

    #[test]
    fn a_table_gives_the_same_however_it_was_saved() {
        for text in [
            "term,size\n\"a, b\",07\nc,\n",
            "sep=;\r\nMy list\r\n\r\n Term ;SIZE;note\r\na, b;07;x\r\n;;\r\nc",
            "term\tsize\t\ra, b\t07\t\rc\t\t\r",
        ] {
            assert_eq!(
                read(text).unwrap(),
                r#"[{"term":"a, b","size":"07"},{"term":"c","size":""}]"#,
                "{text}"
            );
        }
        assert_eq!(
            read("term\na, b; c\n\"d\"").unwrap(),
            r#"[{"term":"a, b; c"},{"term":"d"}]"#
        );
    }

    #[test]
    fn what_is_ambiguous_names_its_cause() {
        for (text, cause) in [
            ("wok,28\n", "needs a header"),
            ("term,Term\na,b", "twice"),
            ("term,size\r\n\r\na, b,7", "line 3 has more cells"),
            ("term,size\na,\"7\nb,8\nc,9", "line 2 opens a quote"),
            ("term,size\n", "no values"),
        ] {
            assert!(
                read(text).unwrap_err().contains(cause),
                "{text}: {:?}",
                read(text)
            );
        }
    }
}
