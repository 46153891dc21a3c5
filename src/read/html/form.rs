//! A form, filled in and encoded as a browser submits it.

use super::Selector;
use super::page::{Error, Page, attribute, name_of};
use crate::read::recipe::SessionSigns;
use crate::read::{FormOutline, SessionClues, leads_to};
use crate::rules::secret::Hidden;
use dom_query::{NodeRef, local_name};
use encoding_rs::Encoding;
use std::borrow::Cow;
use std::collections::BTreeSet;
use url::Url;
use url::form_urlencoded::Serializer;

/// It has no `Debug`, as a value may be a secret.
pub struct Form {
    /// `None` if the form names something that is no URL.
    pub action: Option<Url>,
    is_post: bool,
    is_multipart: bool,
    encoding: &'static Encoding,
    /// Every control that has a name, in document order, with a value if it is sent.
    entries: Vec<(String, Option<String>)>,
    /// The names of the inputs that a person types into.
    typed_names: BTreeSet<String>,
}

pub enum Submission {
    Get(Url),
    Post { content_type: String, body: Hidden },
}

impl Page {
    /// The form that `selector` picks, or else the first with a password input.
    pub fn form(&self, selector: Option<&Selector>) -> Result<Option<Form>, Error> {
        let form = match selector {
            Some(selector) => {
                let matches = self.select(self.root(), selector, usize::MAX)?;
                matches.into_iter().find(|element| element.has_name("form"))
            }
            None => self
                .password_inputs()
                .take(100)
                .find_map(|input| self.owner_of(&input)),
        };
        form.map(|form| self.read_form(form)).transpose()
    }

    pub fn session_clues(&self, signs: &SessionSigns) -> Result<SessionClues, Error> {
        let mut clues = SessionClues {
            is_html: true,
            ..SessionClues::default()
        };
        if let Some(success) = &signs.success
            && self.has(success)?
        {
            clues.has_success = true;
            return Ok(clues);
        }
        clues.asks_for_password = self.has_password_input();
        clues.forms.extend(self.form(None)?.map(|it| it.outline()));
        if signs.form.is_some() {
            clues
                .forms
                .extend(self.form(signs.form.as_ref())?.map(|it| it.outline()));
        }
        if let Some(login) = &signs.url {
            clues.links_to_login = self.links()?.iter().any(|link| leads_to(link, login));
        }
        Ok(clues)
    }

    pub fn has_password_input(&self) -> bool {
        self.password_inputs().next().is_some()
    }

    fn password_inputs(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.elements(local_name!("input"))
            .filter(|input| keyword(input, "type") == "password")
    }

    fn owner_of<'a>(&'a self, control: &NodeRef<'a>) -> Option<NodeRef<'a>> {
        let mut forms = self.elements(local_name!("form"));
        if let Some(id) = attribute(control, "form") {
            return forms.find(|form| attribute(form, "id").as_ref() == Some(&id));
        }
        // In old table layouts, and after a stray end tag, a form owns inputs that are not inside it.
        if let Some(form) = self.form_owners.get(&control.id) {
            return control.tree.get(form);
        }
        control.ancestors_it(None).find(|it| it.has_name("form"))
    }

