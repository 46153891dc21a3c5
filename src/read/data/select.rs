//! `select`: paths of dot-separated keys and indexes, with `*` for every item and `**` for any depth.

use crate::base::json::quote;
use std::collections::HashSet;

use super::Error;
use super::Node;
use super::output::{Output, Written};

/// One path gives its value, and several an object keyed by path, as compact JSON. What does not exist is `null`.
pub fn select(root: Node, paths: &[String]) -> Result<String, Error> {
    let write = |out: &mut Output, path: &String| {
        Ok(walk(out, root, &path.split('.').collect::<Vec<_>>())? || out.push("null")?)
    };
    let (mut out, mut seen) = (Output::default(), HashSet::new());
    match paths {
        [path] => write(&mut out, path),
        _ => out.object(
            paths
                .iter()
                .filter(|path| seen.insert(*path))
                .map(|path| (quote(path), path)),
            write,
        ),
    }?;
    Ok(out.into_text())
}

/// Whether the document has the place that `path` names, as far as its first `*`. The value there may
/// be `null`, which `select` also gives for what does not exist.
pub fn exists(root: Node, path: &str) -> bool {
    let mut node = root;
    for key in path
        .split('.')
        .take_while(|key| !key.is_empty() && !key.starts_with('*'))
    {
        match node.get(key) {
            Some(child) => node = child,
            None => return false,
        }
    }
    true
}

/// Recurses only at a `*`, so never deeper than the document.
fn walk(out: &mut Output, mut node: Node, path: &[&str]) -> Written {
    for (position, step) in path.iter().enumerate() {
        if !node.is_array() && !node.is_object() {
            return Ok(false);
        }
        out.count_steps(cost(node))?;
        match *step {
            "*" => {
                return out.array(node.values(), |out, item| {
                    walk(out, item, &path[position + 1..])
                });
            }
            "**" => {
                let found = reach(out, node, &path[position..])?;
                return out.array(found.into_iter(), |out, value| out.push(value.text()));
            }
            key => match node.get(key) {
                Some(child) => node = child,
                None => return Ok(false),
            },
        }
    }
    out.push(node.text())
}

/// Every value that the path reaches, once each and in document order. Each step maps a set of values to the next
/// set, so it costs one pass over the document however many `**` came before.
fn reach<'a>(out: &mut Output, start: Node<'a>, path: &[&str]) -> Result<Vec<Node<'a>>, Error> {
    let mut nodes = vec![start];
    for step in path {
        out.count_steps(1)?;
        let (mut next, mut covered) = (Vec::new(), 0);
        for node in nodes {
            match *step {
                "*" => next.extend(node.values()),
                "**" if node.span().start < covered => {}
                "**" => {
                    covered = node.span().end;
                    descend(node, &mut next);
                }
                key => next.extend(node.get(key)),
            }
        }
        out.count_steps(next.len() / 2)?;
        next.sort_by_key(|node| node.span().start);
        nodes = next;
    }
    Ok(nodes)
}

fn descend<'a>(node: Node<'a>, found: &mut Vec<Node<'a>>) {
    found.push(node);
    node.values().for_each(|child| descend(child, found));
}

fn cost(node: Node) -> usize {
    1 + node.values().count() / 4
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::read::data::Json;

    fn selected(json: &str, paths: &[&str]) -> Result<String, Error> {
        select(
            Json::parse(json).unwrap().root(),
            &paths
                .iter()
                .map(|path| path.to_string())
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn paths_select_as_documented() {
        let json = r#"{"rows":[{"n":1.0,"in":{"n":2}},{},"text"],"n":3,"by":{"z":[4],"a":[]}}"#;
        for (path, expected) in [
            ("rows.0.n", "1.0"),
            ("rows.*.n", "[1.0,null,null]"),
            ("by.*.*", "[[4],[]]"),
            ("rows.length", "null"),
            ("rows.2.0", "null"),
            ("n.*", "null"),
            ("**.n", "[1.0,2,3]"),
            ("**.**.n", "[1.0,2,3]"),
            ("**.rows.*.n", "[1.0]"),
            ("rows.*.**.n", "[[1.0,2],[],null]"),
            ("**.none", "[]"),
        ] {
            assert_eq!(selected(json, &[path]).as_deref(), Ok(expected), "{path}");
        }
        assert_eq!(
            selected(json, &["n", "\"x", "n"]).unwrap(),
            r#"{"n":3,"\"x":null}"#
        );
    }

    #[test]
    fn nested_double_stars_stay_cheap_and_their_output_has_a_limit() {
        let nested = |leaf: &str| format!("{}{leaf}{}", "{\"a\":".repeat(400), "}".repeat(400));
        assert_eq!(
            selected(&nested("{\"b\":1}"), &[&("**.a.".repeat(100) + "b")]).unwrap(),
            "[1]"
        );
        let large = nested(&quote(&"x".repeat(1 << 20)));
        assert_eq!(
            selected(&large, &["**.a"]).unwrap_err(),
            Error::ExpandsTooFar
        );
    }

    #[test]
    fn random_paths_agree_with_a_naive_walk() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let value = random_value(&mut random, 4);
            let path: Vec<_> = (0..random.usize(1..5))
                .map(|_| ["a", "b", "0", "1", "*", "**"][random.usize(..6)])
                .collect();
            let got = selected(&value.to_string(), &[&path.join(".")]).unwrap();
            assert_eq!(got, naive(&value, &path).to_string(), "{path:?} in {value}");
        }
    }

    fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        match if depth == 0 { 0 } else { random.u8(..5) } {
            0 => json!(random.u16(..)),
            1 | 2 => (0..random.u8(..4))
                .map(|_| random_value(random, depth - 1))
                .collect(),
            _ => ["0", "a", "b"]
                .iter()
                .take(random.usize(..4))
                .map(|k| (*k, random_value(random, depth - 1)))
                .collect(),
        }
    }

    fn children(value: &Value) -> Vec<(String, &Value)> {
        match value {
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
            Value::Object(entries) => entries
                .iter()
                .map(|(key, item)| (key.clone(), item))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn naive(value: &Value, path: &[&str]) -> Value {
        match path {
            [] => value.clone(),
            _ if !value.is_array() && !value.is_object() => Value::Null,
            ["*", rest @ ..] => children(value)
                .iter()
                .map(|child| naive(child.1, rest))
                .collect(),
            ["**", ..] => Value::Array(everywhere(value, &[], path)),
            [key, rest @ ..] => children(value)
                .iter()
                .find(|c| c.0 == *key)
                .map_or(Value::Null, |c| naive(c.1, rest)),
        }
    }

    /// Tries the pattern on the address of every value.
    fn everywhere(value: &Value, address: &[String], pattern: &[&str]) -> Vec<Value> {
        let own = fits(address, pattern).then(|| value.clone());
        let below = |(key, child)| everywhere(child, &[address, &[key]].concat(), pattern);
        own.into_iter()
            .chain(children(value).into_iter().flat_map(below))
            .collect()
    }

    fn fits(address: &[String], pattern: &[&str]) -> bool {
        match (address, pattern) {
            (_, ["**", rest @ ..]) => (0..=address.len()).any(|skip| fits(&address[skip..], rest)),
            ([key, keys @ ..], [step, rest @ ..]) => {
                (*step == "*" || step == key) && fits(keys, rest)
            }
            _ => address.is_empty() && pattern.is_empty(),
        }
    }
}
