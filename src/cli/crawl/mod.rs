//! `crawl`: writes its options as a job file, and runs or prints that.

pub mod inputs;
mod job_file;

pub use job_file::with_scheme;

use super::results::{BOM, CHANGES, FILES, FORMAT, KEY};
use super::run::{self, FAIL, OUT};
use super::{Args, Command, Exit, Flag, Result, print};
use crate::job::JobFile;
use std::io;

pub const MAIN: Flag = Flag {
    name: "main",
    value: "CSS",
    help: "The element to make Markdown of; body gives the whole page",
};
pub const RENDER: Flag = Flag {
    name: "render",
    value: "",
    help: "Load each page in the browser, and not only those that are empty without it",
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
            such as /docs/ or '*.pdf$'. A URL of - stands for the lines of standard input. \
            `si-agent inspect URL` finds the selectors. Headers and logins take a job file, which \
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
        RENDER,
        NO_RENDER,
        Flag {
            name: "click",
            value: "CSS",
            help: "In the browser, click this for as long as it brings more rows; may be repeated",
        },
        Flag {
            name: "each",
            value: "CSS",
            help: "Each match is a row",
        },
        Flag {
            name: "field",
            value: "NAME=CSS",
            help: "A column: a match's text, or with @href an attribute, and then filters such as ' | number'; may be repeated",
        },
        Flag {
            name: "table",
            value: "CSS",
            help: "Each row of these tables is a row, and their headers name the columns",
        },
        Flag {
            name: "from",
            value: "DATA",
            help: "Take rows from json or embedded data, by paths; without a field, with all their keys",
        },
        Flag {
            name: "open",
            value: "LINK",
            help: "Load the page that each row links to; the fields after this are that page's",
        },
        Flag {
            name: "pages",
            value: "FIRST[+STEP]",
            help: "Count {page} in a URL or in --post until the rows end",
        },
        Flag {
            name: "cursor",
            value: "PATH",
            help: "Take {page} from there in each response",
        },
        Flag {
            name: "while",
            value: "PATH",
            help: "Follow the cursor only while the value there is true",
        },
        Flag {
            name: "post",
            value: "TEXT",
            help: "Send this JSON or form, or that of @FILE, to each start URL",
        },
        Flag {
            name: "input",
            value: "[NAME=]FILE",
            help: "Fill placeholders such as {term} from a table, or from a file's lines",
        },
        Flag {
            name: "keep",
            value: "PATTERN",
            help: "Keep such responses as files; may be repeated",
        },
        Flag {
            name: "cache",
            value: "",
            help: "Keep the responses, and ask the site only for what has changed",
        },
        Flag {
            name: "fresh",
            value: "TIME",
            help: "As --cache, with no request for a page that is younger than 10m or 1h, say",
        },
        FORMAT,
        BOM,
        FILES,
        CHANGES,
        KEY,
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
        "si-agent crawl 'api.example/find?q={term}&page={page}' --input term=terms.txt --pages 1 --from json --each items",
    ],
    run: crawl,
};

fn crawl(args: &Args) -> Result {
    let file = job_file::of(args)?;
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

/// The job's `render`, if a flag gives it.
pub fn render_option(args: &Args) -> Result<Option<bool>> {
    match (args.has("render"), args.has("no-render")) {
        (true, true) => Err(Exit::Usage("give --render or --no-render, not both".into())),
        (false, false) => Ok(None),
        (render, _) => Ok(Some(render)),
    }
}
