//! JSON whose text matters: an object that keeps its members' order and spelling, which
//! `serde_json::Value` does not. Checking the files that people write is left to `json_input`.

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::Cow;
use std::fmt;

/// Members are looked up one by one, and each takes memory, so their number has a limit.
const MAX_MEMBERS: usize = 1000;

/// A JSON object whose members stay in their order, each as the text that it was written in.
#[derive(Clone, Debug, Default)]
pub struct OrderedObject<'a>(Vec<(String, Cow<'a, RawValue>)>);

impl<'a> OrderedObject<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<OrderedObject<'a>> {
        let members = members(json)?.into_iter();
        let borrowed = members.map(|(name, value)| (name, Cow::Borrowed(value)));
        Ok(OrderedObject(borrowed.collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// A member that is `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&RawValue> {
        let (_, value) = self.iter().find(|(key, _)| *key == name)?;
        Some(value).filter(|value| value.get() != "null")
    }

    /// A member's JSON, which is `null` if it is absent.
    pub fn json(&self, name: &str) -> &str {
        self.get(name).map_or("null", RawValue::get)
    }

    /// A member that is a string.
    pub fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }

    /// A member that is an object.
    pub fn object(&self, name: &str) -> Option<OrderedObject<'_>> {
        OrderedObject::parse(self.get(name)?.get()).ok()
    }

    /// Adds a member at the end, even if there is one of that name.
    pub fn push(&mut self, name: &str, value: &impl Serialize) -> serde_json::Result<()> {
        let value = Cow::Owned(to_raw_value(value)?);
        self.0.push((name.to_owned(), value));
        Ok(())
    }

    /// Gives a member a new value, or adds it.
    pub fn set(&mut self, name: &str, value: &impl Serialize) -> serde_json::Result<()> {
        self.replace(name, name, value)
    }

    /// Puts a member in the place of the one named `old`, or else at the end.
    pub fn replace(
        &mut self,
        old: &str,
        name: &str,
        value: &impl Serialize,
    ) -> serde_json::Result<()> {
        let Some(member) = self.0.iter_mut().find(|(key, _)| key == old) else {
            return self.push(name, value);
        };
        *member = (name.to_owned(), Cow::Owned(to_raw_value(value)?));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    /// The object as a file for people to read.
    pub fn to_pretty(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

impl Serialize for OrderedObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// An object's members in the order written, each still as text.
pub fn members(json: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let members = reader.deserialize_map(MembersVisitor)?;
    reader.end()?;
    Ok(members)
}

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = object.next_entry()? {
            if members.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format!("at most {MAX_MEMBERS} fields")));
            }
            members.push(member);
        }
        Ok(members)
    }
}

/// The length in bytes of the JSON string that `text` starts with, its quotes included.
pub fn string_length(text: &str) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_other_members_as_they_were_written() {
        let mut object = OrderedObject::parse(r#"{"z": 1.10, "a": null, "m": 1e999}"#).unwrap();
        assert!(object.get("a").is_none());
        object.replace("a", "b", &"\"").unwrap();
        object.set("c", &[1]).unwrap();
        assert_eq!(
            serde_json::to_string(&object).unwrap(),
            r#"{"z":1.10,"b":"\"","m":1e999,"c":[1]}"#
        );
    }
}
