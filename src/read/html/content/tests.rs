use crate::read::html::Page;

const MENU: &str = "<li><a href=/a>Kettles</a><li><a href=/b>Teapots</a><li><a href=/c>Contact</a>";

/// Four paragraphs, which end in the words `{name}0` to `{name}3`.
fn prose(name: &str) -> String {
    let sentence =
        "Warm the pot first, let the water cool for a minute, and give the leaves room to unfold";
    (0..4)
        .map(|n| format!("<p>{sentence} {name}{n}</p>"))
        .collect()
}

#[track_caller]
fn check(html: &str, kept: &[&str], dropped: &[&str]) {
    let markdown = Page::example(html).into_markdown(None).unwrap().unwrap();
    for text in kept {
        assert!(markdown.contains(text), "{text} is lost:\n{markdown}");
    }
    for text in dropped {
        assert!(!markdown.contains(text), "{text} is kept:\n{markdown}");
    }
}

#[test]
fn an_article_comes_without_what_stands_around_it() {
    let html = format!(
        "<div id=cookieNotice><p>This site keeps cookies on your machine, and here is why it does.</div><ul class=top-menu>{MENU}</ul>\
         <div class=has-sidebar><h1>Green tea</h1><p>An introduction that stands apart from the wrapper of the text.\
         <div class=share-bar><a href=/s>Tell a friend</a></div><div>{}<p>Ask <a class=btn href=/k>the keeper</a> of the shop \
         if you are not sure which leaves to take.<span class=sr-only>opens a window</span></div>\
         <div class=related-posts><h2>More</h2><a href=/o>Oolong</a></div>\
         <div id=comments><p>My aunt has always boiled hers, and she is ninety now.</div>\
         <form><label>Your reply <textarea></textarea></label></form></div><footer>Imprint</footer>",
        prose("leaf")
    );
    let kept = [
        "# Green tea",
        "An introduction",
        "leaf0",
        "leaf3",
        "[the keeper]",
    ];
    check(
        &html,
        &kept,
        &[
            "cookies", "Kettles", "friend", "window", "Oolong", "aunt", "reply", "Imprint",
        ],
    );
}

#[test]
fn a_name_or_a_landmark_never_costs_the_content() {
    for around in [
        "<main><img src=/logo.png></main><div>%</div>",
        "<div role=dialog><article>Join us</article></div><div>%</div>",
        "<div class=sidebar-left>%</div><div>Since 1902</div>",
        "<form><input name=q>%</form>",
        "<header>%",
        "<div class=comments>%</div>",
        "<div id=app></div><noscript>Please enable JavaScript</noscript><noscript>%</noscript>",
        "<p>Loading<div style=display:none><h1>Tea</h1></div><div hidden>%</div>",
    ] {
        check(
            &around.replace('%', &prose("leaf")),
            &["leaf0", "leaf3"],
            &["Join", "JavaScript"],
        );
    }
}

#[test]
fn a_thread_keeps_its_replies() {
    let posts = format!(
        "<h1>Bitter tea</h1><div>{}</div><div class=comment><p>Try cooler water, that did it for me and my guests.</div>",
        prose("ask")
    );
    check(&posts, &["ask3"], &["cooler"]);
    check(
        &format!("<div itemtype=https://schema.org/DiscussionForumPosting>{posts}</div>"),
        &["ask3", "cooler"],
        &[],
    );
}

#[test]
fn a_list_keeps_its_cards_and_an_article_drops_its_teasers() {
    let card = |n| {
        format!(
            "<div class=card><a href=/p/{n}><img src=/{n}.jpg>A teapot of brown clay, number {n}</a><div class=card-footer>{n} €</div></div>"
        )
    };
    let cards: String = (10..18).map(card).collect();
    check(
        &format!(
            "<h1>Teapots</h1><div>{cards}</div><div>{}</div>",
            prose("about")
        ),
        &["number 10", "17 €", "about3"],
        &[],
    );
    let teasers: String = (10..13).map(card).collect();
    let article = ["a", "b", "c", "d"].map(prose).concat();
    check(
        &format!("<h1>Green tea</h1>{article}<div>{teasers}</div>"),
        &["a0", "d3"],
        &["number 10"],
    );
}

#[test]
fn documentation_loses_nothing_but_its_table_of_contents() {
    let html = format!(
        "<main><h1>brew</h1><div><b>Contents</b><ul><li><a href=#a>Cookies</a><li><a href=#b>Sharing</a><li><a href=#c>Related</a></ul></div>\
         <section id=cookies><h2 class=withStickyNavbar>Cookie jar<span class=mw-editsection>edit</span></h2>{}</section>\
         <div class=sidebar><pre><span class=comment># steep</span></pre></div><div class=share><table><tr><th>Flag<th>Use</table></div>\
         <aside class=footnote><p>Oolong takes a second and even a third infusion well.</aside>\
         <section><h2>See also</h2><ul>{MENU}</ul></section><h3>Why?</h3><div hidden>Tannin</div><div hidden>Secret</div></main>",
        prose("leaf")
    );
    check(
        &html,
        &[
            "## Cookie jar",
            "# steep",
            "| Flag",
            "Oolong",
            "## See also",
            "Teapots",
            "Tannin",
        ],
        &["Contents", "edit", "Secret"],
    );
}

#[test]
fn a_short_page_keeps_all_but_its_frame() {
    let html = format!(
        "<header>Tea House</header><nav>{MENU}</nav><h1>Hours</h1><aside>Closed Mondays</aside><a href=/m>Map</a><footer>Imprint</footer>"
    );
    check(
        &html,
        &["Hours", "Closed Mondays", "Map"],
        &["Tea House", "Kettles", "Imprint"],
    );
    check(&format!("<nav>{MENU}</nav>"), &["Kettles"], &[]);
}

#[test]
fn only_a_copy_for_another_screen_is_dropped() {
    let count = |class| {
        let html = format!(
            "<div>{}</div><div class={class}>{}</div>",
            prose("leaf"),
            prose("leaf")
        );
        Page::example(&html)
            .into_markdown(None)
            .unwrap()
            .unwrap()
            .matches("leaf0")
            .count()
    };
    assert_eq!([count("md:hidden"), count("chorus")], [1, 2]);
}
