use super::state::Refusal;
use super::*;
use crate::job::JobFile;
use serde_json::{Value, json};
use std::collections::BTreeMap;

fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn subject(has_rows: bool, keys: &[&str]) -> Subject {
    let rows = has_rows.then(|| json!({"each": "li", "fields": {"name": "b", "price": "u"}}));
    let file = json!({"type": "crawl", "input": {"start": "http://a/", "rows": rows}});
    let job = JobFile::parse(file.to_string().as_bytes()).unwrap().job;
    Subject::of(&job, keys.iter().map(|it| it.to_string()).collect()).unwrap()
}

/// Returns the news, and renews `state`.
fn compare(
    subject: &Subject,
    state: &mut Vec<u8>,
    items: &[Value],
    coverage: Coverage,
    files: Option<&Path>,
) -> Vec<Value> {
    let old = State::load(file_of(state), subject).unwrap().index;
    let items = String::from_iter(items.iter().map(|item| format!("{item}\n")));
    let comparison = Comparison::new(subject, old, file_of(items.as_bytes()), coverage).unwrap();
    let mut news = Vec::new();
    state.clear();
    comparison
        .write(&mut news, state, files, &[], BTreeSet::new())
        .unwrap();
    let news = String::from_utf8(news).unwrap();
    news.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn page(path: &str, markdown: &str) -> Value {
    let url = format!("http://a/{path}");
    json!({"url": url, "finalUrl": url, "status": 200, "markdown": markdown})
}

fn answering(path: &str, status: u16) -> Value {
    json!({"url": format!("http://a/{path}"), "status": status})
}

fn listing(rows: Value) -> [Value; 1] {
    [json!({"url": "http://a/", "status": 200, "rows": rows})]
}

fn kinds(news: &[Value]) -> Vec<String> {
    news.iter()
        .map(|it| {
            format!("{} {}", it["change"], it["url"])
                .replace('"', "")
                .replace("http://a", "")
        })
        .collect()
}

/// A list of ten pages, each of which links to the next. Its rows have prices by name.
type Site = BTreeMap<u32, u32>;

/// The site's items after a random fault, and what the job knows of that.
fn crawl(site: &Site, random: &mut fastrand::Rng) -> (Vec<Value>, Coverage) {
    let rows: Vec<_> = site
        .iter()
        .map(|(name, price)| json!({"name": name, "price": price}))
        .collect();
    let pages = rows.chunks(5).enumerate();
    let mut items: Vec<_> = pages
        .map(|(n, rows)| json!({"url": format!("http://a/{n}"), "status": 200, "rows": rows}))
        .collect();
    let at = random.usize(..items.len());
    let fault = random.u8(..8);
    if fault < 3 {
        items.truncate(at);
    }
    let coverage = match fault {
        0 => Coverage::Part,
        1 | 2 => {
            items.push(answering(&at.to_string(), 503));
            // `expect.maxErrors` makes a failed page no gap.
            if fault == 1 {
                Coverage::WithGaps
            } else {
                Coverage::Whole
            }
        }
        3 => {
            let rows = items[at]["rows"].as_array_mut().unwrap();
            rows.iter_mut().for_each(|row| row["price"] = Value::Null);
            Coverage::WithGaps
        }
        _ => Coverage::Whole,
    };
    (items, coverage)
}

#[test]
fn after_random_edits_faults_and_crashes_the_news_adds_up_to_the_site() {
    let subject = subject(true, &["name"]);
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut site: Site = (0..30).map(|name| (name, 1)).collect();
        let (mut state, mut told) = (Vec::new(), BTreeMap::new());
        let mut whole_runs = 0;
        for _ in 0..60 {
            site.insert(random.u32(..50), random.u32(..5));
            site.remove(&random.u32(1..50));
            let (items, coverage) = crawl(&site, &mut random);
            let mut next_state = state.clone();
            let news = compare(&subject, &mut next_state, &items, coverage, None);
            // A crash before the news is written leaves the state as it was.
            if random.u8(..6) == 0 {
                continue;
            }
            state = next_state;
            for change in news {
                let name = change["row"]["name"].as_u64().unwrap() as u32;
                let price = change["row"]["price"].as_u64().map(|it| it as u32);
                match change["change"].as_str().unwrap() {
                    "removed" => assert!(
                        !site.contains_key(&name) && told.remove(&name).is_some(),
                        "seed {seed}: {change}"
                    ),
                    kind => assert_eq!(
                        told.insert(name, price).is_none(),
                        kind == "added",
                        "seed {seed}: {change}"
                    ),
                }
            }
            if coverage == Coverage::Whole && items.iter().all(|item| item["status"] == 200) {
                assert_eq!(
                    told,
                    site.iter()
                        .map(|(&name, &price)| (name, Some(price)))
                        .collect(),
                    "seed {seed}"
                );
                whole_runs += 1;
            }
        }
        assert!(whole_runs > 5);
    }
}

