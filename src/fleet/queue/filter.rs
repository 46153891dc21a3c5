//! The conditions by which jobs are listed.

use super::outcome::State;
use super::record::Record;
use crate::job::Kind;

/// A job must meet every condition that is given.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub state: Option<State>,
    pub kind: Option<Kind>,
    pub name: Option<String>,
    pub group: Option<String>,
    pub device: Option<String>,
    pub only_trouble: bool,
}

impl Filter {
    pub fn in_state(state: State) -> Filter {
        Filter {
            state: Some(state),
            ..Filter::default()
        }
    }

    pub fn admits(&self, record: &Record) -> bool {
        let is = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_deref() == found;
        self.state.is_none_or(|state| state == record.state)
            && self.kind.is_none_or(|kind| kind == record.demand.kind)
            && is(&self.name, record.name.as_deref())
            && is(&self.group, record.group.as_deref())
            && is(&self.device, record.shown_device())
            && (!self.only_trouble || record.has_trouble())
    }
}
