use crate::base::cancel::Cancel;
use crate::read::{Document, Extract, Recipe, Syntax, read};
use crate::rules::secret::Mask;
use serde_json::{Value, json};

const PANS: [&str; 6] = [
    "Copper pan",
    "Iron skillet",
    "Steel wok",
    "Small saucepan",
    "Stock pot",
    "Crepe pan",
];

fn inspected(body: &str) -> Value {
    let mut document = Document::empty("https://shop.example/pans".parse().unwrap(), 200);
    document.syntax = Syntax::Html;
    document.text = format!("<title>Pans</title>{body}");
    let recipe = Recipe {
        extract: vec![Extract::Inspection],
        ..Recipe::default()
    };
    let reading = read(&recipe, &document, &Mask::default(), &Cancel::default());
    serde_json::to_value(&reading.ok().unwrap().extracts["inspection"]).unwrap()
}

fn card(class: &str, number: usize) -> String {
    let name = PANS[number];
    format!(
        "<div class='{class}'><img src=/i/{number}.jpg><h3><a href=/p/{number}>{name}</a></h3><b class=price>${number}9.00</b></div>"
    )
}

fn cards(class_of: impl Fn(usize) -> String) -> Vec<String> {
    (0..PANS.len()).map(|it| card(&class_of(it), it)).collect()
}

#[track_caller]
fn assert_finds_the_pans(body: &str) -> Value {
    let best = inspected(body)["lists"][0].clone();
    let first = json!({
        "title": PANS[0], "link": "https://shop.example/p/0", "price": "$09.00", "image": "https://shop.example/i/0.jpg",
    });
    assert_eq!(
        (&best["count"], &best["sample"][0]),
        (&json!(PANS.len()), &first),
        "{best}"
    );
    best["rows"]["each"].clone()
}

#[test]
fn a_long_menu_and_filters_do_not_outweigh_the_list() {
    let links = |path| {
        String::from_iter((0..80).map(|it| format!("<li><a href=/{path}/{it}>Kind {it}</a>")))
    };
    let cards = cards(|_| "card".into()).concat();
    let body = format!(
        "<nav><ul>{}</ul></nav><main><ul>{}</ul><div>{cards}</div></main>",
        links("menu"),
        links("filter")
    );
    assert_eq!(assert_finds_the_pans(&body), ".card");
}

#[test]
fn a_selector_names_no_state_and_nothing_that_a_tool_made_up() {
    let cards = cards(|it| format!("post-{it} css-1x9 flex instock product"));
    assert_eq!(assert_finds_the_pans(&cards.concat()), ".product");
}

#[test]
fn items_are_found_whose_classes_all_differ() {
    let cards = cards(|it| format!("n{it}")).concat();
    assert_eq!(
        assert_finds_the_pans(&format!("<div class=pans>{cards}</div>")),
        ".pans > div"
    );
}

#[test]
fn a_list_is_whole_across_rows_and_without_the_advertisements_in_it() {
    let cards = cards(|_| "card".into());
    let advertisement =
        "<div class=offer><a href=/sale>Half price on all lids, this week only</a></div>";
    let rows = cards
        .chunks(2)
        .map(|row| format!("<div class=row>{}{advertisement}</div>", row.concat()));
    assert_eq!(assert_finds_the_pans(&String::from_iter(rows)), ".card");
}

#[test]
fn the_same_cards_in_the_footer_are_left_out() {
    let cards = cards(|_| "card".into());
    assert_finds_the_pans(&format!(
        "<main>{}</main><footer>{}</footer>",
        cards.concat(),
        cards[3]
    ));
}

#[test]
fn rows_that_only_space_a_list_are_left_out() {
    let rows = PANS.map(|name| {
        format!(
            "<tr><td><a href='/{name}'>{name}</a><td>Made by hand, as every {name} is<tr><td><td>"
        )
    });
    let found = inspected(&format!("<table>{}</table>", rows.concat()));
    assert_eq!(found["lists"][0]["count"], PANS.len(), "{found}");
}

#[test]
fn the_next_link_is_named_by_what_lasts_from_page_to_page() {
    for (pager, follow) in [
        (
            "<a href=?p=2>2</a> <a rel=next href=?p=2>More</a>",
            json!("a[rel=next]"),
        ),
        (
            "<li class=pager-next><a href=/pans/2>»</a>",
            json!(".pager-next > a"),
        ),
        ("<a href=?p=2>Weiter</a>", json!("a:contains(\"Weiter\")")),
        (
            "<b class=current>1</b><a href=?p=2>2</a><a href=?p=3>3</a>",
            json!(".current + a"),
        ),
        ("<a href=/stories/lids>Next</a>", Value::Null),
        ("<a class=next href=#>Next</a>", Value::Null),
    ] {
        assert_eq!(inspected(pager)["follow"], follow, "{pager}");
    }
}

#[test]
fn embedded_data_gives_the_list_of_a_page_that_shows_none() {
    let data = json!({"props": {"pans": PANS.map(|name| json!({"name": name}))}});
    let found = inspected(&format!(
        "<script id=__NEXT_DATA__ type=application/json>{data}</script>"
    ));
    assert_eq!(
        found["lists"][0]["rows"],
        json!({"from": "nextData", "each": "props.pans"})
    );
    assert_eq!(
        (&found["lists"][0]["count"], &found["data"]),
        (&json!(6), &json!(["nextData"]))
    );
}
