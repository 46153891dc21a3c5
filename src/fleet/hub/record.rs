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

    /// Whether someone canceled it, or revoked its device. Its gap and its unfinished items are
    /// then no news, so the page and the metrics count it as canceled and as nothing else.
    pub fn is_canceled_on_purpose(&self) -> bool {
        self.state == State::Canceled && !self.has_expired
    }

    /// Whether it has trouble that nobody asked for.
    pub fn needs_attention(&self) -> bool {
        self.has_trouble() && !self.is_canceled_on_purpose()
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
