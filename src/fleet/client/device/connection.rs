//! Holds a running agent's client for its hub, and replaces that client when the token or the
//! settings change.

use crate::base::cancel::{Cancel, lock};
use crate::fleet::client::api::Api;
use crate::fleet::client::enrollment::Enrollment;
use crate::home::{Home, Settings};
use std::sync::{Arc, Mutex};

pub struct HubConnection {
    home: Home,
    shutdown: Cancel,
    current: Mutex<Current>,
}

struct Current {
    enrollment: Enrollment,
    settings: Arc<Settings>,
    api: Arc<Api>,
}

impl HubConnection {
    pub fn new(
        home: &Home,
        enrollment: Enrollment,
        settings: Arc<Settings>,
        shutdown: &Cancel,
    ) -> HubConnection {
        let api = Arc::new(Api::new(&enrollment, &settings, shutdown.clone()));
        HubConnection {
            home: home.clone(),
            shutdown: shutdown.clone(),
            current: Mutex::new(Current {
                enrollment,
                settings,
                api,
            }),
        }
    }

    /// The current client. Its calls are cut off at a shutdown.
    pub fn api(&self) -> Arc<Api> {
        lock(&self.current).api.clone()
    }

    pub fn is_shut_down(&self) -> bool {
        self.shutdown.check().is_err()
    }

    /// A client that still works after a shutdown. The caller must limit the time of its calls.
    pub fn api_after_shutdown(&self) -> Api {
        let current = lock(&self.current);
        Api::new(&current.enrollment, &current.settings, Cancel::default())
    }

    /// Picks up a new token or new settings. If the enrollment is gone or unusable, the last one
    /// stays in use.
    pub fn refresh(&self, settings: Option<&Arc<Settings>>) {
        let found = Enrollment::find(&self.home).ok().flatten();
        let mut current = lock(&self.current);
        let enrollment = found.unwrap_or_else(|| current.enrollment.clone());
        let settings = settings.unwrap_or(&current.settings).clone();
        if enrollment == current.enrollment && Arc::ptr_eq(&settings, &current.settings) {
            return;
        }
        let api = Arc::new(Api::new(&enrollment, &settings, self.shutdown.clone()));
        *current = Current {
            enrollment,
            settings,
            api,
        };
    }

    /// Whether the token or the settings have changed since `api` was made, so that a refused call
    /// may work now.
    pub fn has_changed_since(&self, api: &Arc<Api>) -> bool {
        self.refresh(None);
        !Arc::ptr_eq(api, &self.api())
    }
}
