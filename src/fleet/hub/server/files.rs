//! The files of the page for people, which anyone may get.

use super::reply::Reply;

/// Pairs the name of each file in `page` with its text.
macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../page/", $name))),)*] };
}

const FILES: &[(&str, &str)] = embed![
    "index.html",
    "actions.js",
    "address.js",
    "app.js",
    "clock.js",
    "compose/crawl.js",
    "compose/drafted.js",
    "compose/json.js",
    "compose/target.js",
    "dom.js",
    "filters.js",
    "hub.js",
    "icon.svg",
    "job-parts.js",
    "results/download.js",
    "results/item.js",
    "results/lists.js",
    "results/panel.js",
    "results/read.js",
    "session.js",
    "style.css",
    "table.js",
    "views/audit.js",
    "views/devices.js",
    "views/group.js",
    "views/job.js",
    "views/jobs.js",
    "views/new.js",
    "views/overview.js",
    "views/requests.js",
];

pub fn find(path: &str) -> Option<Reply> {
    let name = match path {
        "/" => "index.html",
        path => path.strip_prefix('/')?,
    };
    let &(_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(Reply::bytes(content_type, text))
}
