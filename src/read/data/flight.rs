//! React Flight, the data of a Next.js App Router page: a stream of `id:row` lines that its scripts push in chunks.

use crate::base::json::quote;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;

use super::Error;
use super::output::{Output, Written};
use super::{Json, Node};

/// Rows with these tags give their length in bytes and have no line end. `T` is text; the rest are binary.
const COUNTED_TAGS: &[u8] = b"TAOobUSsLlGgMmV";
const MAX_ROWS: usize = 200_000;

/// Joins the chunks that scripts hand to `self.__next_f.push`. `None` if no script does.
pub fn stream<'a>(scripts: impl IntoIterator<Item = &'a str>) -> Option<Vec<u8>> {
    let mut stream: Option<Vec<u8>> = None;
    for mut script in scripts {
        while let Some((_, rest)) = script.split_once("__next_f") {
            script = rest;
            let call = rest.strip_prefix("||[])").unwrap_or(rest);
            let Some(argument) = call.strip_prefix(".push(").map(str::trim_start) else {
                continue;
            };
            let Some(Ok(raw)) = serde_json::Deserializer::from_str(argument)
                .into_iter::<&RawValue>()
                .next()
            else {
                break;
            };
            script = &argument[raw.get().len()..];
            let Ok(chunk) = Json::parse(raw.get()) else {
                continue;
            };
            let (kind, text) = (
                chunk.root().get("0"),
                chunk.root().get("1").and_then(Node::as_str),
            );
            let stream = stream.get_or_insert_default();
            match (kind.map(Node::text), text) {
                (Some("1"), Some(text)) => stream.extend(text.as_bytes()),
                (Some("3"), Some(text)) => match STANDARD.decode(&*text) {
                    Ok(bytes) => stream.extend(bytes),
                    // A line that is no row takes its place, so that the loss is counted.
                    Err(_) => stream.extend(b"\n?\n"),
                },
                _ => {}
            }
        }
    }
    stream
}

/// The data rows by id, with their references resolved, and the number of rows that did not parse.
pub fn decode(mut stream: &[u8]) -> Result<(Json, usize), Error> {
    let (mut order, mut rows, mut broken) = (Vec::new(), HashMap::new(), 0);
    while !stream.trim_ascii_start().is_empty() {
        match next_row(&mut stream) {
            Some((id, Some(row))) => {
                if rows.insert(id, row).is_none() {
                    order.push(id);
                }
            }
            Some((_, None)) => {}
            None => broken += 1,
        }
        if rows.len() + broken > MAX_ROWS {
            return Err(Error::TooMany {
                what: "rows",
                most: MAX_ROWS,
            });
        }
    }
    if rows.is_empty() && broken > 0 {
        return Err(Error::NoFlightRow);
    }
    let json = Output::decode(|out| {
        let mut resolver = Resolver {
            rows: &rows,
            entered: HashSet::new(),
        };
        out.object(order.into_iter().map(|id| (id, &rows[id])), |out, row| {
            Ok(resolver.value(out, row.at(row.json.root()))? || out.push("null")?)
        })
    })?;
    Ok((json, broken))
}

struct Row {
    json: Json,
    /// In a text row, `$` is only a character.
    is_text: bool,
}

impl Row {
    fn at<'a>(&self, node: Node<'a>) -> Value<'a> {
        Value {
            node,
            is_text: self.is_text,
        }
    }
}

#[derive(Clone, Copy)]
struct Value<'a> {
    node: Node<'a>,
    is_text: bool,
}

/// Takes one row off the stream: its id, and its data if it holds any. `None` if it is broken.
fn next_row<'a>(stream: &mut &'a [u8]) -> Option<(&'a str, Option<Row>)> {
    let start = stream.trim_ascii_start();
    let (id, rest) = hex_prefix(start);
    if let [b':', tag, rest @ ..] = rest
        && COUNTED_TAGS.contains(tag)
        && let (length, [b',', rest @ ..]) = hex_prefix(rest)
    {
        *stream = &[];
        let (body, after) = rest.split_at_checked(usize::from_str_radix(length, 16).ok()?)?;
        *stream = after;
        if *tag != b'T' {
            return Some((id, None));
        }
        let json = Json::parse(&quote(&String::from_utf8_lossy(body))).ok()?;
        return Some((
            id,
            Some(Row {
                json,
                is_text: true,
            }),
        ));
    }
    let (line, after) = rest.split_at(
        rest.iter()
            .position(|&byte| byte == b'\n')
            .unwrap_or(rest.len()),
    );
    *stream = after;
    match line.strip_prefix(b":")? {
        // Modules, hints, errors, debug data, and the starts and ends of streams.
        [b'A'..=b'Z' | b'#' | b'r' | b'x', ..] | [] => Some((id, None)),
        json => Some((
            id,
            Some(Row {
                json: Json::parse(&String::from_utf8_lossy(json)).ok()?,
                is_text: false,
            }),
        )),
    }
}

