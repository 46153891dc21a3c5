//! `read`: prints one page as Markdown.

use super::crawl::{MAIN, NO_RENDER, RENDER, render_option, with_scheme};
use super::{Args, Command, Device, Exit, Flag, Interruption, Result, print, results};
use crate::base::cancel::Stop;
use crate::service::OnePage;

pub const READ: Command = Command {
    name: "read",
    operands: "URL",
    count: 1..=1,
    summary: "Print one page's main content as Markdown",
    about: "Leaves out the menus, banners and comments around the content, and puts the page's title, \
            author and dates above it as YAML front matter. It is a crawl of one page, so it obeys \
            robots.txt and the allowlist, and exits with 3 if the page could not be had.",
    flags: &[
        MAIN,
        RENDER,
        NO_RENDER,
        Flag {
            name: "json",
            value: "",
            help: "Print the page's item as JSON",
        },
    ],
    examples: &[
        "si-agent read docs.example/guide/",
        "si-agent read docs.example/guide/ --main body --json",
    ],
    run: read,
};

fn read(args: &Args) -> Result {
    let url = with_scheme(args.operand(0).trim());
    let file = OnePage::reading_job(&url, args.text("main").as_deref(), render_option(args)?)?;
    let device = Device::open()?;
    let interruption = Interruption::watch(Stop::Canceled)?;
    let page = OnePage::load(device, file, interruption.cancel.clone())?;
    let mut printed = Ok(());
    match (&page.item, page.markdown()) {
        (Some(item), _) if args.has("json") => print::document(format!("{item}\n").as_bytes())?,
        (_, Some(markdown)) => print::lines(&markdown)?,
        (_, None) if page.kind() == "text/html" => {
            printed = Err(Exit::Incomplete(
                "the page has no content of its own; if it is made of frames, `si-agent crawl URL --follow frame` reads them".into(),
            ));
        }
        (_, None) => {
            let kind = page.kind();
            printed = Err(Exit::Incomplete(format!(
                "the page is {kind}, which has no Markdown; `si-agent crawl URL --keep / --files DIR` saves it as it is"
            )));
        }
    }
    interruption
        .check()
        .and(results::conclude(page.verdict))
        .and(printed)
}
