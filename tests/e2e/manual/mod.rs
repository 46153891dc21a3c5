//! The manual's own job files and commands, run as a reader would run them.

mod shop;

use crate::support::*;
use regex::Regex;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

struct Block {
    language: String,
    text: String,
}

fn pages() -> Vec<PathBuf> {
    let entries = fs::read_dir(project_file("docs")).unwrap();
    let mut pages: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.push(project_file("README.md"));
    pages
}

fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", " ");
    let fenced = text.split("```").skip(1).step_by(2);
    let block = |fenced: &str| {
        let (language, text) = fenced.split_once('\n').unwrap();
        Block {
            language: language.into(),
            text: text.into(),
        }
    };
    fenced.map(block).collect()
}

/// Someone who follows one page from top to bottom, on a new device.
struct Reader {
    device: Device,
    site: Site,
    last_output: Option<String>,
    examples: usize,
}

impl Reader {
    fn new() -> Reader {
        let site = shop::shop();
        let binaries = Path::new(AGENT).parent().unwrap().display();
        let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
        let device = Device::new(json!({"capabilities": ["http", "browser", "exec"]}));
        for name in ["shop", "api"] {
            device.set_secret(name, shop::SECRET, &["--host", &site.host, "--exec"]);
        }
        fs::write(device.path("token.txt"), shop::SECRET).unwrap();
        fs::write(device.path("terms.txt"), "wok\n").unwrap();
        let reader = Reader {
            device: device.with_env("PATH", path),
            site,
            last_output: None,
            examples: 0,
        };
        let job = fs::read_to_string(project_file("fixtures/jobs/crawl.json")).unwrap();
        reader.save_job(&job.replace("http://127.0.0.1:8000/pans/", &reader.site.url("/pans")));
        reader
    }

    /// Points an example at our site.
    fn localized(&self, text: &str) -> String {
        let text = Regex::new(r"--host [a-z.]+")
            .unwrap()
            .replace_all(text, format!("--host {}", self.site.host));
        let origin = Regex::new(r"(https://)?[a-z.]+\.example\b").unwrap();
        origin.replace_all(&text, &self.site.origin).into_owned()
    }

    /// Under each name that the manual gives a job file.
    fn save_job(&self, text: &str) {
        for name in ["job.json", "prices.json", "guide.json"] {
            fs::write(self.device.path(name), text).unwrap();
        }
    }

    fn run_job(&mut self, text: &str) {
        // The shop has fewer products than a real one.
        let text = text.replace("\"minRows\": 20", "\"minRows\": 3");
        self.save_job(&text);
        let ended = self.device.ok(&["run", "job.json", "--fail"]);
        assert_eq!(ended.stderr, "", "{text}");
        let job: Value = serde_json::from_str(&text).unwrap();
        if job["input"].to_string().contains("\"rows\"") {
            assert!(ended.stdout.contains("\"rows\":[{"), "{}", ended.stdout);
        }
        self.examples += 1;
    }

    fn run_commands(&mut self, text: &str) {
        let calls_agent = Regex::new(r"^(\w+=\$\()?si-agent ").unwrap();
        let lines: Vec<_> = text.lines().filter(|l| calls_agent.is_match(l)).collect();
        self.device.program = vec!["sh".into(), "-ec".into()];
        let ended = self.device.ok(&[&lines.join("\n")]);
        self.device.program = vec![AGENT.into()];
        // Where commands are on, `secret set` says what the secret means for them.
        let is_notice =
            |line: &str| line.contains("commands run only in a sandbox while the secret");
        assert!(
            ended.stderr.lines().all(is_notice),
            "{text}: {}",
            ended.stderr
        );
        self.last_output = Some(ended.stdout.replace("\r\n", "\n"));
        self.examples += lines.len();
    }

    fn follow(page: &str) {
        let mut reader = Reader::new();
        for block in blocks(&project_file(page)) {
            let text = reader.localized(&block.text);
            match block.language.as_str() {
                "json" if text.contains("\"input\"") => reader.run_job(&text),
                "json" if text.starts_with("{ \"id\"") => reader.run_job(&format!(
                    r#"{{"type": "browser.batch", "input": {{"pages": [{text}]}}}}"#
                )),
                "sh" => reader.run_commands(&text),
                "csv" => assert_eq!(reader.last_output.take(), Some(text)),
                _ => {}
            }
        }
        assert!(reader.examples > 0, "{page} has no example");
    }
}

