//! Classifies a body by its `Content-Type`. The body itself is never examined.

/// The media type in lower case, without parameters. Of a repeated header, the last counts, as in
/// browsers.
pub fn essence(content_type: &str) -> String {
    let media_types = content_type
        .split(',')
        .map(|value| value.split(';').next().unwrap_or_default().trim());
    let last = media_types
        .rev()
        .find(|media_type| media_type.contains('/'));
    last.unwrap_or_default().to_ascii_lowercase()
}

/// Whether a media type from [`essence`] is text, including JSON, XML and scripts.
pub fn is_text(essence: &str) -> bool {
    let endings = ["json", "/xml", "+xml", "script", "yaml", "urlencoded"];
    essence.starts_with("text/") || endings.iter().any(|ending| essence.ends_with(ending))
}
