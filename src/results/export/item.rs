//! An item's members, as the text that they are and in their order.

use crate::base::json_input::Members;
use serde::Deserializer;
use serde_json::value::RawValue;
use std::io;

pub struct Object<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a [u8]) -> io::Result<Object<'a>> {
        Ok(Object(
            serde_json::Deserializer::from_slice(json).deserialize_map(Members)?,
        ))
    }

    /// `None` also for `null`.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().find(|(key, _)| key == name)?;
        Some(*value).filter(|value| value.get() != "null")
    }

    pub fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }

    pub fn object(&self, name: &str) -> Option<Object<'a>> {
        Object::parse(self.get(name)?.get().as_bytes()).ok()
    }

    /// Its JSON, with each member that is named first in a change replaced by the second and third.
    pub fn changed(&self, changes: &[(&str, &str, String)]) -> String {
        let member = |(name, value): &(String, &RawValue)| match changes
            .iter()
            .find(|(old, ..)| old == name)
        {
            Some((_, new_name, new_value)) => format!("\"{new_name}\":{new_value}"),
            None => format!("{}:{value}", crate::base::json::quote(name)),
        };
        format!(
            "{{{}}}",
            self.0.iter().map(member).collect::<Vec<_>>().join(",")
        )
    }
}
