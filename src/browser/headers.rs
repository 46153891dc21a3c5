//! Adds a crawl's `headers` to the requests that the browser has paused. Which of them may go where is
//! the crawl's to say. A redirect is paused anew, so no header follows one by itself.

use url::Url;

use super::CrawlPolicy;
use super::devtools::events::{Header, PausedRequest};

/// All the headers that `request` is to be sent with. `None` if it stays as it is.
pub fn of(request: &PausedRequest, crawl: Option<&dyn CrawlPolicy>) -> Option<Vec<Header>> {
    let mut added = crawl?.headers_for(&Url::parse(&request.url).ok()?);
    // The browser does not disguise itself.
    added.retain(|(name, _)| name != "user-agent");
    if added.is_empty() {
        return None;
    }
    let mut headers = Vec::new();
    for (name, value) in &request.headers {
        let mut same_named = added.iter_mut();
        match same_named.find(|(ours, _)| ours.eq_ignore_ascii_case(name)) {
            Some((name, ours)) if name == "cookie" => *ours = format!("{ours}; {value}"),
            Some(_) => {}
            None => headers.push((name.clone(), value.clone())),
        }
    }
    let all = headers.into_iter().chain(added);
    Some(all.map(|(name, value)| Header { name, value }).collect())
}
