//! The hub on a throwaway PostgreSQL server, with TLS and SCRAM.

use super::*;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

struct Database {
    server: Option<Process>,
    folder: tempfile::TempDir,
    host: String,
    port: u16,
    certificate: Certificate,
}

impl Database {
    fn start() -> Database {
        let (folder, host) = (
            tempfile::TempDir::with_prefix_in("pg", "/tmp").unwrap(),
            new_host(),
        );
        let certificate = Certificate::new(folder.path(), &host);
        fs::write(folder.path().join("password"), "s@cret").unwrap();
        fs::set_permissions(&certificate.key, fs::Permissions::from_mode(0o600)).unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            [folder.path(), &certificate.key]
                .iter()
                .for_each(|path| chown(path, Some(NOBODY), Some(NOBODY)).unwrap());
        }
        let port = std::net::TcpListener::bind((&*host, 0))
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let mut database = Database {
            server: None,
            folder,
            host,
            port,
            certificate,
        };
        let init =
            "-D data -U hub -A scram-sha-256 --pwfile password --no-sync --no-locale -E UTF8";
        database.program("initdb", init).exits(0);
        fs::write(
            database.folder.path().join("data/pg_hba.conf"),
            "local all all trust\nhostssl all all all scram-sha-256",
        )
        .unwrap();
        database.resume();
        database
    }

    fn program(&self, name: &str, args: &str) -> Process {
        let debian = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin").join(name))
            .chain([std::path::Path::new("/usr/sbin").join(name)]);
        let mut command = Command::new(
            debian
                .filter(|path| path.exists())
                .max()
                .unwrap_or(name.into()),
        );
        if self.folder.path().metadata().unwrap().uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .args(args.split(' '))
            .current_dir(self.folder.path())
            .env("LC_ALL", "C");
        Process::start(command)
    }

    fn resume(&mut self) {
        let (
            Database {
                host,
                port,
                certificate,
                ..
            },
            folder,
        ) = (&*self, self.folder.path().display());
        let tls = format!(
            "-c ssl=on -c ssl_cert_file={} -c ssl_key_file={}",
            certificate.certificate.display(),
            certificate.key.display()
        );
        let server = self.program(
            "postgres",
            &format!("-D data -h {host} -p {port} -k {folder} -c shared_buffers=16MB {tls}"),
        );
        wait_until("PostgreSQL is ready", || {
            server.stderr().contains("ready to accept connections")
        });
        self.server = Some(server);
    }

    /// As abruptly as it allows while still ending its own processes.
    fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal("QUIT");
            server.wait();
        }
    }

    fn sql(&self, text: &str) -> String {
        fs::write(self.folder.path().join("query.sql"), text).unwrap();
        let args = format!(
            "-XqAt -h {} -p {} -U hub -f query.sql postgres",
            self.folder.path().display(),
            self.port
        );
        self.program("psql", &args).exits(0).stdout
    }

    fn url(&self, query: &str) -> String {
        format!(
            "postgres://hub:s%40cret@{}:{}/postgres?{query}",
            self.host, self.port
        )
    }

    fn home(&self) -> Device {
        let verified = format!(
            "sslmode=verify-full&sslrootcert={}",
            self.certificate.authority.display()
        );
        Device::new(json!({})).with_env("SI_AGENT_DATABASE_URL", self.url(&verified))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.stop();
    }
}

fn start(flags: &[&str]) -> Hub {
    let database = Database::start();
    let mut hub = Hub::start_in(database.home(), flags);
    hub._store = Box::new(database);
    hub
}

on_store!(start);

mod chromium {
    #[test]
    fn the_overview_the_filters_and_the_audit_log_are_true() {
        crate::hub::chromium::check_overview_filters_and_audit(super::start(&[]));
    }

    #[test]
    fn the_overview_tells_of_each_job_that_cannot_start() {
        crate::hub::chromium::truth::check_jobs_that_cannot_start(super::start(&[]));
    }

    #[test]
    fn a_retry_and_its_job_link_to_each_other_and_a_cancel_is_no_trouble() {
        crate::hub::chromium::truth::check_retry_and_cancel(super::start(&[]));
    }
}

#[test]
fn a_released_database_is_migrated_whole_and_its_devices_claim_goes_on() {
    for release in crate::upgrade::RELEASES {
        let sample = crate::upgrade::Sample::of(release, "postgres");
        let database = Database::start();
        database.sql(&fs::read_to_string(sample.folder.join("database.sql")).unwrap());
        sample.check_hub(database.home());
        assert_eq!(database.sql("TABLE si_agent_version"), "3\n");
    }
}

