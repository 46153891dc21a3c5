use super::*;

fn of_main(html: &str, main: &str) -> Option<String> {
    let main = Selector::parse(main).unwrap();
    Page::example(html).into_markdown(Some(&main)).unwrap()
}

fn markdown(html: &str) -> String {
    of_main(html, "body").unwrap()
}

#[test]
fn main_is_its_first_match_that_is_shown() {
    assert_eq!(
        of_main("<div hidden><h2>a</h2></div><h2>b</h2><h2>c</h2>", "h2").unwrap(),
        "## b"
    );
    assert_eq!(of_main("<main>a</main>", "h2"), None);
}

#[test]
fn targets_are_absolute_and_text_stays_text() {
    let html = "<a href=b#c>link</a> <a href=javascript:go()>go</a> <img src=blank.gif data-lazy-src=/i.png alt=i>\
                <img src=/count width=1><p># a *b* &lt;script&gt; [c](d)";
    let text = markdown(html);
    let (first, second) = text.split_once("\n\n").unwrap();
    assert_eq!(
        first,
        "[link](https://shop.example/dir/b#c) go ![i](https://shop.example/i.png)"
    );
    assert!(
        second.starts_with("\\# a \\*b\\* \\<script") && second.contains("\\[c"),
        "{second}"
    );
}

#[test]
fn a_heading_stays_one_whatever_links_it_has() {
    for html in [
        "<h1>a<a href=#a>¶</a></h1>",
        "<h1><a href=#a>a</a></h1>",
        "<a href=#a><h1>a</h1></a>",
    ] {
        assert_eq!(markdown(html), "# a");
    }
    assert_eq!(
        markdown("<a href=/p><h2>a</h2><p>b</p></a>"),
        "## [a](https://shop.example/p)\n\nb"
    );
}

#[test]
fn superscripts_and_formulas_say_what_the_page_says() {
    for (html, expected) in [
        (
            "10<sup>6</sup> H<sub>2</sub>O Tea<sup>®</sup>",
            "10<sup>6</sup> H<sub>2</sub>O Tea®",
        ),
        (
            "<span class=katex><math alttext='a_1'><mi>a</mi></math><span>a1</span></span>",
            "$a_1$",
        ),
        (
            "a<div class=math>\\[x &lt;b&gt; [c](d)\\]</div>",
            "a\n\n$$x \\lt b> [c] (d)$$",
        ),
        (
            "<span class=mwe-math-element><span hidden><math alttext=x></math></span><img src=/x alt=x></span>",
            "$x$",
        ),
        ("\u{fdd0}\u{fdd1}0\u{fdd0}a<sup>b</sup>", "<sup>ab</sup>"),
    ] {
        assert_eq!(markdown(html), expected);
    }
}

#[test]
fn code_comes_alone_line_by_line_with_its_language() {
    for html in [
        "<pre class=language-sh><span class=line>a</span>\n<span class=line></span>\n<span class=line>  b</span></pre>",
        "<pre data-lang=sh><div><div>a</div></div><div></div><div>  b<br></div><button>Copy</button></pre>",
        "<div class=highlight-sh><pre><span class=linenos>1</span>a\n<span class=linenos>2</span>\n  b\n</pre></div>",
        "<table><tr><td><pre>1\n2\n3</pre></td> <td> <pre><code class=lang-sh>a\n\n  b</code></pre> </td></table>",
        "<table class=highlight-source-sh><tr><td class=blob-num>1<td>a<tr><td class=blob-num>2<td><tr><td class=blob-num>3<td>  b</table>",
        "<code class=language-sh>a<br><br>&nbsp;&nbsp;b</code>",
    ] {
        assert_eq!(markdown(html), "```sh\na\n\n  b\n```", "{html}");
    }
    assert_eq!(markdown("<pre class=line-numbers>42</pre>"), "```\n42\n```");
}

#[test]
fn each_value_of_a_table_stays_in_its_column() {
    let lines = |html| {
        let text = markdown(html).replace(' ', "");
        text.lines()
            .filter(|line| !line.contains('-'))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let spans = "<table><tfoot><tr><td colspan=99>g</tfoot><tr><th colspan=2>a<th>b<tr><td rowspan=0>c<td>d<td>e<tr><td>f<tr>\
                 <caption>h</caption></table>";
    assert_eq!(lines(spans), "h  |a||b| |c|d|e| ||f|| |g|||");
    let nested = "<table><tr><th>a<th>b<tr><td>c<td><table><tr><td>d<td>e</table></table>";
    assert_eq!(lines(nested), "|a|b| |c|d<br>e|");
    assert_eq!(
        markdown("<table><tr><td>a<td><h1>b</h1></table>"),
        "a\n\n# b"
    );
}

#[test]
fn a_list_keeps_its_numbers_and_its_levels() {
    assert_eq!(markdown("<ol reversed><li>b<li>a</ol>"), "2. b\n1. a");
    assert_eq!(
        markdown("<ol reversed start=9><li>c<li value=5>b<li>a</ol>"),
        "9. c\n5. b\n4. a"
    );
    assert_eq!(
        markdown("<ul><li>a</li><ul><li>b</ul><li>c</ul>"),
        markdown("<ul><li>a<ul><li>b</ul><li>c</ul>")
    );
}
