//! Reads `extract`, `select`, `main` and `rows`, which a crawl and a browser page share.

use super::{Notes, needs, rows};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::html::Selector;
use crate::read::{Dataset, Extract, Recipe};
use crate::rules::path_patterns::PathPatterns;

/// The most selectors, paths or patterns in one list.
pub const MAX_LISTED: usize = 1000;

/// `extract` has been read already, as its choices and its default depend on the job's type. The
/// keys of `select` are the names of `selectable`.
pub fn parse(
    input: &Object,
    extract: Vec<Extract>,
    selectable: &'static [&'static str],
    notes: &mut Notes,
) -> Result<Recipe, Invalid> {
    let mut recipe = Recipe::default();
    for asked in extract {
        if !recipe.has(asked) {
            recipe.extract.push(asked);
        }
    }
    if recipe.has(Extract::Metadata) {
        notes.needs(needs::METADATA);
    }
    if let Some(select) = input.get("select", |node| notes.object(node, selectable))? {
        let datasets = Dataset::ALL.into_iter();
        for dataset in datasets.filter(|it| selectable.contains(&it.name())) {
            let Some(paths) = select.given(dataset.name()) else {
                continue;
            };
            if !recipe.has(Extract::Data(dataset)) {
                notes.warn(paths.invalid("has no effect, because extract does not ask for it"));
            }
            let paths = paths.one_or_list(MAX_LISTED, Node::string)?;
            recipe.select.push((dataset, paths));
        }
    }
    if let Some(main) = input.given("main") {
        if !recipe.has(Extract::Markdown) {
            notes.warn(main.invalid("has no effect, because extract does not ask for markdown"));
        }
        recipe.main = Some(selector(main)?);
    }
    recipe.rows = input.get("rows", |node| rows::parse(node, notes))?;
    Ok(recipe)
}

pub fn selector(node: &Node) -> Result<Selector, Invalid> {
    Selector::parse(&node.string()?).map_err(|why| node.invalid(why))
}

pub fn patterns(node: &Node) -> Result<PathPatterns, Invalid> {
    Ok(PathPatterns::new(&node.one_or_list(MAX_LISTED, pattern)?))
}

fn pattern(node: &Node) -> Result<String, Invalid> {
    match node.string()?.trim() {
        text if text.starts_with(['/', '*']) => Ok(text.to_owned()),
        _ => Err(node
            .invalid("a pattern is for the path, and starts with / or *, as in /docs/ or *.pdf$")),
    }
}
