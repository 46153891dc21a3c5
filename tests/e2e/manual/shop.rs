//! One site that stands in for every `.example` host of the manual.

use crate::support::*;

pub const SECRET: &str = "open-sesame";

/// What only a browser needs: the notice to click away, and a request to capture.
const SCRIPTED: &str = r#"<button id=accept-cookies>OK</button>
<button class=load-more onclick="this.remove()">More</button>
<script id=__NEXT_DATA__ type=application/json>{"props":{"pageProps":{"products":[{"name":"Wok"}]}}}</script>
<script>fetch("/api/products?page=1")</script>"#;

const LOGIN: &str = "<form method=post><input id=user name=email>
<input id=password name=password type=password><button>Log in</button></form>";

const ACCOUNT: &str = "<nav class='account account-menu'>Hello</nav>
<table><tr class=order><td>17<td>39.90</table><a class=next href=/account/orders>Again</a>";

pub fn shop() -> Site {
    Site::new(|visit| match visit.path.as_str() {
        "/pans?offset=0" => json(r#"{"items": [{"name": "Wok"}]}"#),
        "/pans?offset=25" => json(r#"{"items": []}"#),
        "/graphql" => json(
            r#"{"data": {"pans": {"nodes": [{"name": "Wok"}], "pageInfo": {"endCursor": "a", "hasNextPage": false}}}}"#,
        ),
        "/sizes" => Reply::html("<table><tr><th>Pan<th>Size in cm<tr><td>Wok<td>28</table>"),
        "/feed.xml" => Reply::new(
            200,
            "text/xml",
            "<rss><item><title>Wok</title><pubDate>3 Jan 2021</pubDate></item></rss>",
        ),
        "/pans" | "/pans?q=wok" => Reply::html(fixture("pans/index.html") + SCRIPTED),
        "/2.html" => Reply::html(fixture("pans/2.html")),
        "/login" if visit.method == "GET" => Reply::html(LOGIN),
        "/login" if String::from_utf8_lossy(&visit.body).contains(SECRET) => {
            Reply::html(ACCOUNT).header("Set-Cookie", "session=1")
        }
        "/account/orders" | "/orders" if visit.header("cookie").is_some() => Reply::html(ACCOUNT),
        "/orders" | "/daily" if is_authorized(visit) => {
            let orders =
                r#"{"orders": [{"id": 17, "total": {"amount": 39.90}}], "links": {"next": null}}"#;
            Reply::new(200, "application/json", orders)
        }
        "/login" | "/account/orders" | "/orders" | "/daily" => Reply::status(403),
        "/sitemap.xml" => {
            let page = format!("http://{}/guide/", visit.header("host").unwrap());
            Reply::new(200, "text/plain", page)
        }
        "/manuals/" => Reply::html("<a href=/manual.pdf>Manual</a>"),
        "/manual.pdf" => Reply::new(200, "application/pdf", "%PDF-1.7"),
        _ => Reply::html("<article><h1>Wok</h1><p class=price>39.90<p class=tag>steel</article>"),
    })
}

fn json(text: &str) -> Reply {
    Reply::new(200, "application/json", text)
}

fn is_authorized(visit: &Visit) -> bool {
    visit.header("authorization") == Some(&format!("Bearer {SECRET}"))
}

fn fixture(page: &str) -> String {
    std::fs::read_to_string(project_file("fixtures/site").join(page)).unwrap()
}