    fn read_form(&self, form: NodeRef) -> Result<Form, Error> {
        let mut entries = Vec::new();
        let mut submitter = None;
        let mut typed_names = BTreeSet::new();
        for control in self.root().descendants_it().filter(is_control) {
            // Finding its form may take a walk over the whole page.
            self.check()?;
            if self
                .owner_of(&control)
                .is_none_or(|owner| owner.id != form.id)
            {
                continue;
            }
            let is_enabled = is_enabled(&control);
            // Only the first button is ever pressed, since another may do something else. If it is
            // disabled, a script would enable it once the form is filled in.
            let is_submitter = submitter.is_none() && submits(&control);
            if is_submitter {
                submitter = Some(control);
            }
            let name = String::from(attribute(&control, "name").unwrap_or_default());
            if is_submitter && keyword(&control, "type") == "image" {
                let prefix = if name.is_empty() { name } else { name + "." };
                entries.extend(
                    ["x", "y"].map(|axis| (format!("{prefix}{axis}"), Some("0".to_owned()))),
                );
            } else if !name.is_empty() {
                entries.push((name.clone(), None));
                if is_typed_into(&control) {
                    typed_names.insert(name.clone());
                }
                let values = if is_enabled || is_submitter {
                    self.values_of(&control, is_submitter)?
                } else {
                    Vec::new()
                };
                entries.extend(values.into_iter().map(|value| (name.clone(), Some(value))));
            }
        }
        // The button may overrule the form.
        let setting = |name: &str| {
            let of_button = submitter.and_then(|button| attribute(&button, &format!("form{name}")));
            of_button
                .or_else(|| attribute(&form, name))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let charsets = attribute(&form, "accept-charset").unwrap_or_default();
        let accepted = charsets
            .split([' ', ','])
            .find_map(|label| Encoding::for_label(label.as_bytes()));
        let encoding = accepted.map_or(self.encoding, Encoding::output_encoding);
        for (name, value) in &mut entries {
            if name.eq_ignore_ascii_case("_charset_") && value.is_some() {
                *value = Some(encoding.name().to_owned());
            }
        }
        Ok(Form {
            action: match setting("action").as_str() {
                "" => Some(self.url.clone()),
                action => self.resolve(action)?,
            },
            is_post: setting("method").eq_ignore_ascii_case("post"),
            is_multipart: setting("enctype").eq_ignore_ascii_case("multipart/form-data"),
            encoding,
            entries,
            typed_names,
        })
    }

    fn values_of(&self, control: &NodeRef, is_submitter: bool) -> Result<Vec<String>, Error> {
        let written = attribute(control, "value").map(String::from);
        let value = match (name_of(control), keyword(control, "type").as_str()) {
            (Some(local_name!("select")), _) => return self.chosen_options(control),
            (Some(local_name!("textarea")), _) => Some(control.immediate_text().into()),
            (Some(local_name!("input")), "submit") => {
                is_submitter.then(|| written.unwrap_or("Submit".into()))
            }
            (Some(local_name!("button")), _) | (_, "image" | "reset" | "button") => {
                is_submitter.then(|| written.unwrap_or_default())
            }
            (_, "checkbox" | "radio") => control
                .has_attr("checked")
                .then(|| written.unwrap_or("on".into())),
            _ => Some(written.unwrap_or_default()),
        };
        Ok(value.into_iter().collect())
    }

    fn chosen_options(&self, select: &NodeRef) -> Result<Vec<String>, Error> {
        let options: Vec<_> = select
            .descendants_it()
            .filter(|it| it.has_name("option"))
            .collect();
        let mut chosen: Vec<_> = options
            .iter()
            .filter(|it| it.has_attr("selected"))
            .collect();
        if !select.has_attr("multiple") {
            // A drop-down shows its first option if none is chosen, but a list box does not.
            let lines = attribute(select, "size").and_then(|size| size.trim().parse::<u32>().ok());
            let first = options.iter().find(|it| is_choosable(it));
            let shown = first.filter(|_| lines.is_none_or(|lines| lines < 2));
            chosen = Vec::from_iter(chosen.pop().or(shown));
        }
        chosen.retain(|it| is_choosable(it));
        let value = |option: &NodeRef| match attribute(option, "value") {
            Some(value) => Ok(value.into()),
            None => self.text_of(*option),
        };
        chosen.into_iter().map(value).collect()
    }
}

impl Form {
    /// The names that can be filled in, once each.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.entries.iter().map(|(name, _)| name.as_str()).collect();
        names.dedup();
        names
    }

    pub fn outline(&self) -> FormOutline {
        FormOutline {
            action: self.action.clone(),
            names: self.names().into_iter().map(str::to_owned).collect(),
            typed_names: self.typed_names.clone(),
        }
    }

    /// Makes `value` the one value of this name, and says whether the form has such an input.
    pub fn fill(&mut self, name: &str, value: &Hidden) -> bool {
        let mut value = Some(value.reveal().to_owned());
        for entry in self.entries.iter_mut().filter(|(found, _)| found == name) {
            entry.1 = value.take();
        }
        value.is_none()
    }

    /// `boundary` is random text, for a form that is sent in parts.
    pub fn submission(&self, action: &Url, boundary: &str) -> Submission {
        let with_crlf = |text: &str| {
            text.replace("\r\n", "\n")
                .replace('\r', "\n")
                .replace('\n', "\r\n")
        };
        let sent = self
            .entries
            .iter()
            .filter_map(|(name, value)| Some((name, with_crlf(value.as_ref()?))));
        if self.is_post && self.is_multipart {
            let mut body = String::new();
            for (name, value) in sent {
                let name = name
                    .replace('"', "%22")
                    .replace('\r', "%0D")
                    .replace('\n', "%0A");
                body += &format!(
                    "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
                );
            }
            return Submission::Post {
                content_type: format!("multipart/form-data; boundary={boundary}"),
                body: Hidden::new(format!("{body}--{boundary}--\r\n")),
            };
        }
        let encoding = self.encoding;
        let encode: &dyn Fn(&str) -> Cow<[u8]> = &|text| encoding.encode(text).0;
        let pairs = Serializer::new(String::new())
            .encoding_override(Some(encode))
            .extend_pairs(sent)
            .finish();
        if self.is_post {
            let content_type = "application/x-www-form-urlencoded".to_owned();
            return Submission::Post {
                content_type,
                body: Hidden::new(pairs),
            };
        }
        let mut url = action.clone();
        url.set_query(Some(&pairs));
        Submission::Get(url)
    }
}

fn is_control(node: &NodeRef) -> bool {
    name_of(node).is_some_and(|name| matches!(&*name, "input" | "button" | "select" | "textarea"))
}