#[test]
fn an_older_database_is_not_migrated_by_a_look_or_under_an_older_hub() {
    for (release, version, status_of_look) in [("0.1.0", "1\n", 1), ("0.2.0", "2\n", 0)] {
        let sample = crate::upgrade::Sample::of(release, "postgres");
        let database = Database::start();
        database.sql(&fs::read_to_string(sample.folder.join("database.sql")).unwrap());
        let home = database.home();
        home.exits(status_of_look, &["token", "list"]);
        let mut older_hub = Command::new("psql");
        let socket = format!(
            "host={} port={}",
            database.folder.path().display(),
            database.port
        );
        older_hub.arg(format!(
            "{socket} user=hub dbname=postgres application_name=si-agent"
        ));
        older_hub.args(["-Xc", "SELECT pg_sleep(600)"]);
        let _older_hub = Process::start(older_hub);
        let of_older_hub = "FROM pg_stat_activity WHERE application_name = 'si-agent'";
        wait_until("it is connected", || {
            database.sql(&format!("SELECT count(*) {of_older_hub}")) == "1\n"
        });
        assert!(
            home.exits(1, &["serve"])
                .stderr
                .contains("an older si-agent")
        );
        assert_eq!(database.sql("TABLE si_agent_version"), version);
        database.sql(&format!(
            "SELECT pg_terminate_backend(pid, 60000) {of_older_hub}"
        ));
        assert!(
            home.ok(&["device", "add", "new"])
                .stderr
                .contains("migrated")
        );
    }
}

#[test]
fn connections_that_have_fallen_silent_cost_no_request_its_answer() {
    let database = Database::start();
    let hub = Hub::start_in(database.home(), &[]);
    let first = hub.submit(&empty_batch());
    // A stopped process neither answers nor closes. Only those between two transactions are stopped.
    let idle =
        "SELECT pid FROM pg_stat_activity WHERE application_name ^@ 'si-agent' AND state = 'idle'";
    let pids = database.sql(idle);
    let signal = |name| {
        let mut kill = Command::new("sh");
        kill.args(["-c", "kill \"$@\"", "sh", name])
            .args(pids.lines());
        assert!(kill.status().unwrap().success());
    };
    signal("-STOP");
    let (_, second) = hub.call(&hub.owner, "POST /v1/jobs", &empty_batch());
    signal("-CONT");
    assert_eq!(
        column(&hub.get("jobs")["jobs"], "id"),
        [&first, second["id"].as_str().unwrap()]
    );
}

#[test]
fn a_released_export_is_imported_whole() {
    let database = Database::start();
    crate::upgrade::Sample::of("0.2.0", "folder").check_export(database.home());
}

#[test]
fn a_backup_moves_a_hub_into_a_database_and_out_of_one() {
    let database = Database::start();
    fleet::check_backup(Hub::start(&[]), database.home());
    fleet::check_backup(start(&[]), Device::new(json!({})));
}

#[test]
fn a_home_whose_hub_ran_on_a_database_revokes_nothing_without_it() {
    let mut hub = start(&[]);
    hub.home.env.clear();
    assert!(
        hub.home
            .exits(1, &["token", "revoke", "owner"])
            .stderr
            .contains("--database-url")
    );
}

#[test]
fn an_error_of_sql_is_a_500_whose_cause_is_in_the_log() {
    let database = Database::start();
    let hub = Hub::start_in(database.home(), &[]);
    database.sql("DROP TABLE si_agent_audit");
    let (status, answer) = hub.call(&hub.owner, "POST /v1/jobs", &empty_batch());
    assert_eq!(
        (status, answer.to_string().contains("cannot reach")),
        (500, false)
    );
    assert!(
        hub.server
            .as_ref()
            .unwrap()
            .stderr()
            .contains("si_agent_audit")
    );
    assert_eq!(hub.get("jobs")["jobs"], json!([]));
}

mod tools {
    use super::*;

