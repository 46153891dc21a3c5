//! The targets of `make fuzz`, compiled only for it. Each gives bytes to a parser and panics if a property fails.

mod tasks;
mod web;

use crate::base::json::quote;
use crate::confine::egress::request;
use crate::fleet::hub::store::postgres::Target;
use crate::home::Settings;
use crate::job::JobFile;
use crate::mcp::message::{self, Message};
use crate::net::server::{Body, Framing, Head, MAX_HEAD_BYTES, read_head_bytes};
use crate::net::text::Text;
use crate::net::{Proxies, Proxy};
use crate::read::data::select::select;
use crate::read::data::{self, Json, json_ld};
use crate::results::journal::ItemIndex;
use crate::rules::pattern::UrlPattern;
use crate::rules::policy::{AllowlistEntry, Host};
use crate::rules::robots::{Robots, Rules};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde_json::Value;
use std::io::{BufReader, Read};
use std::path::Path;

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "robots" => robots,
        "select" => select_paths,
        "pattern" => pattern,
        "nuxt" => nuxt,
        "flight" => flight,
        "json-ld" => json_ld_repair,
        "json" => json,
        "proxy" => proxy_request,
        "hub" => hub_request,
        "journal" => journal,
        "postgres-url" => postgres_url,
        "files" => files,
        "addresses" => addresses,
        "charset" => charset,
        "mcp" => mcp_messages,
        "inputs" => tasks::input_table,
        "changes" => tasks::changes,
        "response" => web::response,
        "page" => web::page,
        "tables" => web::tables,
        "form" => web::form,
        "sitemap" => web::sitemap,
        _ => return None,
    })
}

