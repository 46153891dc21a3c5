//! A pool of connections for the hub's threads, and one more that listens for new jobs. Both
//! reconnect by themselves after the database restarts.

use super::connection::{ANSWER_TIME, Connection, PING_TIME, ServerError};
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
/// After so long without a notice, the listening connection is tried.
const QUIET_TIME: Duration = Duration::from_secs(10);
pub const LISTEN: &str = "LISTEN si_agent";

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
    /// Makes the first connection, and refuses a pooler in transaction mode before a setting could
    /// be left on one of its sessions.
    pub fn open(target: &Target, trust: &Trust) -> Result<Pool> {
        let away = |cause| unreachable(target, cause);
        let tls = tls::config(target, trust).map_err(away)?;
        let mut first = Connection::sign_in(target, &tls).map_err(away)?;
        if first.is_shared(target, &tls).map_err(away)? {
            let place = target.to_string();
            return Err(Error::TransactionPooler { place });
        }
        first.configure().map_err(away)?;
        let empty_slots = (1..SIZE).map(|_| None);
        Ok(Pool {
            target: target.clone(),
            tls,
            free: Mutex::new(empty_slots.chain([Some(first)]).collect()),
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
        match &mut session.connection {
            Some(connection) => connection.ping_first(),
            None => session.connection = Some(self.connect()?),
        }
        Ok(session)
    }

    fn connect(&self) -> Result<Connection> {
        Connection::open(&self.target, &self.tls).map_err(|cause| unreachable(&self.target, cause))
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
        connection.answer_time = PING_TIME;
        loop {
            // It is repeated after a quiet while, to notice a connection that was dropped in silence.
            connection.script(LISTEN)?;
            while let Some(payload) = connection.notification(QUIET_TIME)? {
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

    /// After an error the connection is closed, which ends its transaction. A session's first
    /// exchange is made again if its connection turns out to be dead, so that one must be safe to
    /// repeat: it reads, begins a transaction, or writes what is the same the second time.
    fn exchange<T>(&mut self, work: impl Fn(&mut Connection) -> io::Result<T>) -> Result<T> {
        let target = &self.pool.target;
        let closed = || unreachable(target, io::ErrorKind::NotConnected.into());
        let mut connection = self.connection.take().ok_or_else(closed)?;
        let mut outcome = work(&mut connection);
        if outcome.is_err() && connection.has_missed_ping() {
            // Whatever ended this one has most likely ended the others, and each would cost a wait.
            lock(&self.pool.free).fill_with(|| None);
            let answer_time = connection.answer_time;
            drop(connection);
            connection = self.pool.connect()?;
            connection.answer_time = answer_time;
            outcome = work(&mut connection);
        }
        let outcome = outcome.map_err(|error| classify(target, error))?;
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
    const UNKNOWN_STATEMENT: &str = "26000";
    const DUPLICATE_STATEMENT: &str = "42P05";
    let error = match error.downcast::<ServerError>() {
        Ok(error) => error,
        Err(cause) => return unreachable(target, cause),
    };
    match &*error.code {
        UNIQUE_VIOLATION | DEADLOCK => Error::Conflict,
        // The pooler's mode was changed under a running hub.
        UNKNOWN_STATEMENT | DUPLICATE_STATEMENT => Error::TransactionPooler {
            place: target.to_string(),
        },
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