#[test]
fn the_readme_runs_and_prints_the_table_that_it_shows() {
    Reader::follow("README.md");
}

#[test]
fn the_guide_to_crawls_runs() {
    Reader::follow("docs/crawl.md");
    Reader::follow("docs/markdown.md");
    Reader::follow("docs/tables.md");
    Reader::follow("docs/watch.md");
}

#[test]
fn the_guides_to_requests_and_results_run() {
    Reader::follow("docs/http.md");
    Reader::follow("docs/results.md");
}

#[test]
fn the_guide_to_unattended_jobs_runs() {
    Reader::follow("docs/unattended.md");
    Reader::follow("docs/secrets.md");
}

mod chromium {
    #[test]
    fn the_guide_to_pages_runs() {
        super::Reader::follow("docs/browser.md");
        super::Reader::follow("docs/render.md");
    }
}

mod tools {
    #[test]
    fn the_guide_to_commands_runs() {
        super::Reader::follow("docs/exec.md");
    }
}

/// This also covers what no test can run as it stands, such as a crontab.
#[test]
fn every_command_and_flag_in_the_manual_is_in_the_help() {
    let device = Device::new(json!({}));
    let call = Regex::new(r"si-agent ([a-z-]+)( [^`|#\n]*|\n)").unwrap();
    let flag = Regex::new(r" (--[a-z-]+)").unwrap();
    let mut flags = 0;
    for block in pages().iter().flat_map(|page| blocks(page)) {
        if !["sh", "crontab"].contains(&block.language.as_str()) {
            continue;
        }
        for call in call.captures_iter(&block.text) {
            let help = device.ok(&[&call[1], "--help"]).stdout;
            for flag in flag.captures_iter(&call[2]) {
                assert!(help.contains(&flag[1]), "{}", &call[0]);
                flags += 1;
            }
        }
    }
    assert!(flags > 20);
}

#[test]
fn every_job_in_the_manual_fits_the_schema() {
    let schema = Schema::load("job.schema.json", "");
    let mut jobs: Vec<_> = pages().iter().flat_map(|page| blocks(page)).collect();
    jobs.retain(|block| block.language == "json" && block.text.contains("\"input\""));
    for job in &jobs {
        let parsed = serde_json::from_str(&job.text).unwrap();
        assert_eq!(schema.check(&parsed), Ok(()), "{}", job.text);
    }
    assert!(jobs.len() > 10);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
        let kept: String = title.chars().filter(is_kept).collect();
        kept.replace(' ', "-")
    };
    let mut broken = Vec::new();
    let beside_the_code = ["src/home/README.md", "tests/e2e/README.md"].map(project_file);
    for page in pages().into_iter().chain(beside_the_code) {
        for link in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = match &link[1] {
                "" => page.clone(),
                relative => page.with_file_name(relative),
            };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            let is_good = match link.get(2) {
                Some(anchor) => headings.any(|heading| anchor_of(heading) == anchor.as_str()),
                None => target.exists(),
            };
            if !is_good {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_test_that_the_table_of_faults_names_exists() {
    fn sources(folder: std::path::PathBuf) -> String {
        let read = |path: std::path::PathBuf| match path.is_dir() {
            true => sources(path),
            false => std::fs::read_to_string(path).unwrap_or_default(),
        };
        let entries = std::fs::read_dir(folder).unwrap();
        entries.map(|entry| read(entry.unwrap().path())).collect()
    }
    let code = sources(project_file("src")) + &sources(project_file("tests/e2e"));
    let page = std::fs::read_to_string(project_file("tests/e2e/README.md")).unwrap();
    let quoted = page
        .split_once("## Faults")
        .unwrap()
        .1
        .split('`')
        .skip(1)
        .step_by(2);
    let names: Vec<_> = quoted
        .filter(|name| name.matches('_').count() > 3)
        .collect();
    let missing: Vec<_> = names
        .iter()
        .filter(|name| !code.contains(&format!("fn {name}(")))
        .collect();
    assert!(names.len() > 30 && missing.is_empty(), "{missing:?}");
}
