//! The text that a model gets: a part of the content, and then our notes on it. Pure.
//!
//! The content stands between two tags whose name is made up for each job. No page or command gets to
//! see that name, so none can end the content early and go on as if it were a note.

use crate::base::crypto;
use crate::base::text::printable;
use crate::service::{Ending, Outcome};
use std::io;

/// Warnings are left out once the notes have so many characters. A gap never is.
const MAX_NOTES_CHARS: usize = 1200;
const MAX_NOTE_CHARS: usize = 400;
const MAX_HOSTS_NAMED: usize = 10;

pub struct Answer {
    pub tag: Tag,
    pub content: String,
    /// One line each. Every part has them, so that none looks more whole than the job was.
    pub notes: Vec<String>,
}

/// The random part of the names of an answer's tags.
pub struct Tag(String);

/// Which characters of the content a call wants.
#[derive(Clone, Copy)]
pub struct Window {
    pub offset: usize,
    pub max_chars: usize,
}

impl Tag {
    pub fn new() -> io::Result<Tag> {
        crypto::random(6).map(Tag)
    }

    pub fn around(&self, name: &str, text: &str) -> String {
        let line_end = if text.ends_with('\n') { "" } else { "\n" };
        format!(
            "<{name}-{id}>\n{text}{line_end}</{name}-{id}>\n",
            id = self.0
        )
    }

    /// A line of our own among the content.
    pub fn line(&self, name: &str, text: &str) -> String {
        format!("<{name}-{} {}>\n", self.0, printable(text))
    }
}

impl Answer {
    /// Fails if the offset is past the end.
    pub fn part(&self, Window { offset, max_chars }: Window) -> Result<String, String> {
        let total = self.content.chars().count();
        if offset > 0 && offset >= total {
            return Err(format!(
                "offset: the content has only {total} characters, so there is nothing more."
            ));
        }
        let rest = &self.content[byte_of(&self.content, offset)..];
        let part = first_part(rest, max_chars);
        let mut text = self.tag.around("data", part);
        text += &self.notes.concat();
        let end = offset + part.chars().count();
        if end < total {
            let left = total - end;
            text += &format!(
                "{left} characters are left. To go on, call again with the same arguments and offset={end}\n"
            );
        }
        Ok(text)
    }
}

/// At most `max_chars`. It ends at a line's end if one is near, so that a row stays in one piece.
fn first_part(text: &str, max_chars: usize) -> &str {
    let part = &text[..byte_of(text, max_chars)];
    match part.rfind('\n') {
        Some(at) if part.len() < text.len() && at >= part.len() * 3 / 4 => &part[..=at],
        _ => part,
    }
}

/// Where the character with this index starts, or else the text's end.
pub fn byte_of(text: &str, index: usize) -> usize {
    text.char_indices()
        .nth(index)
        .map_or(text.len(), |(at, _)| at)
}

/// All that a job has to say besides its results.
pub fn notes_on(outcome: &Outcome) -> Vec<String> {
    let mut notes = Vec::new();
    if let Ending::Failed(why) = &outcome.verdict.ending {
        notes.push(note(&format!("Error: {why}")));
    }
    for gap in &outcome.verdict.gaps {
        notes.push(note(&format!("Gap {gap}")));
    }
    if outcome.verdict.ending == Ending::Interrupted {
        notes.push(note(match outcome.is_too_large {
            true => "The call was stopped for the size of its results. Ask for less in one call.",
            false => "The call was stopped at its time limit. Ask for less in one call.",
        }));
    }
    let refused = &outcome.refused_hosts;
    if !refused.is_empty() {
        let named = refused
            .iter()
            .take(MAX_HOSTS_NAMED)
            .map(ToString::to_string);
        notes.push(note(&format!(
            "Refused hosts ({}), which are private or not on the allowlist, and which only the owner can allow: {}",
            refused.len(),
            named.collect::<Vec<_>>().join(", "),
        )));
    }
    for (shown, warning) in outcome.warnings.iter().enumerate() {
        if shown > 0 && notes.concat().chars().count() > MAX_NOTES_CHARS {
            let more = outcome.warnings.len() - shown;
            notes.push(note(&format!("{more} more warnings are not shown.")));
            break;
        }
        notes.push(note(&format!("Warning: {warning}")));
    }
    notes
}

/// A note may quote a page, so it is kept to one short line.
pub fn note(text: &str) -> String {
    let line = printable(text).replace(['\u{2028}', '\u{2029}'], " ");
    let count = line.chars().count();
    if count <= MAX_NOTE_CHARS {
        return line + "\n";
    }
    // Its end says what to do.
    let start = &line[..byte_of(&line, MAX_NOTE_CHARS / 2)];
    let end = &line[byte_of(&line, count - MAX_NOTE_CHARS / 2)..];
    format!("{start}…{end}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_the_content_and_each_fits() {
        let mut random = fastrand::Rng::with_seed(34);
        for _ in 0..200 {
            let letters = (0..random.usize(1..200)).map(|_| random.choice(['a', 'é', '𠀀', '\n']));
            let content: String = letters.flatten().collect();
            let max_chars = random.usize(1..40);
            let mut rest = &content[..];
            while !rest.is_empty() {
                let part = first_part(rest, max_chars);
                assert!((1..=max_chars).contains(&part.chars().count()));
                rest = rest.strip_prefix(part).unwrap();
            }
        }
    }

    #[test]
    fn a_part_ends_with_the_notes_and_the_next_offset() {
        let answer = Answer {
            tag: Tag("1".into()),
            content: "é,first\né,second\n".into(),
            notes: vec![note("Warning: a\nb")],
        };
        let part = |offset| {
            answer.part(Window {
                offset,
                max_chars: 9,
            })
        };
        let first = "<data-1>\né,first\n</data-1>\nWarning: a\\nb\n9 characters are left. To go on, call again with the same arguments and offset=8\n";
        assert_eq!(part(0).unwrap(), first);
        assert_eq!(
            part(8).unwrap(),
            "<data-1>\né,second\n</data-1>\nWarning: a\\nb\n"
        );
        assert!(part(17).unwrap_err().contains("only 17 characters"));
    }
}