fn hex_prefix(bytes: &[u8]) -> (&str, &[u8]) {
    let (digits, rest) = bytes.split_at(
        bytes
            .iter()
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count(),
    );
    (str::from_utf8(digits).unwrap_or_default(), rest)
}

struct Resolver<'a> {
    rows: &'a HashMap<&'a str, Row>,
    /// The addresses of the values being written: meeting one again is a cycle.
    entered: HashSet<*const u8>,
}

impl<'a> Resolver<'a> {
    fn value(&mut self, out: &mut Output, Value { node, is_text }: Value<'a>) -> Written {
        let text = node.text();
        if is_text || !(node.is_array() || node.is_object() || text.starts_with("\"$")) {
            return out.push(text);
        }
        // A visit here costs several times what a plain step does.
        out.count_steps(4)?;
        if !self.entered.insert(text.as_ptr()) {
            return out.push("null");
        }
        let written = out.nested(|out| {
            let write = |out: &mut Output, node| self.value(out, Value { node, is_text });
            if node.is_array() {
                out.array(node.values(), write)
            } else if node.is_object() {
                out.object(node.entries().map(|(key, item)| (key.text(), item)), write)
            } else {
                self.special(out, node)
            }
        });
        self.entered.remove(&text.as_ptr());
        written
    }

    /// A string that starts with `$`. One that names no data, such as a module or a symbol, stays as it is.
    fn special(&mut self, out: &mut Output, node: Node<'a>) -> Written {
        let string = node.as_str().unwrap_or_default();
        let code = &string[1..];
        match code {
            "undefined" => return Ok(false),
            "NaN" | "Infinity" | "-Infinity" => return out.push("null"),
            "-0" => return out.push("0"),
            _ if code.starts_with('$') => return out.push(&quote(code)),
            _ if code.starts_with(['D', 'n']) => return out.push(&quote(&code[1..])),
            _ => {}
        }
        match self.target(out, &string, &mut 0)? {
            Some(map) if code.starts_with('Q') => {
                let mut entries = Vec::new();
                for (key, item) in map
                    .node
                    .values()
                    .filter_map(|pair| pair.get("0").zip(pair.get("1")))
                {
                    entries.push((
                        out.write_apart(|out| self.value(out, Value { node: key, ..map }))?,
                        item,
                    ));
                }
                out.count_steps(map.node.values().count())?;
                out.object(entries.into_iter(), |out, node| {
                    self.value(out, Value { node, ..map })
                })
            }
            Some(target) => self.value(out, target),
            None => out.push(node.text()),
        }
    }

