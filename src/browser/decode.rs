//! Turns a page's [`Harvest`] into its extracts. Pure: the tab is closed by now.

use crate::base::Halt;
use std::collections::HashMap;

use serde_json::json;

use super::PageContext;
use super::devtools::CallError;
use super::harvest::{Harvest, Loss};
use super::result::PageResult;
use crate::base::json::quote;
use crate::job::browser::{Extract, Field, Page};
use crate::read::data::select::select;
use crate::read::data::{self, Json, embedded};

pub struct PageDecoder<'a> {
    pub harvest: Harvest,
    pub page: &'a Page,
    pub context: &'a PageContext,
    /// What is missing from an extract is added here.
    pub warnings: &'a mut Vec<String>,
    /// Data that rows were made of, for the extract of the same name.
    pub decoded: HashMap<&'static str, Json>,
}

impl PageDecoder<'_> {
    /// Only what ends the job is an error.
    pub fn add_extracts(mut self, result: &mut PageResult) -> Result<(), CallError> {
        result.truncated = self.harvest.gathered.truncated;
        #[cfg(feature = "crawl")]
        self.add_reading(result)?;
        for extract in Extract::ALL {
            if !self.page.extract.contains(&extract) || extract.reads_document() {
                continue;
            }
            let decoded = self.decode(extract);
            let mut json = self.or_warn(extract.name(), decoded)?;
            if extract == Extract::JsonLd && self.page.paths_into(extract).is_none() {
                json.get_or_insert("[]".to_owned());
            }
            result.add(extract.name(), json);
        }
        if let Some(fields) = &self.page.fields {
            result.add("fields", Some(self.fields_json(fields)));
        }
        Ok(())
    }

    /// Makes a warning of a loss, unless it is this machine's fault.
    pub(super) fn or_warn<T>(
        &mut self,
        name: &str,
        decoded: Result<Option<T>, Loss>,
    ) -> Result<Option<T>, CallError> {
        match decoded {
            Ok(decoded) => Ok(decoded),
            Err(Loss::Data(data::Error::NoThread(why))) => {
                Err(CallError::Halt(Halt::Machine(why.into())))
            }
            Err(loss) => {
                self.warnings.push(format!("{name} is left empty: {loss}"));
                Ok(None)
            }
        }
    }

    /// One extract as JSON; `None` if the page lacks it.
    fn decode(&mut self, extract: Extract) -> Result<Option<String>, Loss> {
        let mask = self.context.secrets.mask();
        match extract {
            Extract::Html => {
                let html = self.harvest.gathered.html.take();
                Ok(html.map(|html| quote(&html.masked(mask))))
            }
            Extract::Screenshot => {
                let png = self.harvest.screenshot.take().transpose()?;
                Ok(png.map(|png| quote(&png)))
            }
            _ => {
                let json = match (self.data(extract.name())?, self.page.paths_into(extract)) {
                    (Some(data), Some(paths)) => select(data.root(), paths)?,
                    (Some(data), None) => data.into_text(),
                    (None, _) => return Ok(None),
                };
                Ok(Some(mask.json(json)))
            }
        }
    }

    /// The JSON that a page is or embeds, by its name in a job file.
    pub(super) fn data(&mut self, name: &str) -> Result<Option<Json>, Loss> {
        if let Some(data) = self.decoded.remove(name) {
            return Ok(Some(data));
        }
        let scripts = match self.harvest.gathered.scripts.remove(name) {
            Some(scripts) => scripts.ok_or(data::Error::TooLarge)?,
            None => Vec::new(),
        };
        let extract = Extract::ALL.into_iter().find(|it| it.name() == name);
        let data = match (extract, scripts.first()) {
            (Some(Extract::JsonLd), _) => Some(embedded::json_ld(&scripts, self.warnings)),
            (Some(Extract::NextFlight), _) => embedded::next_flight(&scripts, self.warnings)?,
            (Some(Extract::NuxtData), Some(script)) => {
                let file = self.harvest.nuxt_file.take();
                Some(embedded::nuxt_data(script, file, self.warnings)?)
            }
            (Some(Extract::NuxtData), None) => match self.harvest.nuxt2.take() {
                Some(text) => Some(Json::parse(&text?)?),
                None => None,
            },
            (_, Some(script)) => Some(Json::parse(script)?),
            (_, None) => None,
        };
        Ok(data)
    }

    /// Written by hand, to keep the fields in the job's order.
    fn fields_json(&mut self, fields: &[Field]) -> String {
        let mask = self.context.secrets.mask();
        let mut found = std::mem::take(&mut self.harvest.gathered.fields).into_iter();
        let mut members = Vec::new();
        for field in fields {
            let values = found.next().unwrap_or_default().into_iter();
            let values: Vec<_> = values.map(|value| Some(value?.masked(mask))).collect();
            let value = if field.all {
                json!(values)
            } else {
                json!(values.first())
            };
            members.push(format!("{}:{value}", quote(&field.name)));
        }
        format!("{{{}}}", members.join(","))
    }
}