    #[test]
    fn a_pooler_works_in_session_mode_and_is_named_and_left_clean_in_transaction_mode() {
        let database = Database::start();
        let folder = database.folder.path();
        let server = format!(
            "host={} port={} user=hub dbname=postgres",
            folder.display(),
            database.port
        );
        let settings = format!(
            "[databases]\nby_session = {server} pool_mode=session\n\
             by_transaction = {server} pool_mode=transaction\n\
             [pgbouncer]\nlisten_port = 1\nunix_socket_dir = {}\nauth_type = any\n",
            folder.display()
        );
        fs::write(folder.join("pooler.ini"), settings).unwrap();
        let pooler = database.program("pgbouncer", "pooler.ini");
        wait_until("the pooler is up", || {
            pooler.stderr().contains("process up")
        });
        let home = |name: &str| {
            let url = format!("postgres://hub@/{name}?host={}&port=1", folder.display());
            Device::new(json!({})).with_env("SI_AGENT_DATABASE_URL", url)
        };
        let said = home("by_transaction").exits(1, &["serve"]).stderr;
        assert!(said.contains("pooler in transaction mode"), "{said}");
        fs::write(folder.join("show.sql"), "SHOW enable_seqscan").unwrap();
        let show = format!(
            "-XqAt -h {} -p 1 -U hub -f show.sql by_transaction",
            folder.display()
        );
        assert_eq!(database.program("psql", &show).exits(0).stdout, "on\n");

        let hub = Hub::start_in(home("by_session"), &[]);
        let id = hub.submit(&empty_batch());
        hub.device("laptop").ok(&["once"]);
        hub.await_state(&id, "done");
    }

