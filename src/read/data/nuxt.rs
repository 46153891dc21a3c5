//! The payload of Nuxt 3 and later. It is in `devalue`'s format: a flat array of values that name each other by
//! index, the root first.

use crate::base::json::quote;
use std::collections::{HashMap, HashSet};

use super::Error;
use super::output::{Output, Written};
use super::{Json, Node};

const UNDEFINED: i64 = -1;
const HOLE: i64 = -2;
const NEGATIVE_INFINITY: i64 = -5;
const NAN: i64 = -3;
const NEGATIVE_ZERO: i64 = -6;
const SPARSE_ARRAY: &str = "-7";

pub fn decode(payload: &str) -> Result<Json, Error> {
    let flat = Json::parse(payload)?;
    if !flat.root().is_array() {
        return Err(Error::NotNuxt);
    }
    let slots: Vec<Node> = flat.root().values().collect();
    let mut decoder = Decoder {
        entered: vec![false; slots.len()],
        slots,
    };
    Output::decode(|out| decoder.slot(out, 0))
}

/// `{...inline, ...file}`, which is how Nuxt adds a page's `_payload.json`.
pub fn merge(inline: &Json, file: &Json) -> Result<Json, Error> {
    if !file.root().is_object() {
        return Err(Error::NotNuxt);
    }
    let entries = || {
        inline
            .root()
            .entries()
            .chain(file.root().entries())
            .map(|(key, value)| (key.text(), value))
    };
    let (last, mut seen): (HashMap<_, _>, _) = (entries().collect(), HashSet::new());
    let mut out = Output::default();
    let merged = entries()
        .filter(|(key, _)| seen.insert(*key))
        .map(|(key, _)| (key, last[key]));
    out.object(merged, |out, value| out.push(value.text()))?;
    Json::parse(&out.into_text())
}

struct Decoder<'a> {
    slots: Vec<Node<'a>>,
    /// The slots being written: meeting one again is a cycle.
    entered: Vec<bool>,
}

impl<'a> Decoder<'a> {
    fn reference(&mut self, out: &mut Output, index: Node) -> Written {
        out.count_steps(1)?;
        match index.text().parse().map_err(|_| Error::NotNuxt)? {
            UNDEFINED | HOLE => Ok(false),
            NEGATIVE_INFINITY..=NAN => out.push("null"),
            NEGATIVE_ZERO => out.push("0"),
            index => self.slot(out, usize::try_from(index).map_err(|_| Error::NotNuxt)?),
        }
    }

    fn slot(&mut self, out: &mut Output, index: usize) -> Written {
        let value = *self.slots.get(index).ok_or(Error::NotNuxt)?;
        if std::mem::replace(&mut self.entered[index], true) {
            return out.push("null");
        }
        let written = out.nested(|out| match value.values().next() {
            _ if value.is_object() => out.object(
                value.entries().map(|(key, item)| (key.text(), item)),
                |out, item| self.reference(out, item),
            ),
            Some(tag) if tag.is_string() || tag.text() == SPARSE_ARRAY => {
                let parts: Vec<Node> = value.values().skip(1).collect();
                out.count_steps(parts.len())?;
                self.tagged(out, tag.text().trim_matches('"'), &parts)
            }
            Some(_) => out.array(value.values(), |out, item| self.reference(out, item)),
            None => out.push(value.text()),
        });
        self.entered[index] = false;
        written
    }

