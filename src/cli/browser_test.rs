//! `browser-test`: one page, and a summary that helps to write its job.

use super::{Args, Command, Device, Exit, Flag, Interruption, Result, print};
use crate::base::Halt;
use crate::base::cancel::Stop;
use crate::base::text::{did_you_mean, excerpt, printable};
use crate::base::{KB, MB};
use crate::home::files;
use crate::job::browser::{Capture, Css, EXTRACTS, MAX_WAIT_MS, Page};
use crate::job::steps::{Click, PageStep};
use crate::read::data::{Json, Node};
use crate::read::{Dataset, Extract};
use crate::rules::pattern::UrlPattern;
use crate::rules::policy::Access;
use crate::run::browser::PageResult;
use crate::run::{self, Context};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// How many keys or types the summary names for an extract.
const SHOWN_NAMES: usize = 12;

pub const BROWSER_TEST: Command = Command {
    name: "browser-test",
    operands: "URL",
    count: 1..=1,
    summary: "Load one page in the browser and show what it offers",
    about: "The page loads as in a browser job, with every extract and full network access. robots.txt applies; the \
            pace does not. Exits 1 if the page has an error.",
    flags: &[
        Flag {
            name: "selector",
            value: "CSS",
            help: "Wait for an element",
        },
        Flag {
            name: "click",
            value: "CSS",
            help: "Click an element, after --selector; may be repeated",
        },
        Flag {
            name: "capture",
            value: "REGEX",
            help: "Keep the responses whose URL matches",
        },
        Flag {
            name: "wait",
            value: "MS",
            help: "Wait so much longer before extracting, up to 20000",
        },
        Flag {
            name: "scroll",
            value: "",
            help: "Scroll to the bottom first",
        },
        Flag {
            name: "select",
            value: "EXTRACT:PATH",
            help: "Print that part instead of the summary; may be repeated",
        },
        Flag {
            name: "screenshot",
            value: "FILE",
            help: "Save the window as a PNG",
        },
        Flag {
            name: "json",
            value: "",
            help: "Print the page's result object",
        },
    ],
    examples: &[
        "si-agent browser-test https://www.example.com/products --selector main --capture api/products --scroll",
        "si-agent browser-test https://www.example.com/products --select 'nextData:**.price'",
    ],
    run,
};

fn run(args: &Args) -> Result {
    let page = page(args)?;
    let mut selectors = Vec::new();
    if let Some(css) = &page.wait_for_selector {
        selectors.push(Css::at("--selector", css));
    }
    for step in &page.steps {
        selectors.extend(step.css().map(|css| Css::at("--click", css)));
    }
    let Device { home, settings } = Device::open()?;
    let interruption = Interruption::watch(Stop::Canceled)?;
    let mut context = Context::new(home, settings, interruption.cancel.clone(), None);
    context.access = Access::default();
    let mut result = match run::browser::try_page(&page, &selectors, &context) {
        Ok(result) => result,
        Err(Halt::Stopped(_)) => return interruption.check(),
        Err(Halt::Failed(why)) => return Err(Exit::Failed(why.to_string())),
        Err(Halt::Machine(error)) => return Err(error.into()),
    };
    let saved = match args.path("screenshot") {
        Some(path) => save_screenshot(&mut result, path),
        None => Ok(()),
    };
    if args.has("json") {
        print::json(&result)?;
    } else if page.recipe.select.is_empty() {
        print::text(&summary(&result))?;
    } else {
        for (extract, _) in &page.recipe.select {
            if let Some(part) = result.extracts.get(extract.name()) {
                print::json(part)?;
            }
        }
    }
    let Some(failure) = result.failure else {
        return saved;
    };
    let name = json!(failure.name);
    let name = name.as_str().unwrap_or("error");
    Err(Exit::Failed(format!("{name}: {}", failure.detail)))
}

fn page(args: &Args) -> Result<Page> {
    let Some(mut page) = Page::plain(&args.operand(0)) else {
        return Err(Exit::Usage("URL: must be a whole http or https URL".into()));
    };
    page.wait_for_selector = args.text("selector");
    for css in args.all("click") {
        page.steps.push(PageStep::Click(Click {
            css,
            is_optional: false,
            repeat: None,
        }));
    }
    page.scroll = args.has("scroll");
    page.recipe.select = selections(args)?;
    if let Some(ms) = args.text("wait") {
        page.wait = wait(&ms)?;
    }
    if let Some(pattern) = args.text("capture") {
        let pattern = UrlPattern::parse(&pattern);
        let pattern = pattern.map_err(|why| Exit::Usage(format!("--capture: {why}")))?;
        page.capture = Some(Capture::of(pattern));
    }
    page.recipe.extract = Dataset::EMBEDDED.map(Extract::Data).into();
    page.recipe.extract.push(Extract::Html);
    if args.has("screenshot") {
        page.recipe.extract.push(Extract::Screenshot);
    }
    Ok(page)
}

