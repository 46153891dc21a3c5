//! From a document's scripts to the data that they embed, the same for a page as it is served and
//! as it is rendered. What is left out on the way is added to `warnings`.

use super::{Error, Json, flight, json_ld, nuxt};

/// One item for each script that parses.
pub fn json_ld(scripts: &[String], warnings: &mut Vec<String>) -> Json {
    let mut items = Vec::new();
    let mut faults = Vec::new();
    for script in scripts {
        match json_ld::parse(script) {
            Ok(item) => items.push(item),
            Err(why) => faults.push(why),
        }
    }
    if let Some(why) = faults.first() {
        let (broken, all) = (faults.len(), scripts.len());
        warnings.push(format!(
            "jsonLd leaves out {broken} of {all} scripts: {why}"
        ));
    }
    Json::array(items.into_iter())
}

/// `None` if the scripts hold no Flight data.
pub fn next_flight(scripts: &[String], warnings: &mut Vec<String>) -> Result<Option<Json>, Error> {
    let Some(stream) = flight::stream(scripts.iter().map(String::as_str)) else {
        return Ok(None);
    };
    let (rows, broken) = flight::decode(&stream)?;
    if broken > 0 {
        warnings.push(format!(
            "nextFlight leaves out {broken} rows that do not parse"
        ));
    }
    Ok(Some(rows))
}

/// `file` is what came of fetching the `_payload.json` that the script names, if it names one.
pub fn nuxt_data(
    script: &str,
    file: Option<&Result<String, String>>,
    warnings: &mut Vec<String>,
) -> Result<Json, Error> {
    let inline = nuxt::decode(script)?;
    let why = match file {
        None => return Ok(inline),
        Some(Err(why)) => why.to_string(),
        Some(Ok(text)) => match nuxt::decode(text).and_then(|file| nuxt::merge(&inline, &file)) {
            Ok(merged) => return Ok(merged),
            Err(why) => why.to_string(),
        },
    };
    warnings.push(format!("nuxtData lacks its payload file: {why}"));
    Ok(inline)
}
