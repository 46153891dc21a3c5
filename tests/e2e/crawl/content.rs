//! What a crawl makes of its pages, and how that comes out.

use super::*;

fn shop() -> Site {
    Site::new(|visit| match &*visit.path {
        "/pans" => Reply::html(
            "<div class=product><h2>Wok, 11\"</h2><a href=p/1></a></div><a rel=next href=?page=2></a>",
        ),
        "/pans?page=2" => Reply::new(
            200,
            "text/html; charset=latin1",
            *b"<div class=product><h2>=Br\xe4ter</h2></div><a rel=next href=/gone></a>",
        ),
        _ => Reply::status(404),
    })
}

#[test]
fn one_command_turns_a_shop_into_a_table_and_can_print_its_job() {
    let (site, device) = (shop(), Device::new(json!({})));
    let options =
        "--delay 250 --follow a[rel=next] --each .product --field name=h2 --field link=a@href";
    let command = format!("crawl {} {options}", site.url("/pans"));
    let command: Vec<_> = command.split(' ').collect();
    let ended = device.ok(&[&command[..], &["--format", "csv"]].concat());
    let table =
        "pageUrl,name,link\r\nSITE/pans,\"Wok, 11\"\"\",SITE/p/1\r\nSITE/pans?page=2,'=Bräter,\r\n";
    assert_eq!(ended.stdout, table.replace("SITE", &site.origin));
    assert!(
        ended.stderr.contains("/gone, which answered 404"),
        "{}",
        ended.stderr
    );

    let printed = device.ok(&[&command[..], &["--print-job", "--fail"]].concat());
    std::fs::write(device.path("job.json"), printed.stdout).unwrap();
    assert_eq!(
        device
            .exits(1, &["run", "job.json", "--format", "csv"])
            .stdout,
        ended.stdout
    );
}

#[test]
fn pages_and_files_are_saved_by_host_and_path_and_never_outside_the_folder() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&[
            "/guide/care.html",
            "/Guide/Care.html",
            "/out/a.pdf",
            "/..%2f..%2fescape.pdf",
            "/video",
        ]),
        "/video" => Reply::raw(|stream| {
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n")?;
            stream.read(&mut [0]).map(drop)
        }),
        path if path.ends_with(".pdf") => Reply::new(200, "application/pdf", [0, 255, 13]),
        _ => Reply::html("<nav>menu</nav><main><h1>Care</h1><img src=pan.png alt=Pan></main>"),
    });
    let device = Device::new(json!({}));
    let host_folder = format!("{}_{}", site.host, site.port);
    std::fs::create_dir_all(device.path("saved").join(&host_folder)).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(
        device.home(),
        device.path("saved").join(&host_folder).join("out"),
    )
    .unwrap();
    let job = device.job_file(&job(site.url("/"), json!({"files": "*.pdf$"})));
    let ended = device.ok(&["run", &job, "--files", "saved", "--format", "ndjson"]);
    let items: Vec<Value> = ended
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let saved = |path: &Value| {
        let path = device
            .path("saved")
            .join(path.as_str().unwrap())
            .canonicalize()
            .unwrap();
        assert!(path.starts_with(device.path("saved").canonicalize().unwrap()));
        std::fs::read(path).unwrap()
    };
    assert_eq!(
        items[1]["markdownPath"],
        format!("{host_folder}/guide/care.md")
    );
    assert_eq!(
        saved(&items[1]["markdownPath"]),
        format!("# Care\n\n![Pan]({})\n", site.url("/guide/pan.png")).as_bytes()
    );
    assert!(
        items[2]["markdownPath"]
            .as_str()
            .unwrap()
            .contains("/guide/Care~")
    );
    for item in &items[3..5] {
        assert_eq!(saved(&item["file"]["path"]), [0, 255, 13]);
    }
    assert_eq!(
        json!([
            items[5]["status"],
            items[5]["contentType"],
            items[5]["error"]
        ]),
        json!([200, "video/mp4", null])
    );
}

#[test]
fn embedded_data_is_read_without_a_browser() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::html(
            r#"<script id=__NEXT_DATA__>{"props": {"n": 1}}</script><script type=application/ld+json>{"a": 2,}</script>
               <script id=__NUXT_DATA__ data-src=_payload.json>[{"state": 1}, 3]</script>
               <script>self.__next_f.push([1,"0:[4]\n"])</script>"#,
        ),
        "/_payload.json" => Reply::new(200, "application/json", r#"[{"data": 1}, 5]"#),
        _ => Reply::html("<script>window.__NUXT__=(function(){})()</script>"),
    });
    let extract = ["nextData", "jsonLd", "nuxtData", "nextFlight"];
    let ended = crawl(
        [site.url("/"), site.url("/two")],
        json!({"follow": false, "extract": extract, "select": {"nextData": "props.n"}}),
    );
    let data = |item: usize| json!(extract.map(|name| ended.json()[item][name].take()));
    assert_eq!(
        data(0),
        json!([1, [{"a": 2}], {"state": 3, "data": 5}, {"0": [4]}])
    );
    assert_eq!(data(1), json!([null, [], null, null]));
    assert!(ended.stderr.contains("needs a browser"));
}

#[test]
fn a_monstrous_page_costs_only_its_own_item() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/deep", "/attribute", "/fine"]),
        "/deep" => Reply::html("<div>".repeat(100_000)),
        "/attribute" => Reply::html(format!("<p>start</p><a href='{}", "a".repeat(6 << 20))),
        _ => Reply::html("fine"),
    });
    let device = Device::new(json!({}));
    let file = device.job_file(&job(site.url("/"), json!({})));
    let results = device.exits(3, &["run", &file]).json();
    assert_eq!(outcomes(&results), ["200", "too_large", "200", "200"]);
    assert_eq!(
        json!([results[2]["truncated"], results[3]["markdown"]]),
        json!([true, "fine"])
    );
}

#[test]
fn a_secret_is_masked_however_a_page_spells_it() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::html("<title>s3/cr&#51;t_1</title><p>s3/cr3t_1</p><a href=/json></a>"),
        _ => Reply::new(200, "application/json", r#"{"a": "s3\/cr3t_1"}"#),
    });
    let device = Device::new(json!({}));
    device.set_secret("key", "s3/cr3t_1", &["--host", &site.host]);
    let options = json!({"headers": {"X-Key": {"secret": "key"}}, "extract": ["markdown", "json"]});
    let results = device.run(&job(site.url("/"), options));
    assert_eq!(
        json!([results[0]["title"], results[1]["json"]]),
        json!(["[secret]", {"a": "[secret]"}])
    );
    assert!(!results.to_string().contains("cr3t"));
}

#[test]
fn an_error_page_does_not_replace_the_file_of_an_earlier_run() {
    let (site, device) = (
        Site::new(|_| Reply::new(500, "text/plain", "oops")),
        Device::new(json!({})),
    );
    std::fs::create_dir(device.path("out")).unwrap();
    std::fs::write(device.path("out/0"), "yesterday").unwrap();
    let job = batch([json!({"url": site.url("/"), "response": "base64"})]);
    let results = device
        .ok(&["run", &device.job_file(&job), "--files", "out"])
        .json();
    assert_eq!(results[0]["bodyPath"], "0.failed");
    assert_eq!(std::fs::read(device.path("out/0")).unwrap(), b"yesterday");
}
