//! Runs a crawl job with spider: one crawler for each site. Its argument is the job file.

use dom_query::Document;
use serde_json::{Value, json};
use spider::page::Page;
use spider::tokio::{self, sync::Semaphore, task::JoinSet};
use spider::website::Website;
use std::sync::Arc;

/// All at once take five times the memory. With so few a pace would set the time, so it keeps none.
static SITES_AT_ONCE: Semaphore = Semaphore::const_new(16);
/// More than a site has, so that no page is dropped before it is read.
const WAITING_PAGES: usize = 16;

#[tokio::main]
async fn main() {
    let path = std::env::args().nth(1).expect("name a job file");
    let job: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let input = Arc::new(job["input"].clone());
    let mut sites = JoinSet::new();
    for start in input["start"].as_array().unwrap() {
        sites.spawn(crawl(start.as_str().unwrap().to_owned(), input.clone()));
    }
    sites.join_all().await;
}

async fn crawl(start: String, input: Arc<Value>) {
    let _place = SITES_AT_ONCE.acquire().await;
    let mut site = Website::new(&start);
    site.with_respect_robots_txt(true)
        .with_whitelist_url(Some(vec![input["only"].as_str().unwrap().into()]));
    let mut pages = site.subscribe(WAITING_PAGES);
    let fetching = async {
        site.crawl().await;
        site.unsubscribe();
    };
    let printing = async {
        while let Ok(page) = pages.recv().await {
            print_rows(&page, input["rows"]["each"].as_str().unwrap());
        }
    };
    tokio::join!(fetching, printing);
}

fn print_rows(page: &Page, each: &str) {
    let document = Document::from(page.get_html());
    let mut rows = Vec::new();
    for element in document.select(each).iter() {
        let text = element.text();
        let words: Vec<_> = text.split_whitespace().collect();
        rows.push(json!({"text": words.join(" ")}));
    }
    println!("{}", json!({"url": page.get_url(), "rows": rows}));
}