/// Two arguments in one input: what stands before and after the first tab.
fn halves(input: &[u8]) -> (String, &[u8]) {
    let at = input
        .iter()
        .position(|&byte| byte == b'\t')
        .unwrap_or(input.len());
    (text(&input[..at]), input.get(at + 1..).unwrap_or_default())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// What reaches a result must be JSON, and must fit on one line of a journal.
fn assert_one_line_of_json(json: &str) {
    assert!(
        serde_json::from_str::<IgnoredAny>(json).is_ok() && !json.contains(['\n', '\r']),
        "{json}"
    );
}

fn robots(input: &[u8]) {
    let (path, file) = halves(input);
    let verdict = |parts: &[&[u8]]| {
        let robots = Robots::parse(&parts.concat());
        let allows = Rules(&robots.rules).allows(&path, &Default::default());
        (allows.unwrap(), robots.crawl_delay)
    };
    let plain = verdict(&[file]);
    let with_carriage_returns: Vec<u8> = file
        .iter()
        .map(|&byte| if byte == b'\n' { b'\r' } else { byte })
        .collect();
    assert_eq!(verdict(&[&with_carriage_returns]), plain);
    assert_eq!(
        verdict(&[
            file,
            b"\nAllow:\nUser-agent: another\nDisallow: /\nCrawl-delay: 9"
        ]),
        plain
    );
    assert!(
        !plain.0 || verdict(&[file, b"\nAllow: *a"]).0,
        "an Allow rule refused a path"
    );
}

fn select_paths(input: &[u8]) {
    let (paths, document) = halves(input);
    let Ok(document) = Json::parse(&text(document)) else {
        return;
    };
    let paths: Vec<String> = paths.split(' ').map(str::to_owned).collect();
    let Ok(selected) = select(document.root(), &paths) else {
        return;
    };
    assert_one_line_of_json(&selected);
    // A path without wildcards means what a JSON pointer does.
    if let ([path], Ok(value)) = (
        &paths[..],
        serde_json::from_str::<Value>(document.root().text()),
    ) && !path.contains(['*', '/', '~'])
    {
        let pointed = value
            .pointer(&format!("/{}", path.replace('.', "/")))
            .unwrap_or(&Value::Null);
        assert_eq!(&serde_json::from_str::<Value>(&selected).unwrap(), pointed);
    }
}

fn pattern(input: &[u8]) {
    let (url, source) = halves(input);
    let source = text(source);
    let test = |source: &str| UrlPattern::parse(source).ok()?.matcher().test(&url);
    let Some(verdict) = test(&source) else { return };
    assert_ne!(
        test(&format!("(?:{source})")),
        Some(!verdict),
        "a group changed the verdict"
    );
    assert_ne!(
        test(&format!("{source}|")),
        Some(false),
        "an empty alternative matches everything"
    );
}

fn nuxt(input: &[u8]) {
    let Ok(payload) = data::nuxt::decode(&text(input)) else {
        return;
    };
    assert_one_line_of_json(payload.root().text());
    if let Ok(merged) = data::nuxt::merge(&payload, &payload) {
        let value = |json: &Json| serde_json::from_str::<Value>(json.root().text()).ok();
        assert!(value(&payload).is_none() || value(&merged) == value(&payload));
    }
}

fn flight(input: &[u8]) {
    if let Ok((rows, _)) = data::flight::decode(input) {
        assert!(rows.root().is_object());
        assert_one_line_of_json(rows.root().text());
    }
    let stream = text(input);
    data::flight::stream([&*stream]);
    let (front, back) = stream
        .split_at_checked(stream.len() / 2)
        .unwrap_or((&stream, ""));
    let scripts = [front, back].map(|chunk| format!("self.__next_f.push([1,{}])", quote(chunk)));
    assert_eq!(
        data::flight::stream(scripts.iter().map(String::as_str)).unwrap(),
        stream.as_bytes()
    );
}

fn json_ld_repair(input: &[u8]) {
    let Ok(repaired) = json_ld::parse(&text(input)) else {
        return;
    };
    let clean = repaired.root().text();
    assert_one_line_of_json(clean);
    let wrapped = format!("//<![CDATA[\n{clean};/* a comment */\n//]]>");
    assert_eq!(json_ld::parse(&wrapped).unwrap().root().text(), clean);
}

fn json(input: &[u8]) {
    let source = text(input);
    let theirs = serde_json::from_str::<Value>(&source);
    let Ok(ours) = Json::parse(&source) else {
        return assert!(theirs.is_err());
    };
    let compact = ours.root().text();
    assert_one_line_of_json(compact);
    assert_eq!(Json::parse(compact).unwrap().root().text(), compact);
    if let Ok(theirs) = theirs {
        assert_same_value(ours.root(), &theirs);
    }
}

fn assert_same_value(ours: data::Node, theirs: &Value) {
    match theirs {
        Value::Array(items) => {
            assert_eq!(ours.values().count(), items.len());
            ours.values()
                .zip(items)
                .for_each(|(ours, theirs)| assert_same_value(ours, theirs));
        }
        Value::Object(entries) => entries
            .iter()
            .for_each(|(key, item)| assert_same_value(ours.get(key).unwrap(), item)),
        _ => assert_eq!(&serde_json::from_str::<Value>(ours.text()).unwrap(), theirs),
    }
}

fn proxy_request(input: &[u8]) {
    if let Some((status, head)) = request::response(input) {
        assert_eq!(
            request::response(&head).map(|(status, _)| status),
            Some(status)
        );
    }
    let Ok(asked) = request::parse(input) else {
        return;
    };
    assert!(
        AllowlistEntry::parse(&asked.host.to_string())
            .unwrap()
            .allows(&asked.host, asked.port)
    );
    // The next proxy must read the host and the framing that were judged, and no login of ours.
    let Some(forward) = &asked.forward else {
        return;
    };
    let next = match request::parse(&forward.head(Some(&Proxy::parse("127.0.0.1:1").unwrap()))) {
        Err((431, _)) => return,
        next => next.unwrap(),
    };
    assert_eq!(
        (next.host, next.port, next.login),
        (asked.host, asked.port, None)
    );
    assert_eq!(next.forward.unwrap().body, forward.body);
}

fn hub_request(input: &[u8]) {
    let read_all = |buffer_size| {
        let (mut reader, mut requests) = (BufReader::with_capacity(buffer_size, input), Vec::new());
        while let Some(bytes) = read_head_bytes(&mut reader).unwrap() {
            assert!(bytes.len() <= MAX_HEAD_BYTES);
            let Ok(framing) = Head::parse(&bytes).and_then(|head| head.framing()) else {
                break;
            };
            let (mut body, mut content) = (Body::new(&mut reader, framing), Vec::new());
            if body.read_to_end(&mut content).is_err() {
                break;
            }
            assert!(
                body.is_finished()
                    && [Framing::Chunked, Framing::Length(content.len() as u64)].contains(&framing)
            );
            requests.push((bytes, content));
        }
        requests
    };
    assert_eq!(
        read_all(1),
        read_all(8192),
        "the requests depend on how the bytes arrive"
    );
}

fn mcp_messages(input: &[u8]) {
    const MAX_BYTES: usize = 256;
    let read_all = |input: &[u8], buffer_size| {
        let mut reader = BufReader::with_capacity(buffer_size, input);
        let mut messages = Vec::new();
        while let Some(message) = message::read(&mut reader, MAX_BYTES).unwrap() {
            if let Message::Invalid(id, error) = &message {
                assert_one_line_of_json(&message::response(id.as_ref(), Err(error.clone())));
            }
            messages.push(format!("{message:?}"));
        }
        messages
    };
    let messages = read_all(input, 8192);
    assert_eq!(
        read_all(input, 1),
        messages,
        "the messages depend on how the bytes arrive"
    );
    let ping = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    assert_eq!(
        read_all(&[input, b"\n", ping].concat(), 8192),
        [messages, read_all(ping, 8192)].concat(),
        "a message changed the next one"
    );
}

/// A line that starts with `=` gets its true checksum, which a fuzzer would never find.
fn journal(input: &[u8]) {
    let mut file = Vec::new();
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        let record = line.strip_prefix(b"=");
        if let Some(record) = record {
            let mut crc = flate2::Crc::new();
            crc.update(record.strip_suffix(b"\n").unwrap_or(record));
            file.extend(format!("{:08x} ", crc.sum()).bytes());
        }
        file.extend(record.unwrap_or(line));
    }
    let read = |file: &[u8]| {
        let mut items = Vec::new();
        let ledger = ItemIndex::read(file, &mut |record| {
            if record.mark.is_item() && !record.json.is_empty() {
                items.push((record.index, record.json.to_vec()));
            }
        });
        ledger.map(|ledger| (ledger, items))
    };
    let Ok((ledger, items)) = read(&file) else {
        return;
    };
    if let Some((index, json)) = items.last()
        && let Some(place) = ledger.place(*index)
    {
        assert_eq!(&file[place.start as usize..place.end as usize], json);
    }
    let torn = read(&file[..file.len() * 2 / 3]).expect("a journal that is only cut off is sound");
    assert!(items.starts_with(&torn.1));
}