    /// What `$1f`, `$L1f` or `$1f:props:children` refers to.
    fn target(
        &self,
        out: &mut Output,
        reference: &str,
        hops: &mut usize,
    ) -> Result<Option<Value<'a>>, Error> {
        const MAX_HOPS: usize = 64;
        *hops += 1;
        let Some(code) = reference.strip_prefix('$').filter(|_| *hops <= MAX_HOPS) else {
            return Ok(None);
        };
        out.count_steps(code.len() / 8)?;
        let mut path = code
            .strip_prefix(['L', '@', 'Q', 'W'])
            .unwrap_or(code)
            .split(':');
        let Some(row) = path
            .next()
            .filter(|id| !id.is_empty())
            .and_then(|id| self.rows.get(id))
        else {
            return Ok(None);
        };
        let mut value = row.at(row.json.root());
        for key in path {
            while let Some(inner) = value.node.as_str().filter(|_| !value.is_text) {
                out.count_steps(inner.len() / 8)?;
                let Some(next) = self.target(out, &inner, hops)? else {
                    return Ok(None);
                };
                value = next;
            }
            // An element is sent as `["$", type, key, props]`, but paths name its properties.
            let is_element = value.node.text().starts_with("[\"$\",");
            let position = ["type", "key", "props"]
                .iter()
                .position(|name| is_element && *name == key);
            let key = position.map_or(Cow::Borrowed(key), |position| {
                Cow::Owned((position + 1).to_string())
            });
            out.count_steps(value.node.values().count() / 8 + 1)?;
            let Some(node) = value.node.get(&key) else {
                return Ok(None);
            };
            value.node = node;
        }
        Ok(Some(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(stream: &str) -> Result<String, Error> {
        decode(stream.as_bytes()).map(|(json, _)| json.into_text())
    }

    #[test]
    fn chunks_are_joined_across_scripts() {
        let scripts = [
            "(self.__next_f=self.__next_f||[]).push([0]);self.__next_f.push([2,null])",
            r#"self.__next_f.push([1,"a:\"__next_f.push([1,"])"#,
            r#"self.__next_f.push([3,"w7w="]);self.__next_f.push([1,"\"\n"])"#,
        ];
        assert_eq!(
            stream(scripts).unwrap(),
            "a:\"__next_f.push([1,ü\"\n".as_bytes()
        );
        assert_eq!(stream(["console.log(self.__next_f)"]), None);
    }

    #[test]
    fn text_rows_count_bytes_and_other_tagged_rows_are_left_out() {
        let stream =
            "1:I[5,[],\"x\"]\n:HL[\"/a.css\"]\n2:T6,$1\né\n3:o2,\n\n4:X\n0:[\"$2\",\"$L1\"]\n";
        assert_eq!(
            rows(stream).unwrap(),
            r#"{"2":"$1\né\n","0":["$1\né\n","$L1"]}"#
        );
    }

    #[test]
    fn references_and_special_values_are_resolved() {
        for (value, expected) in [
            (
                r#"["$@1","$L1","$1:props:n","$2:props:n"]"#,
                r#"[["$","p",null,{"n":1.0}],["$","p",null,{"n":1.0}],1.0,1.0]"#,
            ),
            (
                r#"["$$5","$D2020-01-02","$n12","$NaN","$undefined"]"#,
                r#"["$5","2020-01-02","12",null,null]"#,
            ),
            (
                r#"{"a":"$undefined","map":"$Q3","set":"$W3"}"#,
                r#"{"map":{"k":7},"set":[["k",7]]}"#,
            ),
            (
                r#"{"a":[1],"same":"$0:a","cycle":"$0"}"#,
                r#"{"a":[1],"same":[1],"cycle":null}"#,
            ),
            (
                r#"["$ff","$Sreact.suspense","$1:none","$0:3:x"]"#,
                r#"["$ff","$Sreact.suspense","$1:none","$0:3:x"]"#,
            ),
        ] {
            let stream =
                format!("0:{value}\n1:[\"$\",\"p\",null,{{\"n\":1.0}}]\n2:\"$1\"\n3:[[\"k\",7]]\n");
            assert_eq!(
                decode(stream.as_bytes())
                    .unwrap()
                    .0
                    .root()
                    .get("0")
                    .unwrap()
                    .text(),
                expected
            );
        }
    }

    #[test]
    fn a_broken_row_costs_only_itself() {
        let (json, broken) = decode(b"0:{oops\n1:true\nnonsense\n2:Tff,cut").unwrap();
        assert_eq!((json.into_text().as_str(), broken), (r#"{"1":true}"#, 3));
        assert!(rows("0:{oops\n").is_err());
    }

    #[test]
    fn rows_that_expand_meet_a_limit() {
        let doubling: String = (0..60)
            .map(|id| format!("{id:x}:[\"${0:x}\",\"${0:x}\"]\n", id + 1))
            .collect();
        let last = format!("3c:{}\n", quote(&"x".repeat(10_000)));
        assert_eq!(rows(&(doubling + &last)).unwrap_err(), Error::ExpandsTooFar);
        for link in ["[\"$NEXT\"]", "[[1,\"$QNEXT\"]]"] {
            let row = |id: usize| {
                format!(
                    "{id:x}:{}\n",
                    link.replace("NEXT", &format!("{:x}", id + 1))
                )
            };
            assert!(
                rows(&(0..5000).map(row).collect::<String>())
                    .unwrap_err()
                    .to_string()
                    .contains("deeper than 512")
            );
        }
    }

    #[test]
    fn space_before_a_chunk_does_not_shift_where_it_ends() {
        for spaces in 0..8 {
            let script = format!(
                "__next_f.push({}[1,\"日本\"]);__next_f.push([1,\"!\"])",
                " ".repeat(spaces)
            );
            assert_eq!(stream([&*script]).unwrap(), "日本!".as_bytes());
        }
    }
}
