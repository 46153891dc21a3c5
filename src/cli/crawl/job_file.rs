//! Writes the options of `crawl` as a job file. Checking that file is left to `job`.

use super::{inputs, render_option};
use crate::base::json::OrderedObject;
use crate::base::{clock, json_input};
use crate::cli::run::read_bytes;
use crate::cli::{Args, Exit, Result};
use crate::job::queries::PAGE;
use crate::job::render::MAX_REPEATS;
use crate::job::{MAX_FILE_BYTES, template};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Number, Value, json};
use std::ffi::OsStr;
use std::io;
use std::path::Path;

type Object = OrderedObject<'static>;

pub fn of(args: &Args) -> Result<Object> {
    let mut file = Object::default();
    add(&mut file, "type", Some("crawl"))?;
    add(&mut file, "input", Some(input(args)?))?;
    add(&mut file, "expect", args.has("fail").then(Object::default))?;
    Ok(file)
}

fn input(args: &Args) -> Result<Object> {
    let urls = start_urls(args)?;
    let post = args.text("post").map(post).transpose()?;
    let mut input = Object::default();
    add(&mut input, "start", Some(&urls))?;
    add(&mut input, "post", post.as_ref())?;
    add(&mut input, "paging", paging(args)?)?;
    add(&mut input, "follow", follow(args.all("follow")))?;
    add(&mut input, "sitemaps", args.has("sitemaps").then_some(true))?;
    for (flag, key) in [("only", "only"), ("except", "except"), ("keep", "files")] {
        add(&mut input, key, listed(args.all(flag)))?;
    }
    for (flag, key) in [
        ("max-pages", "maxPages"),
        ("max-depth", "maxDepth"),
        ("delay", "delayMs"),
    ] {
        let number = args.parsed(flag, |text| {
            text.trim()
                .parse::<Number>()
                .map_err(|_| "must be a number")
        })?;
        add(&mut input, key, number)?;
    }
    let extracts = args.list("extract", |name| Ok::<_, String>(name.to_owned()))?;
    add(&mut input, "extract", extracts)?;
    add(&mut input, "main", args.text("main"))?;
    add(&mut input, "render", render_option(args)?)?;
    add(&mut input, "steps", clicks(args.all("click")))?;
    add(&mut input, "cache", cache(args)?)?;
    add(&mut input, "rows", rows(args)?)?;
    add(&mut input, "inputs", inputs(args, &urls, post.as_deref())?)?;
    Ok(input)
}

/// An operand of `-` stands for the lines of standard input.
fn start_urls(args: &Args) -> Result<Vec<String>> {
    let mut urls = Vec::new();
    for operand in &args.operands {
        match operand == "-" {
            true => urls.extend(inputs::lines(&read_text(operand)?).map(with_scheme)),
            false => urls.push(with_scheme(operand.to_string_lossy().trim())),
        }
    }
    Ok(urls)
}

/// A URL that is only a placeholder gets its scheme from the value.
pub fn with_scheme(url: &str) -> String {
    let has_scheme = url
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
    let is_placeholder = template::names(url).any(|name| name.len() + "{}".len() == url.len());
    if has_scheme || is_placeholder {
        url.to_owned()
    } else {
        format!("https://{url}")
    }
}

fn post(written: String) -> Result<Box<RawValue>> {
    let text = match written.strip_prefix('@') {
        Some(path) => read_text(path.as_ref())?,
        None => written,
    };
    let text = text.trim();
    let is_object = text
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with('"'));
    let json = if is_object || text.starts_with('[') {
        serde_json::from_str(text)
    } else {
        to_raw_value(text)
    };
    json.map_err(|why| {
        Exit::Usage(format!(
            "--post: it starts like JSON, and is not valid: {why}. A placeholder needs quotes too, as in \"{{page}}\"."
        ))
    })
}

fn cache(args: &Args) -> Result<Option<Value>> {
    Ok(match args.parsed("fresh", clock::duration)? {
        Some(time) => Some(json!({"freshMs": time.as_millis() as u64})),
        None => args.has("cache").then_some(Value::Bool(true)),
    })
}

fn paging(args: &Args) -> Result<Option<Object>> {
    let numbers = args.parsed("pages", |text| {
        let (first, step) = text.split_once('+').unwrap_or((text, "1"));
        let numbers = first
            .trim()
            .parse::<u64>()
            .and_then(|first| Ok((first, step.trim().parse::<u64>()?)));
        numbers.map_err(|_| "must be FIRST or FIRST+STEP, as in 1 or 0+25")
    })?;
    let (first, step) = numbers.unzip();
    let mut paging = Object::default();
    add(&mut paging, "first", first)?;
    add(&mut paging, "step", step.filter(|&step| step != 1))?;
    add(&mut paging, "next", args.text("cursor"))?;
    add(&mut paging, "while", args.text("while"))?;
    Ok((!paging.is_empty()).then_some(paging))
}