    /// As PostgreSQL's manual makes them: the host only in the common name, and one of version 1.
    #[test]
    fn both_kinds_of_certificate_from_postgresqls_manual_are_verified() {
        let mut database = Database::start();
        let folder = database.folder.path().to_owned();
        let host = database.host.clone();
        let script = format!(
            "set -e; new='openssl req -new -nodes -newkey rsa:2048'
            $new -x509 -sha384 -days 1 -keyout self.key -out self.crt -subj /CN={host}
            $new -x509 -days 1 -keyout root.key -out root.crt -subj /CN=root
            $new -x509 -days 1 -keyout other.key -out other.crt -subj /CN=root
            for pair in v1:{host} misnamed:db.invalid; do
                name=${{pair%:*}}; $new -keyout $name.key -out $name.csr -subj /CN=${{pair#*:}}
                openssl x509 -req -in $name.csr -days 1 -CA root.crt -CAkey root.key -CAcreateserial -out $name.crt
            done"
        );
        let mut command = Command::new("sh");
        command.args(["-c", &script]).current_dir(&folder);
        Process::start(command).exits(0);
        for (served, cases) in [
            (
                "self",
                [("verify-full", "self", 0), ("verify-ca", "root", 1)],
            ),
            (
                "v1",
                [("verify-full", "root", 0), ("verify-ca", "other", 1)],
            ),
            (
                "misnamed",
                [("verify-ca", "root", 0), ("verify-full", "root", 1)],
            ),
        ] {
            database.stop();
            let in_use = &database.certificate;
            for (kind, path) in [("crt", &in_use.certificate), ("key", &in_use.key)] {
                fs::write(
                    path,
                    fs::read(folder.join(format!("{served}.{kind}"))).unwrap(),
                )
                .unwrap();
            }
            database.resume();
            for (mode, root, code) in [("prefer", "other", 0)].into_iter().chain(cases) {
                let root = folder.join(format!("{root}.crt"));
                let query = format!(
                    "sslmode={mode}&sslrootcert={}&channel_binding=require",
                    root.display()
                );
                Device::new(json!({})).exits(
                    code,
                    &["token", "list", "--database-url", &database.url(&query)],
                );
            }
        }
    }
}

#[test]
fn two_hubs_share_a_database_and_give_no_job_out_twice() {
    let database = Database::start();
    let (first, second) = (Hub::start_in(database.home(), &[]), database.home());
    let server = second.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    let (urls, site) = (
        [first.url.clone(), await_url(&server)],
        Site::at(&new_host(), None, |_| Reply::status(500)),
    );
    let devices = [0, 1, 2, 3].map(|n| {
        first
            .device(&n.to_string())
            .with_env("SI_AGENT_HUB", &urls[n % 2])
    });
    let _agents = devices.each_ref().map(|device| device.spawn(&["start"]));
    // Each run of such a job asks for robots.txt once, and has no pace to wait for.
    let ids: Vec<_> = (0..40)
        .map(|_| first.submit(&batch([site.url("/")])))
        .collect();
    ids.iter().for_each(|id| first.await_state(id, "done"));
    assert_eq!(site.all_visits().len(), 40);
}

#[test]
fn the_hub_waits_out_a_restart_of_the_database_and_no_lease_lapses_meanwhile() {
    let mut database = Database::start();
    let (hub, latch) = (
        Hub::start_in(database.home(), &["--lease-seconds", "3"]),
        Latch::default(),
    );
    let (site, device) = (latch.site(), hub.device("laptop"));
    let id = hub.submit(&batch([post(site.url("/held"))]));
    let _agent = device.spawn(&["start"]);
    site.await_visit("/held");
    database.stop();
    assert_eq!(hub.call(&hub.owner, "POST /v1/jobs", &empty_batch()).0, 503);
    assert_eq!(
        ["GET /readyz", "GET /healthz"].map(|it| hub.call("", it, &Value::Null).0),
        [503, 200]
    );
    std::thread::sleep(std::time::Duration::from_secs(4));
    database.resume();
    let log = || hub.server.as_ref().unwrap().stderr();
    wait_until("the hub is back", || log().contains("answers again"));
    latch.open();
    hub.await_state(&id, "done");
    assert!(
        !log().contains("stopped answering") && !log().contains("cret"),
        "{}",
        log()
    );
}

#[test]
fn sslmode_and_the_password_are_held_to_and_a_newer_schema_is_refused() {
    let (database, home) = (Database::start(), Device::new(json!({})));
    let socket = format!(
        "postgres://hub@/postgres?host={}&port={}",
        database.folder.path().display(),
        database.port
    );
    for (url, code, message) in [
        (database.url(""), 0, ""),
        (database.url("sslmode=require"), 0, ""),
        (socket.clone(), 0, ""),
        (database.url("sslmode=verify-full"), 1, "unknown authority"),
        (database.url("sslmode=disable"), 1, "pg_hba.conf"),
        (
            database.url("").replace("s%40", "wrong-se"),
            1,
            "password authentication failed",
        ),
        (
            format!("{socket}&channel_binding=require"),
            1,
            "channel_binding",
        ),
        (
            database.url("sslrootcert=system&sslmode=require"),
            2,
            "verify-full",
        ),
        (database.url("sslmode=strict"), 2, "sslmode must be one of"),
    ] {
        let said = home
            .exits(code, &["token", "list", "--database-url", &url])
            .stderr;
        assert!(
            said.contains(message) && !said.contains("cret"),
            "{url}: {said}"
        );
    }
    database.sql("UPDATE si_agent_version SET version = 4");
    assert!(
        home.exits(1, &["serve", "--database-url", &socket])
            .stderr
            .contains("upgrade si-agent")
    );
}

#[test]
fn a_poll_does_not_read_the_jobs_that_are_meant_for_others() {
    let database = Database::start();
    let sql = |text: &str| database.sql(text);
    let mut hub = Hub::start_in(database.home(), &[]);
    let token = hub.admin(&["device", "add", "idle"]);
    sql(
        "INSERT INTO si_agent_jobs (id, kind, line, target, device, record)
        SELECT 'f' || n, 'exec', 'exec', 'busy', 'busy', '' FROM generate_series(1, 5000) n; ANALYZE",
    );
    // A statement gets its lasting plan at the sixth run.
    (0..8).for_each(|_| assert_eq!(hub.poll(&token, "k", 0), None));
    // A connection reports its counts as it ends.
    hub.server = None;
    let total = |column| {
        let query = format!(
            "SELECT sum({column}) FROM pg_stat_user_indexes WHERE relname = 'si_agent_jobs'"
        );
        sql(&query).trim().parse::<u64>().unwrap()
    };
    wait_until("the polls are counted", || total("idx_scan") >= 24);
    assert!(total("idx_tup_read") < 1000, "{}", total("idx_tup_read"));
}

#[test]
fn a_damaged_row_holds_up_no_other_job() {
    let database = Database::start();
    let hub = Hub::start_in(database.home(), &[]);
    let ([damaged, sound], token) = (
        [(); 2].map(|()| hub.submit(&empty_batch())),
        hub.admin(&["device", "add", "a"]),
    );
    database.sql(&format!(
        "UPDATE si_agent_jobs SET record = '{{' WHERE id = '{damaged}'"
    ));
    assert_eq!(
        hub.poll(&token, "k", 0)
            .or_else(|| hub.poll(&token, "k", 0)),
        Some(sound)
    );
    assert!(hub.server.as_ref().unwrap().stderr().contains("damaged"));
}