fn postgres_url(input: &[u8]) {
    const SECRET: &str = "s3cr3t";
    let url = text(input);
    let shown = shown_target(&url);
    assert!(!shown.is_empty());
    if !url.is_empty() && !url.contains('\0') {
        let encoded = utf8_percent_encode(&url, NON_ALPHANUMERIC);
        assert_eq!(
            Target::parse(&format!("postgres://u:{encoded}@h/d"))
                .unwrap()
                .password
                .as_ref(),
            Some(&url)
        );
    }
    // However a password is mistyped, no message shows it.
    let with_password = format!("postgres://u:{SECRET}{url}@h/d");
    let shown = shown_target(&with_password);
    assert!(
        !shown.contains(SECRET) || url.to_lowercase().contains(SECRET),
        "{shown}"
    );
}

fn shown_target(url: &str) -> String {
    match Target::parse(url) {
        Ok(target) => target.to_string(),
        Err(why) => why.to_string(),
    }
}

/// Job files and settings.
fn files(input: &[u8]) {
    match JobFile::parse(input) {
        Ok(file) => {
            let stored = JobFile::parse(file.text.as_bytes())
                .expect("a queue must be able to read what it stores");
            assert_eq!(format!("{:?}", stored.job), format!("{:?}", file.job));
            let from_notepad = format!("\u{feff}{}\r\n", file.text.replace('\n', "\r\n"));
            assert_eq!(
                JobFile::parse(from_notepad.as_bytes()).unwrap().job.items(),
                file.job.items()
            );
        }
        Err(why) => assert!(!why.0.is_empty()),
    }
    // `caFile` would have the fuzzer open files.
    let Ok(value) =
        serde_json::from_str::<Value>(&crate::base::json_input::text(input).unwrap_or_default())
    else {
        return;
    };
    if !value.to_string().to_lowercase().contains("cafile")
        && let Ok(settings) = Settings::parse(input, Path::new(""), |_| None)
    {
        assert!((1..=256).contains(&settings.concurrency));
        assert!(value.get("allowlist").is_none() || !settings.access().is_full());
    }
}

/// Allowlist entries, proxy URLs and `no_proxy` lists.
fn addresses(input: &[u8]) {
    let (first, second) = halves(input);
    if let Ok(entry) = AllowlistEntry::parse(&first) {
        assert_eq!(
            AllowlistEntry::parse(&entry.to_string()).as_ref(),
            Ok(&entry)
        );
        assert_eq!(
            entry.allows(&entry.host, entry.port.unwrap_or(80)),
            !entry.subdomains
        );
    }
    let proxy = Proxy::parse(&first).ok();
    if let Some(proxy) = &proxy {
        assert!(!proxy.to_string().contains(['@', '\r', '\n', ' ']));
    }
    if let Ok(host) = Host::parse(&first) {
        assert_eq!(Host::parse(&host.to_string()).as_ref(), Ok(&host));
        assert!(
            Proxies::new(proxy, &[text(second)], |_| None)
                .choose(true, &host, 443)
                .is_ok()
        );
    }
}

fn charset(input: &[u8]) {
    let (content_type, body) = halves(input);
    let decode = |piece_size, max_chars| {
        let mut text = Text::of_response(&content_type, max_chars);
        body.chunks(piece_size).for_each(|piece| text.push(piece));
        text.finish()
    };
    let (whole, _) = decode(usize::MAX, usize::MAX);
    assert_eq!(
        decode(7, usize::MAX).0,
        whole,
        "the text depends on how the bytes arrive"
    );
    assert_eq!(
        decode(7, 20),
        (whole.chars().take(20).collect(), whole.chars().count() > 20)
    );
}