#[test]
fn a_field_that_a_gap_has_emptied_makes_no_row_new_even_without_a_key() {
    let (subject, mut state) = (subject(true, &[]), Vec::new());
    let whole = listing(json!([{"name": "Wok", "price": 39}]));
    compare(&subject, &mut state, &whole, Coverage::Whole, None);
    let with_hole = listing(json!([{"name": "Wok", "price": null}]));
    assert!(compare(&subject, &mut state, &with_hole, Coverage::WithGaps, None).is_empty());
    assert!(compare(&subject, &mut state, &whole, Coverage::Whole, None).is_empty());
}

#[test]
fn rows_that_share_a_key_are_each_watched_and_an_equal_one_counts_once() {
    let (subject, mut state) = (subject(true, &["name"]), Vec::new());
    let woks = |prices: &[u32]| {
        listing(
            prices
                .iter()
                .map(|it| json!({"name": "Wok", "price": it}))
                .collect(),
        )
    };
    assert_eq!(
        compare(
            &subject,
            &mut state,
            &woks(&[1, 2, 2]),
            Coverage::Whole,
            None
        )
        .len(),
        2
    );
    let changed =
        json!({"change": "changed", "row": {"name": "Wok", "price": 3}, "before": {"price": 1}});
    assert_eq!(
        compare(&subject, &mut state, &woks(&[2, 3]), Coverage::Whole, None),
        [changed]
    );
}

#[test]
fn only_a_closed_page_that_was_open_keeps_unreached_pages_from_removal() {
    let (subject, mut state) = (subject(false, &[]), Vec::new());
    let mut run =
        |items: &[Value]| kinds(&compare(&subject, &mut state, items, Coverage::Whole, None));
    run(&[
        page("a", "A"),
        page("b", "B"),
        page("c", "C"),
        page("d", "D"),
    ]);
    assert_eq!(
        run(&[
            answering("a", 403),
            answering("b", 404),
            answering("dead", 404)
        ]),
        ["removed /b"]
    );
    assert_eq!(
        run(&[page("a", "A"), page("c", "C"), answering("admin", 403)]),
        ["removed /d"]
    );
}

#[test]
fn a_page_keeps_its_file_whatever_comes_and_goes_beside_it() {
    let (subject, mut state) = (subject(false, &[]), Vec::new());
    let folder = tempfile::tempdir().unwrap();
    let text = |name: &str| std::fs::read_to_string(folder.path().join(name)).ok();
    let mut run = |items: &[Value], saves: bool| {
        compare(
            &subject,
            &mut state,
            items,
            Coverage::Whole,
            saves.then(|| folder.path()),
        )
    };
    run(&[page("x/p", "first")], true);
    // Both would be named `p.md`.
    let news = run(&[page("x/p.html", "second"), page("x/p", "first")], true);
    let second = news[0]["markdownPath"].as_str().unwrap();
    assert_eq!(
        [text("a/x/p.md").unwrap(), text(second).unwrap()],
        ["first\n", "second\n"]
    );
    run(&[page("x/p.html", "second"), page("x/p", "edited")], false);
    assert_eq!(
        kinds(&run(&[page("x/p", "edited")], true)),
        ["removed /x/p.html"]
    );
    assert_eq!(
        [text("a/x/p.md"), text(second)],
        [Some("edited\n".into()), None]
    );
    run(&[page("x/p.html", "moved")], true);
    assert_eq!(text("a/x/p.md").unwrap(), "moved\n");
}