    fn tagged(&mut self, out: &mut Output, tag: &str, parts: &[Node<'a>]) -> Written {
        match (tag, parts) {
            ("Set", _) => out.array(parts.iter(), |out, item| self.reference(out, *item)),
            ("Map" | "null", _) => self.pairs(out, parts),
            (SPARSE_ARRAY, [length, pairs @ ..]) => self.sparse(out, *length, pairs),
            // Nuxt's wrappers (Ref, Reactive, NuxtError...) and an application's own types hold one value.
            (_, [inner, ..]) => match self.leaf(tag, *inner) {
                Some(json) if json.is_empty() => Ok(false),
                Some(json) => out.push(&json),
                None => self.reference(out, *inner),
            },
            (_, []) => Err(Error::NotNuxt),
        }
    }

    /// The JSON of a tagged value that refers to no other; empty for `undefined`.
    fn leaf(&self, tag: &str, inner: Node) -> Option<String> {
        let target = inner
            .text()
            .parse()
            .ok()
            .and_then(|index: usize| self.slots.get(index));
        Some(match tag {
            "EmptyRef" | "EmptyShallowRef" => match target?.text() {
                r#""_""# => "",
                r#""0""# => "0",
                r#""0n""# => r#""0""#,
                r#""\"\"""# => r#""""#,
                r#""false""# => "false",
                _ => "null",
            }
            .to_owned(),
            "RegExp" => quote(&format!("/{}/", inner.as_str()?)),
            "Date" if inner.text() == "\"\"" => "null".to_owned(),
            // Older versions write a boxed primitive in place, newer ones by index.
            "Object" if target.is_none_or(|value| value.is_array() || value.is_object()) => {
                inner.text().to_owned()
            }
            // Date, BigInt, URL and the like are their text.
            _ if inner.is_string() => inner.text().to_owned(),
            _ => return None,
        })
    }

    /// A `Map`, whose keys are references, or an object without a prototype, whose keys are strings.
    fn pairs(&mut self, out: &mut Output, parts: &[Node]) -> Written {
        let mut entries = Vec::new();
        for pair in parts.chunks_exact(2) {
            let key = pair[0];
            let key = out.write_apart(|out| {
                if key.is_string() {
                    out.push(key.text())
                } else {
                    self.reference(out, key)
                }
            })?;
            entries.push((key, pair[1]));
        }
        out.object(entries.into_iter(), |out, item| self.reference(out, item))
    }

    fn sparse(&mut self, out: &mut Output, length: Node, pairs: &[Node]) -> Written {
        let length: u32 = length.text().parse().map_err(|_| Error::NotNuxt)?;
        out.count_steps(length.min(u32::MAX / 2) as usize)?;
        let items: HashMap<u32, Node> = pairs
            .chunks_exact(2)
            .filter_map(|pair| Some((pair[0].text().parse().ok()?, pair[1])))
            .collect();
        out.array(0..length, |out, index| {
            items
                .get(&index)
                .map_or(Ok(false), |item| self.reference(out, *item))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(payload: &str) -> Result<String, Error> {
        decode(payload).map(Json::into_text)
    }

    #[test]
    fn values_become_plain_json() {
        for (payload, expected) in [
            (
                r#"[["Reactive",1],{"z":2,"a":2,"gone":-1},["Ref",3],1.50]"#,
                r#"{"z":1.50,"a":1.50}"#,
            ),
            (r#"[[-1,-2,-3,-4,-5,-6]]"#, "[null,null,null,null,null,0]"),
            (
                r#"[[1,2],["Date","2020-01-02T00:00:00.000Z"],["Date",""]]"#,
                r#"["2020-01-02T00:00:00.000Z",null]"#,
            ),
            (
                r#"[["Map",1,2,3,1],7,["Set",1,3],"k"]"#,
                r#"{"7":[7,"k"],"k":7}"#,
            ),
            (
                r#"[[1,2],["BigInt","90071992547409931"],["RegExp","a\\d","g"]]"#,
                r#"["90071992547409931","/a\\d/"]"#,
            ),
            (
                r#"[["null","a",1],["Money",2],{"cents":3},5]"#,
                r#"{"a":{"cents":5}}"#,
            ),
            (
                r#"[{"a":1,"b":3},["EmptyRef",2],"_",["EmptyShallowRef",4],"false"]"#,
                r#"{"b":false}"#,
            ),
            (
                r#"[[1,3],["EmptyRef",2],"\"\"",["EmptyRef",4],"0n"]"#,
                r#"["","0"]"#,
            ),
            (r#"[[-7,4,2,1],"x"]"#, r#"[null,null,"x",null]"#),
            (
                r#"[{"self":0,"kids":1},[2,2],{"parent":0}]"#,
                r#"{"self":null,"kids":[{"parent":null},{"parent":null}]}"#,
            ),
        ] {
            assert_eq!(plain(payload).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_malformed_payload_is_refused() {
        for payload in [
            "{}",
            "[]",
            "[[9]]",
            r#"[{"a":"b"}]"#,
            "[[0.5]]",
            r#"[["Ref"]]"#,
            "[[-9]]",
        ] {
            assert_eq!(plain(payload), Err(Error::NotNuxt), "{payload}");
        }
    }

    #[test]
    fn a_payload_that_expands_meets_a_limit() {
        let chain = |length, link: fn(usize) -> String, last: &str| {
            format!("[{}{last}]", (1..=length).map(link).collect::<String>())
        };
        let doubling = chain(
            60,
            |next| format!("[{next},{next}],"),
            &quote(&"x".repeat(10_000)),
        );
        assert_eq!(plain(&doubling).unwrap_err(), Error::ExpandsTooFar);
        let links: [fn(usize) -> String; 3] = [
            |next| format!("[{next}],"),
            |next| format!("[\"Ref\",{next}],"),
            |next| format!("[\"Map\",-1,{next}],"),
        ];
        for link in links {
            assert!(
                plain(&chain(50_000, link, "0"))
                    .unwrap_err()
                    .to_string()
                    .contains("deeper than 512")
            );
        }
        assert!(
            plain("[[-7,4000000000]]")
                .unwrap_err()
                .to_string()
                .contains("steps")
        );
    }

    #[test]
    fn the_payload_file_wins_and_keys_keep_their_place() {
        let [inline, file] =
            [r#"{"a":1,"b":2}"#, r#"{"c":3,"a":4}"#].map(|text| Json::parse(text).unwrap());
        assert_eq!(
            merge(&inline, &file).unwrap().into_text(),
            r#"{"a":4,"b":2,"c":3}"#
        );
    }
}
