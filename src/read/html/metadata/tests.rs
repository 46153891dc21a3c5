use crate::read::html::Page;

/// The title, the author and the date, with `-` for what is missing.
fn found(html: &str) -> String {
    let metadata = Page::example(html).metadata().unwrap();
    let values = [metadata.title, metadata.author, metadata.published];
    values.map(|it| it.unwrap_or("-".into())).join(" / ")
}

#[test]
fn each_source_gives_the_same_values() {
    for html in [
        r##"<script type=application/ld+json>{"@graph": [{"@type": "WebSite", "name": "Tea House", "datePublished": "2001-01-01"},
            {"@type": ["BlogPosting"], "headline": "Green tea", "author": [{"@id": "#1"}, "Desk Two"], "datePublished": "2024-05-06"},
            {"@id": "#1", "name": "Desk One"}]}</script>"##,
        "<title>Green tea | Tea House</title><meta name=citation_author content='One, Desk'>\
         <meta name=citation_author content='Two, Desk'><meta name=citation_date content=2024/05/06>",
        "<h1>Green tea</h1><footer><p itemprop=author><b itemprop=name>Desk One and Desk Two</b></p>\
         <meta itemprop=datePublished content=2024-05-06></footer>",
        "<title>Green tea - Tea House</title><h1>Tea House</h1><h2>Green tea</h2>\
         <p>By <a href=/1>Desk One</a> and <a href=/2>Desk Two</a> <i>Tasters</i></p><p>Updated 7 June 2024<p>May 6th, 2024",
    ] {
        assert_eq!(
            found(html),
            "Green tea / Desk One, Desk Two / 2024-05-06",
            "{html}"
        );
    }
}

#[test]
fn nothing_is_guessed() {
    for body in [
        "<p>The first chest of it reached the harbour on 16 March 1878.",
        "<p>Joined: <time datetime=2020-01-02></time><nav><a rel=author href=/a>Our tasters</a></nav>",
        "<article><h2><a href=/o>Oolong</a></h2><p class=byline>Desk One<p>6 May 2024</article>",
        "<p>By the way, it keeps well<footer>© 6 May 2024</footer>",
    ] {
        assert_eq!(
            found(&format!("<h1>Tea</h1>{body}")),
            "Tea / - / -",
            "{body}"
        );
    }
}

#[test]
fn a_slogan_is_no_title_and_addresses_are_absolute() {
    let html = "<html lang=de><title>Loose leaf tea by the gram</title><link rel=canonical href=/tea>\
                <meta property=og:image content=javascript:x><h1>Taste matters</h1>";
    let metadata = Page::example(html).metadata().unwrap();
    assert_eq!(metadata.title.unwrap(), "Loose leaf tea by the gram");
    assert_eq!(metadata.canonical.unwrap(), "https://shop.example/tea");
    assert_eq!(
        (metadata.language.unwrap().as_str(), metadata.image),
        ("de", None)
    );
}