/// A `--field` or a `--from` after `--open` is the opened page's.
fn rows(args: &Args) -> Result<Option<Object>> {
    let split = args.flags.iter().position(|(name, _)| *name == "open");
    let (of_list, of_opened) = args.flags.split_at(split.unwrap_or(args.flags.len()));
    let mut rows = Object::default();
    add(&mut rows, "table", args.text("table"))?;
    add(&mut rows, "each", args.text("each"))?;
    add_from_and_fields(&mut rows, of_list)?;
    if let Some(link) = args.text("open") {
        let mut open = Object::default();
        add(&mut open, "link", Some(link))?;
        add_from_and_fields(&mut open, of_opened)?;
        if open.get("fields").is_none() || args.all("open").len() > 1 {
            return Err(Exit::Usage(
                "--open is given once, with a --field after it for each value of the opened page"
                    .into(),
            ));
        }
        add(&mut rows, "open", Some(open))?;
    }
    if args.has("each") && rows.iter().count() == 1 {
        return Err(Exit::Usage(
            "--each needs a --field; --field text= takes each row's own text".into(),
        ));
    }
    Ok((!rows.is_empty()).then_some(rows))
}

fn add_from_and_fields(rows: &mut Object, flags: &[(&str, std::ffi::OsString)]) -> Result {
    let mut fields = Object::default();
    for (flag, value) in flags {
        let value = value.to_string_lossy();
        match (
            *flag,
            value
                .split_once('=')
                .filter(|(name, _)| !name.contains('[')),
        ) {
            ("from", _) => rows.set("from", &value).map_err(io::Error::from)?,
            ("field", Some((name, target))) => add(&mut fields, name.trim(), Some(target))?,
            ("field", None) => {
                return Err(Exit::Usage(
                    "--field: must be NAME=CSS, as in price=.price or link=a@href".into(),
                ));
            }
            _ => {}
        }
    }
    Ok(add(rows, "fields", (!fields.is_empty()).then_some(fields))?)
}

fn inputs(args: &Args, urls: &[String], post: Option<&RawValue>) -> Result<Option<Vec<Object>>> {
    let written = match &args.all("input")[..] {
        [] => return Ok(None),
        [one] => one.clone(),
        _ => {
            return Err(Exit::Usage(
                "--input is given once; put several values in the columns of one table".into(),
            ));
        }
    };
    let is_paged = args.has("pages") || args.has("cursor");
    let is_input = |name: &&str| !(name.contains('"') || (is_paged && *name == PAGE));
    let mut required: Vec<_> = urls
        .iter()
        .flat_map(|url| template::names(url))
        .filter(is_input)
        .collect();
    required.sort_unstable();
    required.dedup();
    // The braces in a GraphQL query look like placeholders too, so those of `post` need no column.
    let in_post = post
        .into_iter()
        .flat_map(|it| template::names(it.get()))
        .filter(is_input);
    let placeholders: Vec<_> = required.iter().copied().chain(in_post).collect();
    if placeholders.is_empty() {
        return Err(Exit::Usage(
            "--input needs a placeholder in a URL or in --post, as in ?q={term}".into(),
        ));
    }
    let (path, read) = match written
        .split_once('=')
        .filter(|_| !Path::new(&written).exists())
    {
        Some((name, path)) => (
            path,
            inputs::of_lines(name.trim(), &read_text(path.as_ref())?),
        ),
        None => (
            written.as_str(),
            inputs::of_table(&read_text(written.as_ref())?, &placeholders, &required),
        ),
    };
    read.map(Some)
        .map_err(|why| Exit::Usage(format!("{path}: {why}")))
}

fn read_text(path: &OsStr) -> Result<String> {
    let refusal = |why: String| Exit::Usage(format!("{}: {why}", Path::new(path).display()));
    let bytes = read_bytes(path).map_err(|why| refusal(why.to_string()))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(refusal(
            "it may be at most 64 MB; split it into several jobs".into(),
        ));
    }
    match json_input::text(&bytes) {
        Ok(text) if text.contains('\0') => Err(refusal(
            "it is no text, or UTF-16 without a byte-order mark; save it as CSV in UTF-8".into(),
        )),
        Ok(text) => Ok(text.into_owned()),
        Err(why) => Err(refusal(why.0)),
    }
}

fn clicks(selectors: Vec<String>) -> Option<Vec<Value>> {
    let click = |css| json!({"click": css, "optional": true, "repeat": MAX_REPEATS});
    (!selectors.is_empty()).then(|| selectors.iter().map(click).collect())
}

fn follow(values: Vec<String>) -> Option<Value> {
    let as_switch = values.concat().trim().to_ascii_lowercase().parse().ok();
    as_switch.map(Value::Bool).or_else(|| listed(values))
}

fn listed(values: Vec<String>) -> Option<Value> {
    (!values.is_empty()).then(|| values.into())
}

fn add(object: &mut Object, key: &str, value: Option<impl Serialize>) -> io::Result<()> {
    match value {
        Some(value) => Ok(object.push(key, &value)?),
        None => Ok(()),
    }
}