fn is_typed_into(control: &NodeRef) -> bool {
    let kind = keyword(control, "type");
    control.has_name("input")
        && matches!(
            &*kind,
            "" | "text" | "email" | "password" | "tel" | "number"
        )
}

fn is_enabled(control: &NodeRef) -> bool {
    let disables = |node: NodeRef| node.has_name("fieldset") && node.has_attr("disabled");
    !control.has_attr("disabled") && !control.ancestors_it(None).any(disables)
}

fn is_choosable(option: &NodeRef) -> bool {
    let group = option.parent().filter(|it| it.has_name("optgroup"));
    !option.has_attr("disabled") && !group.is_some_and(|it| it.has_attr("disabled"))
}

fn submits(control: &NodeRef) -> bool {
    let kind = keyword(control, "type");
    match name_of(control) {
        Some(local_name!("button")) => !matches!(kind.as_str(), "reset" | "button"),
        Some(local_name!("input")) => matches!(kind.as_str(), "submit" | "image"),
        _ => false,
    }
}

fn keyword(element: &NodeRef, name: &str) -> String {
    str::to_ascii_lowercase(attribute(element, name).unwrap_or_default().trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The URL, or the body, with `pass` filled in.
    fn submitted(page: &Page) -> String {
        let mut form = page.form(None).unwrap().unwrap();
        assert!(form.fill("pass", &Hidden::new("é &".into())));
        assert!(!form.fill("absent", &Hidden::new(String::new())));
        match form.submission(form.action.as_ref().unwrap(), "B") {
            Submission::Get(url) => url.into(),
            Submission::Post { body, .. } => body.reveal().to_owned(),
        }
    }

    #[test]
    fn only_what_a_browser_sends_is_sent() {
        let page = Page::example(
            "<form><input name=search></form><form id=f method=POST><input type=hidden name=token value=t>\
             <input type=PASSWORD name=pass><input name=off disabled><fieldset disabled><input name=off></fieldset>\
             <input type=checkbox name=yes checked><input type=checkbox name=no><input type=radio name=r value=1>\
             <input type=radio name=r value=2 checked><select name=s><option disabled>a<option> b c </select>\
             <select name=m multiple><option selected>1<option>2<option selected>3</select>\
             <textarea name=t>a\nb</textarea><button type=button name=show></button>\
             <button name=do value=in></button><input type=submit name=other></form><input form=f name=outside>",
        );
        assert_eq!(
            submitted(&page),
            "token=t&pass=%C3%A9+%26&yes=on&r=2&s=b+c&m=1&m=3&t=a%0D%0Ab&do=in&outside="
        );
    }

    #[test]
    fn the_method_the_encoding_and_an_old_table_layout_are_followed() {
        let input = "<input type=password name=pass>";
        let page = |form: &str| Page::example(&format!("{form}{input}"));
        assert_eq!(
            submitted(&page("<form>")),
            "https://shop.example/dir/page?pass=%C3%A9+%26"
        );
        assert_eq!(
            submitted(&page("<table><form method=post><tr><td>")),
            "pass=%C3%A9+%26"
        );
        assert_eq!(
            submitted(&page("<form method=post>").decoded_from(encoding_rs::WINDOWS_1252)),
            "pass=%E9+%26"
        );
        assert_eq!(
            submitted(&page("<form method=post enctype=multipart/form-data>")),
            "--B\r\nContent-Disposition: form-data; name=\"pass\"\r\n\r\né &\r\n--B--\r\n"
        );
    }

    #[test]
    fn a_form_owns_the_inputs_that_the_parser_gives_it() {
        let (post, pass) = ("<form method=post>", "<input type=password name=pass>");
        for html in [
            format!(
                "<table><form action=/search><tr><td><input name=q></tr></form>{post}<tr><td>{pass}</form></table>"
            ),
            format!("<table><tr><td>{post}<td>{pass}</form><td><input name=q></table>"),
            format!("<div>{post}</div><table><tr><td><table><tr><td>{pass}</table></table></form>"),
        ] {
            assert_eq!(
                submitted(&Page::example(&html)),
                "pass=%C3%A9+%26",
                "{html}"
            );
        }
    }

    #[test]
    fn defaults_are_those_of_a_browser() {
        for (controls, expected) in [
            ("<input type=submit name=go>", "&go=Submit"),
            (
                "<button name=do value=in disabled></button><button name=do value=reset></button>",
                "&do=in",
            ),
            ("<input type=hidden name=_charset_>", "&_charset_=UTF-8"),
            (
                "<select name=a><option disabled selected>1<option>2</select>",
                "",
            ),
            ("<select name=a size=3><option>1</select>", ""),
            (
                "<select name=a><optgroup disabled><option>1</optgroup><option>2</select>",
                "&a=2",
            ),
        ] {
            let page = Page::example(&format!(
                "<form method=post><input type=password name=pass>{controls}"
            ));
            assert_eq!(submitted(&page), format!("pass=%C3%A9+%26{expected}"));
        }
    }
}
