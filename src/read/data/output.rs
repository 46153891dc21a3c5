//! Compact JSON under construction, with the limits that stop a small payload from expanding without end.

use crate::base::json::quote;
use std::thread;

use super::Error;
use super::json::Json;
use super::{MAX_BYTES, MAX_DEPTH};

/// How many values one decoding or selection may look at. A fuzzer would spend its time on getting there.
const MAX_STEPS: usize = if cfg!(fuzzing) { 100_000 } else { 20_000_000 };
const DECODER_STACK_BYTES: usize = 16 << 20;

/// Whether a value was written. JavaScript's `undefined` writes nothing.
pub type Written = Result<bool, Error>;

#[derive(Default)]
pub struct Output {
    text: String,
    steps: usize,
    depth: usize,
}

impl Output {
    /// Runs a recursive decoder on a stack of its own, so that the depth limit is safe whichever thread calls.
    pub fn decode(write: impl FnOnce(&mut Output) -> Written + Send) -> Result<Json, Error> {
        let run = || {
            let mut out = Output::default();
            if !write(&mut out)? {
                out.push("null")?;
            }
            Json::parse(&out.text)
        };
        thread::scope(|scope| {
            let decoder = thread::Builder::new()
                .stack_size(DECODER_STACK_BYTES)
                .spawn_scoped(scope, run);
            let decoder = decoder.map_err(|error| Error::NoThread(error.kind()))?;
            decoder
                .join()
                .unwrap_or_else(|bug| std::panic::resume_unwind(bug))
        })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn push(&mut self, json: &str) -> Written {
        if self.text.len() + json.len() > MAX_BYTES {
            return Err(Error::ExpandsTooFar);
        }
        self.text += json;
        Ok(true)
    }

    /// Counts work, which may leave no trace in the text.
    pub fn count_steps(&mut self, steps: usize) -> Result<(), Error> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            Err(Error::TooMany {
                what: "steps",
                most: MAX_STEPS,
            })
        } else {
            Ok(())
        }
    }

    /// Guards a recursion. A wrapper or a reference adds a call but no level, hence room for twice the depth.
    pub fn nested(&mut self, write: impl FnOnce(&mut Output) -> Written) -> Written {
        self.count_steps(1)?;
        if self.depth > 2 * MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.depth += 1;
        let written = write(self);
        self.depth -= 1;
        written
    }

    /// Writes an array, with `null` for an undefined item.
    pub fn array<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Output, T) -> Written,
    ) -> Written {
        self.push("[")?;
        for (index, item) in items.enumerate() {
            self.push(if index == 0 { "" } else { "," })?;
            if !write(self, item)? {
                self.push("null")?;
            }
        }
        self.push("]")
    }

    /// Writes an object, without its undefined properties. A key is JSON; one that is not a string is quoted.
    pub fn object<K: AsRef<str>, T>(
        &mut self,
        entries: impl Iterator<Item = (K, T)>,
        mut write: impl FnMut(&mut Output, T) -> Written,
    ) -> Written {
        self.push("{")?;
        let first = self.text.len();
        for (key, value) in entries {
            let (key, start) = (key.as_ref(), self.text.len());
            self.push(if start == first { "" } else { "," })?;
            if key.starts_with('"') {
                self.push(key)
            } else {
                self.push(&quote(key))
            }?;
            self.push(":")?;
            if !write(self, value)? {
                self.take_back(start)?;
            }
        }
        self.push("}")
    }

    /// Writes a value and returns it in place of keeping it: a `Map`'s key.
    pub fn write_apart(
        &mut self,
        write: impl FnOnce(&mut Output) -> Written,
    ) -> Result<String, Error> {
        let start = self.text.len();
        if write(self)? {
            self.take_back(start)
        } else {
            Ok("undefined".to_owned())
        }
    }

    fn take_back(&mut self, start: usize) -> Result<String, Error> {
        self.count_steps((self.text.len() - start) / 4)?;
        Ok(self.text.split_off(start))
    }
}