fn wait(ms: &str) -> Result<Duration> {
    let rule = match ms.trim().parse::<u64>() {
        Ok(ms) if ms <= MAX_WAIT_MS.into() => return Ok(Duration::from_millis(ms)),
        Ok(_) => format!("at most {MAX_WAIT_MS}"),
        Err(_) => "must be a number of milliseconds".to_owned(),
    };
    Err(Exit::Usage(format!("--wait: {rule}")))
}

/// The paths of `--select`, by extract.
fn selections(args: &Args) -> Result<Vec<(Dataset, Vec<String>)>> {
    let names = Dataset::EMBEDDED.map(Dataset::name);
    let mut selections = Vec::from(Dataset::EMBEDDED.map(|extract| (extract, Vec::new())));
    for option in args.all("select") {
        let misused = |hint: &str| {
            let names = names.join(", ");
            Exit::Usage(format!(
                "--select: must be EXTRACT:PATH, with one of {names}{hint}"
            ))
        };
        let parts = option.split_once(':').filter(|(_, path)| !path.is_empty());
        let (name, path) = parts.ok_or_else(|| misused(""))?;
        let mut known = selections.iter_mut();
        let named = known.find(|(extract, _)| extract.name().eq_ignore_ascii_case(name));
        let (_, paths) = named.ok_or_else(|| misused(&did_you_mean(name, names)))?;
        paths.push(path.to_owned());
    }
    selections.retain(|(_, paths)| !paths.is_empty());
    Ok(selections)
}

fn save_screenshot(result: &mut PageResult, path: &Path) -> Result {
    let json = result.extracts.remove(Extract::Screenshot.name());
    let base64 = json.and_then(|json| serde_json::from_str::<String>(json.get()).ok());
    let png = base64.and_then(|base64| BASE64_STANDARD.decode(base64).ok());
    let png = png.ok_or_else(|| Exit::Failed("the page gave no screenshot".into()))?;
    Ok(fs::write(path, png).map_err(files::about(path))?)
}

fn summary(result: &PageResult) -> String {
    let mut text = String::new();
    let mut line = |name: &str, about: &str| text += &format!("{name:<12}{}\n", printable(about));
    line("status", &result.status.to_string());
    line("final URL", &result.final_url);
    for extract in EXTRACTS {
        if let Some(json) = result.extracts.get(extract.name()) {
            let cut = cut_note(extract == Extract::Html && result.truncated);
            line(extract.name(), &(describe(extract, json.get()) + cut));
        }
    }
    let captures = result.captures.take();
    line("captures", &captures.len().to_string());
    for capture in captures {
        let size = size(capture.body.len()) + cut_note(capture.truncated);
        line(
            "",
            &format!("{}  {}  ({size})", capture.status, capture.url),
        );
    }
    let flight = result.extracts.get(Dataset::NextFlight.name());
    if flight.is_some_and(|json| json.get() != "null") {
        text += "\nThis is a Next.js App Router page. Its data is in nextFlight, which a job must \
                 name in \"extract\".\nLook for a key with --select 'nextFlight:**.KEY'.\n";
    }
    text
}

fn cut_note(is_cut: bool) -> &'static str {
    if is_cut { ", cut" } else { "" }
}

fn describe(extract: Extract, json: &str) -> String {
    if json == "null" || json == "[]" {
        return "none".into();
    }
    let Ok(parsed) = Json::parse(json) else {
        return size(json.len());
    };
    let root = parsed.root();
    let (label, names): (_, Vec<Node>) = match extract {
        Extract::Html => return size(root.as_str().unwrap_or_default().len()),
        Extract::Data(Dataset::JsonLd) => (
            "types",
            root.values()
                .filter_map(|script| script.get("@type"))
                .collect(),
        ),
        _ => ("keys", root.entries().map(|(key, _)| key).collect()),
    };
    let mut parts = vec![size(json.len())];
    if root.is_array() {
        parts.push(format!("items: {}", root.values().count()));
    }
    if !names.is_empty() {
        let shown = names
            .iter()
            .take(SHOWN_NAMES)
            .map(|name| excerpt(&name.as_str().unwrap_or(name.text().into())));
        let more =
            (names.len() > SHOWN_NAMES).then(|| format!("and {} more", names.len() - SHOWN_NAMES));
        parts.push(format!(
            "{label}: {}",
            shown.chain(more).collect::<Vec<_>>().join(", ")
        ));
    }
    parts.join("; ")
}

fn size(bytes: usize) -> String {
    match bytes {
        ..KB => format!("{bytes} bytes"),
        KB..MB => format!("{:.1} KB", bytes as f64 / KB as f64),
        _ => format!("{:.1} MB", bytes as f64 / MB as f64),
    }
}
