//! Takes the place of `date` in the core build. That build refuses a job with `rows`, so nothing here
//! is reached.

#[derive(Clone, Debug)]
pub enum DateFormat {}

impl DateFormat {
    pub fn parse(_: &str) -> Option<DateFormat> {
        None
    }

    pub fn first_date(&self, _: &str) -> Option<String> {
        match *self {}
    }
}

pub fn first_date(_: &str) -> Option<String> {
    None
}
