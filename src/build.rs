//! Cargo's build script. It gives `--version` the commit and the features of the build.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// All that goes into the binary.
const SOURCES: [&str; 4] = ["src", "docs/openapi.json", "Cargo.toml", "Cargo.lock"];

fn main() {
    for path in SOURCES {
        println!("cargo::rerun-if-changed={path}");
    }
    let commit = commit_of_package()
        .or_else(commit_of_archive)
        .or_else(commit_of_checkout);
    let commit = commit.as_deref().unwrap_or("unknown");
    println!("cargo::rustc-env=BUILD_COMMIT={commit}");
    println!("cargo::rustc-env=BUILD_FEATURES={}", features());
}

fn features() -> String {
    let enabled = env::var("CARGO_CFG_FEATURE").expect("cargo lists the features");
    let mut names: Vec<&str> = enabled.split(',').collect();
    names.retain(|name| !["", "default"].contains(name));
    if names.is_empty() {
        return "none (core)".into();
    }
    names.join(" ")
}

/// `cargo package` writes this file, as `{"git": {"sha1": "…", "dirty": true}, …}`.
fn commit_of_package() -> Option<String> {
    let json = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let hash = json.split('"').find(|text| is_hash(text))?;
    Some(label(hash, json.contains(r#""dirty": true"#)))
}

/// `git archive` puts the commit into this file, since `.gitattributes` asks for it.
fn commit_of_archive() -> Option<String> {
    let text = fs::read_to_string(".git_archival.txt").ok()?;
    let hash = text.split_whitespace().find(|word| is_hash(word))?;
    Some(label(hash, false))
}

/// `cargo install --git` builds in a checkout too.
fn commit_of_checkout() -> Option<String> {
    // Otherwise git would answer for a repository in a folder above.
    if !Path::new(".git").exists() {
        return None;
    }
    let hash = git(&["rev-parse", "HEAD"])?;
    let changes = git(&[&["status", "--porcelain", "--"], &SOURCES[..]].concat())?;
    // Each run of this script makes cargo compile the whole package again. So only a release build
    // follows every commit; a debug build keeps its label until one of its sources changes.
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        let branch = git(&["rev-parse", "--symbolic-full-name", "HEAD"])?;
        for reference in ["HEAD", &branch] {
            let path = git(&["rev-parse", "--git-path", reference])?;
            println!("cargo::rerun-if-changed={path}");
        }
    }
    Some(label(&hash, !changes.is_empty()))
}

fn git(arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command.arg("--no-optional-locks").args(arguments);
    let output = command.output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().to_owned())
}

fn is_hash(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The length is fixed, since git's own abbreviation differs between clones.
fn label(hash: &str, is_dirty: bool) -> String {
    format!("{hash:.12}{}", if is_dirty { "-dirty" } else { "" })
}