#[test]
fn a_state_that_is_cut_edited_newer_or_another_job_s_is_refused() {
    let (rows, mut state) = (subject(true, &["name"]), Vec::new());
    compare(
        &rows,
        &mut state,
        &listing(json!([{"name": "Wok", "price": 39}])),
        Coverage::Whole,
        None,
    );
    let refusal = |bytes: &[u8], subject| State::load(file_of(bytes), subject).err();
    for length in 1..state.len() - 1 {
        assert!(refusal(&state[..length], &rows).is_some(), "{length}");
    }
    let text = String::from_utf8(state).unwrap();
    assert!(matches!(
        refusal(text.replace(":39", ":38").as_bytes(), &rows),
        Some(Refusal::Damaged)
    ));
    assert!(matches!(
        refusal(text.replace("Changes\":1", "Changes\":2").as_bytes(), &rows),
        Some(Refusal::Newer)
    ));
    assert!(matches!(
        refusal(b"\xff\xfe", &rows),
        Some(Refusal::OtherKind)
    ));
    assert!(refusal(text.replace('\n', "\r\n").as_bytes(), &rows).is_none());
    let without_key = subject(true, &[]);
    assert!(matches!(
        refusal(text.as_bytes(), &without_key),
        Some(Refusal::OtherJob("keys"))
    ));
}

#[test]
fn a_page_that_is_blank_or_redirects_for_now_stays_with_those_behind_it() {
    let (subject, mut state) = (subject(false, &[]), Vec::new());
    let mut run =
        |items: &[Value]| kinds(&compare(&subject, &mut state, items, Coverage::Whole, None));
    run(&[page("a", "A"), page("b", "B"), page("c", "C")]);
    for doubtful in [
        page("b", ""),
        answering("b", 202),
        answering("b", 302),
        answering("b", 304),
    ] {
        assert!(run(&[page("a", "A"), doubtful]).is_empty());
    }
    assert_eq!(
        run(&[page("a2", "A"), answering("a", 302), answering("b", 301)]),
        ["added /a2", "removed /a", "removed /b", "removed /c"]
    );
}

#[test]
fn a_short_page_under_another_title_is_news_only_if_the_old_one_was_short_too() {
    let (subject, mut state) = (subject(false, &[]), Vec::new());
    let mut run =
        |items: &[Value]| kinds(&compare(&subject, &mut state, items, Coverage::Whole, None));
    let titled = |title: &str, markdown: &str| {
        let mut page = page("a", markdown);
        page["title"] = title.into();
        page
    };
    run(&[titled("Guide", &"A chapter. ".repeat(20)), page("b", "B")]);
    for _night in 0..2 {
        assert!(run(&[titled("One moment", "Are you a robot?")]).is_empty());
    }
    assert_eq!(
        run(&[titled("Guide", "Nothing is left.")]),
        ["changed /a", "removed /b"]
    );
    assert_eq!(run(&[titled("Notes", "Coming soon.")]), ["changed /a"]);
}

#[test]
fn the_rows_of_a_page_that_redirects_to_the_first_for_now_are_not_removed() {
    let (subject, mut state) = (subject(true, &["name"]), Vec::new());
    let mut run = |items: &[Value]| compare(&subject, &mut state, items, Coverage::Whole, None);
    let list = |path: &str| {
        let url = format!("http://a/{path}");
        json!({"url": url, "status": 200, "title": "Pans", "rows": [{"name": path, "price": 1}]})
    };
    assert_eq!(run(&[list("1"), list("2"), list("3")]).len(), 3);
    assert!(run(&[list("1"), answering("2", 302)]).is_empty());
}
