//! A pool of connections for the hub's threads, and one more that listens for new jobs. Both
//! reconnect by themselves after the database restarts.

use super::connection::{ANSWER_TIME, Connection, ServerError};
use super::statement::{Row, Statement};
use super::target::Target;
use super::tls;
use crate::base::cancel::lock;
use crate::fleet::hub::store::{Error, OnNotice, Result};
use crate::net::tls::Trust;
use rustls::ClientConfig;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

const SIZE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Pool {
    target: Target,
    tls: Arc<ClientConfig>,
    /// A slot that is `None` has no connection yet.
    free: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

/// A connection that is lent out. A transaction that is still open when it is dropped is rolled back.
pub struct DatabaseSession<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    pub fn new(target: &Target, trust: &Trust) -> Result<Pool> {
        let tls = tls::config(target, trust).map_err(|cause| unreachable(target, cause))?;
        Ok(Pool {
            target: target.clone(),
            tls,
            free: Mutex::new((0..SIZE).map(|_| None).collect()),
            freed: Condvar::new(),
        })
    }

    pub fn run(&self, statement: Statement) -> Result<Vec<Row>> {
        self.session()?.run(&[statement])
    }

    pub fn session(&self) -> Result<DatabaseSession<'_>> {
        let waited = self
            .freed
            .wait_timeout_while(lock(&self.free), TIMEOUT, |it| it.is_empty());
        let slot = waited.unwrap_or_else(PoisonError::into_inner).0.pop();
        let place = || self.target.to_string();
        let mut session = DatabaseSession {
            pool: self,
            connection: slot.ok_or_else(|| Error::Busy { place: place() })?,
        };
        if !session
            .connection
            .as_mut()
            .is_some_and(Connection::is_reusable)
        {
            session.connection = None;
            let opened = Connection::open(&self.target, &self.tls);
            session.connection = Some(opened.map_err(|cause| unreachable(&self.target, cause))?);
        }
        Ok(session)
    }

    /// Never returns. A notice that is missed while the database is away costs a device one poll's wait.
    pub fn listen(&self, on_notice: &OnNotice) {
        loop {
            // A panic is in the log already, and must not end the listening.
            let _ = crate::base::panics::catch(|| {
                if let Err(error) = self.listen_until_error(on_notice) {
                    log::debug!("cannot listen to {}: {error}", self.target);
                }
            });
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    fn listen_until_error(&self, on_notice: &OnNotice) -> io::Result<()> {
        let mut connection = Connection::open(&self.target, &self.tls)?;
        loop {
            // It is repeated after a quiet minute, to notice a connection that died silently.
            connection.script("LISTEN si_agent")?;
            while let Some(payload) = connection.notification(Duration::from_secs(60))? {
                if let Ok(notice) = serde_json::from_str(&payload) {
                    on_notice(notice);
                }
            }
        }
    }
}

impl DatabaseSession<'_> {
    /// Runs statements in one round trip, and gives all their rows. Outside `BEGIN` they are one
    /// transaction.
    pub fn run(&mut self, statements: &[Statement]) -> Result<Vec<Row>> {
        self.exchange(|connection| connection.run(statements))
    }

    /// Runs SQL that has no parameters.
    pub fn script(&mut self, sql: &str) -> Result<()> {
        self.exchange(|connection| connection.script(sql))
    }

    /// Lifts the time limit, for a migration and for waiting until another hub's is over.
    pub fn allow_long_statements(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.answer_time = Duration::from_secs(3600);
        }
    }

    /// After an error the connection is closed, which ends its transaction.
    fn exchange<T>(&mut self, work: impl FnOnce(&mut Connection) -> io::Result<T>) -> Result<T> {
        let target = &self.pool.target;
        let closed = || unreachable(target, io::ErrorKind::NotConnected.into());
        let mut connection = self.connection.take().ok_or_else(closed)?;
        let outcome = work(&mut connection).map_err(|error| classify(target, error))?;
        self.connection = Some(connection);
        Ok(outcome)
    }
}

impl Drop for DatabaseSession<'_> {
    fn drop(&mut self) {
        if self.connection.as_ref().is_some_and(|it| !it.is_idle()) {
            let _ = self.script("ROLLBACK");
        }
        if let Some(connection) = &mut self.connection {
            connection.answer_time = ANSWER_TIME;
        }
        lock(&self.pool.free).push(self.connection.take());
        self.pool.freed.notify_one();
    }
}

fn classify(target: &Target, error: io::Error) -> Error {
    const UNIQUE_VIOLATION: &str = "23505";
    const DEADLOCK: &str = "40P01";
    let error = match error.downcast::<ServerError>() {
        Ok(error) => error,
        Err(cause) => return unreachable(target, cause),
    };
    match &*error.code {
        UNIQUE_VIOLATION | DEADLOCK => Error::Conflict,
        // The classes of connection errors, and of a server that is shutting down.
        code if code.starts_with("08") || code.starts_with("57P") => {
            unreachable(target, io::Error::other(error))
        }
        _ => Error::Sql {
            place: target.to_string(),
            code: error.code,
            message: error.message,
        },
    }
}

fn unreachable(target: &Target, cause: io::Error) -> Error {
    let place = target.to_string();
    Error::Unreachable { place, cause }
}
