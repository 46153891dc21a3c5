//! An authenticated request, as a handler sees it, with checked access to its query and its body.

use super::incoming::Incoming;
use super::reply::{Answer, Rejection};
use super::state::{Hub, Share};
use crate::base::clock;
use crate::base::json_input::choose;
use crate::base::{KB, MB};
use crate::fleet::hub::account::{Account, Scope};
use crate::fleet::hub::admin;
use crate::fleet::hub::audit::Actor;
use crate::fleet::hub::store::Store;
use crate::job;
use crate::net::server::Framing;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::io::Read;

const MAX_PAGE: usize = 500;
/// Bodies up to this size do not count toward the limit on buffered bytes.
pub const SMALL_BODY: usize = 16 * KB;
const BODY_BUDGET: u64 = 2 * job::MAX_FILE_BYTES as u64;

pub struct Call<'a, 'r> {
    pub hub: &'a Hub,
    pub account: Account,
    /// The `{id}` of the path, which is hexadecimal, or its `{name}`.
    pub subject: String,
    pub request: &'a mut Incoming<'r>,
    pub share: Option<Share>,
}

pub fn authenticate(hub: &Hub, request: &Incoming) -> Answer<Account> {
    let Some(token) = request.token() else {
        return Err(Rejection::new(
            401,
            "send a token, as Authorization: Bearer TOKEN",
        ));
    };
    let account = admin::authenticate(hub.registry(), token, clock::now())?;
    account.ok_or_else(|| Rejection::new(401, "the token is unknown or revoked"))
}

pub fn require(account: &Account, scope: Scope) -> Answer<()> {
    if account.scopes().contains(&scope) {
        return Ok(());
    }
    let message = format!("this needs a user's token with the scope {}", scope.name());
    Err(Rejection::new(403, message))
}

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Answer<T> {
    let wrong = |error| Rejection::new(400, format!("the body is not as expected: {error}"));
    serde_json::from_slice(body).map_err(wrong)
}

/// Appends to `body` until it holds one byte more than `most`, or all.
pub fn read_up_to(request: &mut Incoming, most: usize, body: &mut Vec<u8>) -> Answer<()> {
    let wanted = (most + 1).saturating_sub(body.len());
    // The connection replaces this with the answer that fits the cause.
    let unread = |error| Rejection::new(400, error);
    request
        .take(wanted as u64)
        .read_to_end(body)
        .map_err(unread)?;
    Ok(())
}

impl<'a> Call<'a, '_> {
    pub fn store(&self) -> &'a dyn Store {
        &*self.hub.store
    }

    pub fn actor(&self) -> Actor {
        Actor {
            name: self.account.name.clone(),
            address: Some(self.request.address),
            now: clock::now(),
        }
    }

    /// The caller, if it is a device.
    pub fn device(&self) -> Option<&Account> {
        self.account.grant().map(|_| &self.account)
    }

    /// A query parameter as `read` understands it; an empty one is absent.
    pub fn query<T, E: Display>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Answer<Option<T>> {
        let read = self.request.parameter(name).map(|value| read(&value));
        read.transpose()
            .map_err(|why| Rejection::new(400, format!("{name}: {why}")))
    }

    /// The most entries on a page of a list.
    pub fn limit(&self) -> Answer<usize> {
        Ok(self.number("limit")?.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE))
    }

    pub fn wants_newest_first(&self) -> Answer<bool> {
        let order = self.query("order", |text| choose(text, &["oldest", "newest"], |it| it))?;
        Ok(order == Some("newest"))
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Answer<Option<T>> {
        self.query(name, |text| {
            text.parse().map_err(|_| "not a number in range")
        })
    }

    pub fn switch(&self, name: &str) -> Answer<bool> {
        let read = |text: &str| {
            text.to_ascii_lowercase()
                .parse()
                .map_err(|_| "give true or false")
        };
        Ok(self.query(name, read)?.unwrap_or(false))
    }

    pub fn body(&mut self, most: usize) -> Answer<Vec<u8>> {
        let too_large =
            || Rejection::new(413, format!("this body may be at most {} MB", most / MB));
        let expected = match self.request.framing {
            Framing::Length(length) if length > most as u64 => return Err(too_large()),
            Framing::Length(length) => length,
            Framing::Chunked => most as u64,
        };
        let mut body = Vec::new();
        read_up_to(self.request, SMALL_BODY, &mut body)?;
        if body.len() > SMALL_BODY {
            let share = self.share.insert(self.hub.buffered.take(expected));
            if share.total > BODY_BUDGET {
                let message = "the hub is taking in too many large bodies; try again shortly";
                return Err(Rejection::new(503, message));
            }
            read_up_to(self.request, most, &mut body)?;
        }
        if body.len() > most {
            return Err(too_large());
        }
        Ok(body)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Answer<T> {
        parse_json(&self.body(MB)?)
    }
}
