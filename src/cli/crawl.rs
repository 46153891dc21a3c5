//! `crawl`: writes its options as a job file, and runs or prints that.

use super::results::{FILES, FORMAT};
use super::run::{self, FAIL, OUT};
use super::{Args, Command, Exit, Flag, Result, print};
use crate::base::json::OrderedObject;
use crate::job::JobFile;
use serde::Serialize;
use serde_json::{Number, Value};
use std::io;

pub const MAIN: Flag = Flag {
    name: "main",
    value: "CSS",
    help: "The element to make Markdown of; body gives the whole page",
};
pub const NO_RENDER: Flag = Flag {
    name: "no-render",
    value: "",
    help: "Read each page as it is served, and never in a browser",
};

pub const CRAWL: Command = Command {
    name: "crawl",
    operands: "URL...",
    count: 1..=usize::MAX,
    summary: "Crawl a site into a table, Markdown or files",
    about: "Starts at each URL (https unless it says otherwise), follows the links that stay on its \
            host, and gives each page as Markdown, or as rows if there are fields. It obeys \
            robots.txt and waits a second between requests. A PATTERN is a robots.txt path rule, \
            such as /docs/ or '*.pdf$'. Headers, logins and JSON APIs take a job file, which \
            --print-job starts for you.",
    flags: &[
        Flag {
            name: "follow",
            value: "CSS",
            help: "Follow only these links, or none with false; may be repeated",
        },
        Flag {
            name: "sitemaps",
            value: "",
            help: "Take the pages from the site's sitemaps",
        },
        Flag {
            name: "only",
            value: "PATTERN",
            help: "Go only to such paths; may be repeated",
        },
        Flag {
            name: "except",
            value: "PATTERN",
            help: "Keep away from such paths; may be repeated",
        },
        Flag {
            name: "max-pages",
            value: "N",
            help: "Stop after so many pages (default 1000)",
        },
        Flag {
            name: "max-depth",
            value: "N",
            help: "Follow at most so many links in a row",
        },
        Flag {
            name: "delay",
            value: "MS",
            help: "Wait so long between requests, 250 at least",
        },
        Flag {
            name: "extract",
            value: "LIST",
            help: "Of markdown, metadata, links, body, json, jsonLd, nextData, nextFlight and nuxtData",
        },
        MAIN,
        NO_RENDER,
        Flag {
            name: "each",
            value: "CSS",
            help: "Each match is a row",
        },
        Flag {
            name: "field",
            value: "NAME=CSS",
            help: "A column: the text of a match, or with @href an attribute; may be repeated",
        },
        Flag {
            name: "keep",
            value: "PATTERN",
            help: "Keep such responses as files; may be repeated",
        },
        FORMAT,
        FILES,
        OUT,
        FAIL,
        Flag {
            name: "print-job",
            value: "",
            help: "Print the job file instead of running it",
        },
    ],
    examples: &[
        "si-agent crawl docs.example/guide/ --only /guide/ --files guide",
        "si-agent crawl shop.example/pans --follow 'a[rel=next]' --each .product --field name=h2 --field link=a@href --format csv",
    ],
    run: crawl,
};

fn crawl(args: &Args) -> Result {
    let mut file = OrderedObject::default();
    add(&mut file, "type", Some("crawl"))?;
    add(&mut file, "input", Some(input(args)?))?;
    add(
        &mut file,
        "expect",
        args.has("fail").then(OrderedObject::default),
    )?;
    let text = serde_json::to_vec(&file).map_err(io::Error::from)?;
    let checked = JobFile::parse(&text)?;
    for warning in &checked.warnings {
        log::warn!("{warning}");
    }
    if args.has("print-job") {
        print::json(&file)
    } else {
        run::run_job(checked, args)
    }
}

fn input(args: &Args) -> Result<OrderedObject<'static>> {
    let urls = (0..args.operands.len()).map(|index| with_scheme(args.operand(index).trim()));
    let mut input = OrderedObject::default();
    add(&mut input, "start", Some(urls.collect::<Vec<_>>()))?;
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
                .map_err(|_| "must be a number".to_owned())
        })?;
        add(&mut input, key, number)?;
    }
    let extracts = args.all("extract").join(",");
    let extracts = extracts.split(',').filter(|name| !name.trim().is_empty());
    add(
        &mut input,
        "extract",
        args.has("extract").then(|| extracts.collect::<Vec<_>>()),
    )?;
    add(&mut input, "main", args.text("main"))?;
    add(&mut input, "render", render_option(args))?;
    if args.has("each") || args.has("field") {
        add(&mut input, "rows", Some(rows(args)?))?;
    }
    Ok(input)
}

fn rows(args: &Args) -> Result<OrderedObject<'static>> {
    let mut fields = OrderedObject::default();
    for field in args.all("field") {
        let Some((name, selector)) = field
            .split_once('=')
            .filter(|(name, _)| !name.contains('['))
        else {
            return Err(Exit::Usage(
                "--field: must be NAME=CSS, as in price=.price or link=a@href".into(),
            ));
        };
        add(&mut fields, name.trim(), Some(selector))?;
    }
    if fields.is_empty() {
        return Err(Exit::Usage(
            "--each needs a --field; --field text= takes each row's own text".into(),
        ));
    }
    let mut rows = OrderedObject::default();
    add(&mut rows, "each", args.text("each"))?;
    add(&mut rows, "fields", Some(fields))?;
    Ok(rows)
}

/// The job's `render`, if a flag gives it.
pub fn render_option(args: &Args) -> Option<bool> {
    args.has("no-render").then_some(false)
}

pub fn with_scheme(url: &str) -> String {
    let has_scheme = url
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
    if has_scheme {
        url.to_owned()
    } else {
        format!("https://{url}")
    }
}

fn follow(values: Vec<String>) -> Option<Value> {
    let as_switch = values.concat().trim().to_ascii_lowercase().parse().ok();
    as_switch.map(Value::Bool).or_else(|| listed(values))
}

fn listed(values: Vec<String>) -> Option<Value> {
    (!values.is_empty()).then(|| values.into())
}

fn add(object: &mut OrderedObject, key: &str, value: Option<impl Serialize>) -> io::Result<()> {
    match value {
        Some(value) => Ok(object.push(key, &value)?),
        None => Ok(()),
    }
}
