//! What only a hub asks of a job's record. The record and its changes of state are in `queue`.

use crate::fleet::queue::{DeviceRef, Record, State};

impl Record {
    pub fn is_meant_for(&self, device: &DeviceRef) -> bool {
        self.target.as_ref() == Some(&device.name) && self.target_serial == device.serial
    }

    /// Whether this very device is the one shown.
    pub fn belongs_to(&self, device: &DeviceRef) -> bool {
        match self.holder() {
            Some(name) => name == device.name && self.device_serial == device.serial,
            None => self.is_meant_for(device),
        }
    }

    /// The state in which it is counted as finished. A late result does not change it, so that no
    /// count ever falls.
    pub fn first_end(&self) -> State {
        if self.was_late {
            State::Failed
        } else {
            self.state
        }
    }
}
