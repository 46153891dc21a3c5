//! A hub in this process, on a store with a bug.

use super::*;
use crate::fleet::hub::store::{Blob, Change, Count, Endings, JobWrite, Location, Query, Registry};
use crate::fleet::hub::store::{Result, Store, Upload};
use crate::fleet::queue::{Record, Snapshot};
use crate::home::Home;
use std::io::{Read, Write};

/// Its `check` panics; the test needs no more of it.
struct Buggy(Box<dyn Store>);

impl Store for Buggy {
    fn check(&self) -> Result<()> {
        panic!("a bug");
    }

    fn registry(&self) -> &dyn Registry {
        self.0.registry()
    }

    fn jobs(&self, query: &Query) -> Result<Vec<Record>> {
        self.0.jobs(query)
    }

    fn heads(&self, device: &str, claim: &str, skipped: &[String]) -> Result<Vec<Record>> {
        self.0.heads(device, claim, skipped)
    }

    fn all_heads(&self, limit: usize) -> Result<Vec<Record>> {
        self.0.all_heads(limit)
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        self.0.free_bytes()
    }

    fn count_jobs(&self) -> Result<Vec<Count>> {
        self.0.count_jobs()
    }

    fn endings(&self, first_hour: u64) -> Result<Vec<Endings>> {
        self.0.endings(first_hour)
    }

    fn blob(&self, id: &str, blob: Blob) -> Result<Option<(Box<dyn Read>, u64)>> {
        self.0.blob(id, blob)
    }

    fn upload(&self, id: &str, results: &mut dyn Read) -> Result<Box<dyn Upload>> {
        self.0.upload(id, results)
    }

    fn commit(&self, writes: Vec<JobWrite>, change: &Change) -> Result<()> {
        self.0.commit(writes, change)
    }

    fn renew(&self, id: &str, claim: &str, snapshot: Option<&Snapshot>) -> Result<Option<Record>> {
        self.0.renew(id, claim, snapshot)
    }

    fn put_sighting(&self, key: &str, text: &str) -> Result<()> {
        self.0.put_sighting(key, text)
    }
}

#[test]
fn a_panic_costs_one_connection_and_not_its_seat() {
    const SEATS: u64 = 16;
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Folder(Home::open(folder.path().into()).unwrap());
    let open = |on_notice| Ok(Box::new(Buggy(location.serve(on_notice)?)) as Box<dyn Store>);
    let hub = Hub::new(
        open,
        Duration::from_secs(60),
        None,
        ConnectionLimits::within(3 * SEATS),
    )
    .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ask = |number, path: &str| {
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        admit(&hub, listener.accept().unwrap().0, number);
        write!(client, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(client).unwrap()
    };
    for number in 0..3 * SEATS {
        let answer = ask(number, "/readyz");
        assert!(
            answer.starts_with("HTTP/1.1 500") && answer.contains("a bug of its own"),
            "{answer}"
        );
    }
    assert!(ask(3 * SEATS, "/healthz").starts_with("HTTP/1.1 200"));
}
