//! The targets for the files of a user's task: the inputs of a crawl, and the state of `--changes`.

use super::{assert_one_line_of_json, halves, text};
use crate::base::json::OrderedObject;
use crate::cli::inputs;
use crate::job::JobFile;
use crate::results::changes::{Comparison, Coverage, State, Subject};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};

const PAGES: &str = r#"{"type": "crawl", "input": {"start": "http://a/"}}"#;
const ROWS: &str = r#"{"type": "crawl", "input": {"start": "http://a/",
    "rows": {"each": "li", "fields": {"name": "b", "price": "u"}}}}"#;

/// Any text is read or refused, and a value in quotes comes back whole, whatever the separator.
pub fn input_table(input: &[u8]) {
    let source = text(input);
    let read = |table: &str| inputs::of_table(table, &["term", "town"], &["term"]);
    for values in read(&source).into_iter().flatten() {
        assert_one_line_of_json(&serde_json::to_string(&values).unwrap());
    }
    // Under another separator, a line of such a value is a header too, and the file has two readings.
    if source.contains(['\n', '\r']) && source.to_lowercase().contains("term") {
        return;
    }
    let quoted = source.replace('"', "\"\"");
    for separator in [',', ';', '\t'] {
        let table = format!("Town{separator}term\r\nx{separator}\"{quoted}\"\r\n");
        let terms: Vec<_> = read(&table)
            .unwrap()
            .iter()
            .map(|values| values.text("term"))
            .collect();
        assert_eq!(terms, [Some(source.trim().to_owned())]);
    }
}

/// The input is taken as a state, and as the items of two runs. Each state that is written can be
/// read, and the same items bring no news a second time.
pub fn changes(input: &[u8]) {
    let (first, second) = halves(input);
    let (first, second) = (items_in(&first), items_in(&text(second)));
    for (job, keys) in [(PAGES, vec![]), (ROWS, vec![]), (ROWS, vec!["name".into()])] {
        let job = JobFile::parse(job.as_bytes()).unwrap().job;
        let subject = Subject::of(&job, keys).unwrap();
        let _ = State::load(file_of(input), &subject);
        let mut state = Vec::new();
        let mut compare = |items| renew(&subject, &mut state, items);
        if compare(&first).is_ok() && compare(&second).is_ok() {
            assert_eq!(compare(&second).unwrap(), "");
        }
    }
}

/// The lines that are objects, as every item is.
fn items_in(source: &str) -> String {
    let items = source.lines().filter(|it| OrderedObject::parse(it).is_ok());
    items.map(|item| format!("{item}\n")).collect()
}

/// Returns the news.
fn renew(subject: &Subject, state: &mut Vec<u8>, items: &str) -> io::Result<String> {
    let old = State::load(file_of(state), subject).unwrap().index;
    let comparison = Comparison::new(subject, old, file_of(items.as_bytes()), Coverage::Whole)?;
    let mut news = Vec::new();
    state.clear();
    comparison.write(&mut news, state, None, &[], BTreeSet::new())?;
    Ok(text(&news))
}

/// It has no name once it is open, so nothing stays behind.
fn file_of(bytes: &[u8]) -> File {
    let path = std::env::temp_dir().join(format!("si-agent-fuzz-{}", std::process::id()));
    let mut file = File::create_new(&path).unwrap();
    fs::remove_file(path).unwrap();
    file.write_all(bytes).unwrap();
    file
}
