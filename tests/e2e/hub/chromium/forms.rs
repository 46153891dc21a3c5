//! The forms say what is wrong where it is, and lose nothing that was typed.

use super::*;

const JOB_FILE: &str = "document.querySelector('textarea[rows=\"16\"]')?.value";

#[cfg(feature = "crawl")]
#[test]
fn a_mistake_is_in_sight_at_its_field_by_its_label_and_enter_submits() {
    let hub = Hub::start(&[]);
    let mut tab = Tab::signed_in(&format!("{}/#new", hub.url), &hub.owner);
    tab.fill("Start at", "a.invalid");
    for height in [800, 400] {
        tab.resize(1280, height);
        for (label, wrong, said) in [
            ("Only paths", "pans", "Only paths that start with: "),
            ("Most pages", "0", "Most pages: "),
            ("Most pages", "many", "Most pages: write a whole number"),
            ("Links to follow", "a[", "Links to follow: "),
            ("Columns", "price=b[", "Columns, price: "),
        ] {
            tab.fill(label, wrong);
            tab.activate("Submit");
            tab.shows(said);
            tab.has_in_sight("#mistake");
            assert!(tab.is("document.activeElement.ariaInvalid") && !tab.text().contains("input."));
            tab.is("document.activeElement.select()");
            tab.press("Backspace", 8);
            tab.hides(said);
        }
    }
    tab.fill("Name of the job", "pans");
    tab.press("Enter", 13);
    tab.shows("Submitted by");
    assert_eq!(jobs(&hub).len(), 1);
}

#[test]
fn the_short_form_writes_render_and_a_table_into_the_file() {
    let hub = Hub::start(&[]);
    let mut tab = Tab::signed_in(&format!("{}/#new", hub.url), &hub.owner);
    tab.fill("Start at", "a.invalid");
    tab.choose("Use the browser", "never");
    tab.fill("Or a whole table", "table.prices");
    tab.activate("Edit as JSON");
    tab.shows("Start from");
    let input =
        json!({"start": ["https://a.invalid"], "render": false, "rows": {"table": "table.prices"}});
    assert_eq!(tab.value(&format!("JSON.parse({JOB_FILE}).input")), input);

    tab.activate("Crawl a site");
    tab.fill("Columns", "land=Country\n2020=People");
    tab.activate("Edit as JSON");
    tab.awaits(&format!(
        r#"/"land": "Country",\s+"2020"/.test({JOB_FILE})"#
    ));
}

#[test]
fn typed_text_outlasts_examples_and_a_rotated_token_but_reaches_no_other_user_over_tls() {
    let hub = hub_over_tls();
    let mut tab = Tab::signed_in(&format!("{}/#new?as=json", hub.url), &hub.owner);
    tab.fill("Job file", "my own text");
    tab.activate("Crawl a site");
    tab.fill("Start at", "a.invalid");
    tab.activate("Edit as JSON");
    tab.activate("exec example");
    tab.activate("Bring my text back");
    tab.awaits(&format!("{JOB_FILE}.includes('a.invalid')"));
    tab.press("Enter", 13);
    tab.awaits(&format!("{JOB_FILE} === 'my own text'"));

    let rotate = || hub.admin(&["token", "rotate", "owner", "--overlap", "0s"]);
    tab.sign_in(&rotate());
    tab.awaits(&format!("{JOB_FILE} === 'my own text'"));
    rotate();
    tab.sign_in(&hub.admin(&["token", "create", "guest", "--scopes", "jobs:read"]));
    tab.awaits(&format!("{JOB_FILE} === ''"));
    tab.hides("Bring my text back");
}
