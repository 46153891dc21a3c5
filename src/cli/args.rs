//! The description of a command and its flags, and typed access to the arguments that it was given.
//! Parsing the command line is left to `dispatch`.

use super::{Exit, Result};
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

pub struct Command {
    pub name: &'static str,
    /// The operands as the usage line shows them. `a|b` at the start lists the words that the first
    /// may be.
    pub operands: &'static str,
    pub count: RangeInclusive<usize>,
    pub summary: &'static str,
    pub about: &'static str,
    pub flags: &'static [Flag],
    pub examples: &'static [&'static str],
    pub run: fn(&Args) -> Result,
}

pub struct Flag {
    /// The name, without the dashes.
    pub name: &'static str,
    /// The name of its value; empty for a switch.
    pub value: &'static str,
    pub help: &'static str,
}

pub struct Args {
    pub command: &'static Command,
    pub operands: Vec<OsString>,
    pub flags: Vec<(&'static str, OsString)>,
}

impl Command {
    pub fn usage(&self) -> String {
        let start = format!("si-agent {} {}", self.name, self.operands);
        let flags = self
            .flags
            .iter()
            .map(|flag| format!(" [{}]", flag.spelled()));
        start.trim_end().to_owned() + &flags.collect::<String>()
    }
}

impl Flag {
    pub fn spelled(&self) -> String {
        let spelled = format!("--{} {}", self.name, self.value);
        spelled.trim_end().to_owned()
    }
}

impl Args {
    pub fn misused(&self) -> Exit {
        Exit::Usage(format!("usage: {}", self.command.usage()))
    }

    /// An operand as text; empty if it was not given.
    pub fn operand(&self, index: usize) -> String {
        self.operands
            .get(index)
            .map(|operand| operand.to_string_lossy().into_owned())
            .unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.raw(name).next().is_some()
    }

    /// Every value of a flag that may be repeated.
    pub fn all(&self, name: &str) -> Vec<String> {
        self.raw(name)
            .map(|value| value.to_string_lossy().into_owned())
            .collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.all(name).pop()
    }

    pub fn path(&self, name: &str) -> Option<&Path> {
        self.raw(name).last().map(Path::new)
    }

    /// A flag's value as `read` understands it; a refusal names the flag.
    pub fn parsed<T, E: Display>(
        &self,
        name: &str,
        read: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let value = self.text(name).map(|text| read(&text));
        value.transpose().map_err(|why| bad_value(name, why))
    }

    /// The values of a flag that may be repeated, each of which may be a list with commas. `None`
    /// if the flag was not given.
    pub fn list<T, E: Display>(
        &self,
        name: &str,
        read: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<Vec<T>>> {
        let lists = self.all(name);
        let words = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
        let mut values = Vec::new();
        for word in words.filter(|word| !word.is_empty()) {
            values.push(read(word).map_err(|why| bad_value(name, format!("{word}: {why}")))?);
        }
        Ok((!lists.is_empty()).then_some(values))
    }

    fn raw(&self, name: &str) -> impl Iterator<Item = &OsString> {
        debug_assert!(
            self.command.flags.iter().any(|flag| flag.name == name),
            "no flag --{name}"
        );
        let values: Vec<_> = self
            .flags
            .iter()
            .filter(|(flag, _)| *flag == name)
            .map(|(_, value)| value)
            .collect();
        values.into_iter()
    }
}

fn bad_value(flag: &str, why: impl Display) -> Exit {
    Exit::Usage(format!("--{flag}: {why}"))
}
