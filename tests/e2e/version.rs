//! `--version`, and the build script that tells it the commit.

use crate::support::*;
use serde_json::json;

#[test]
fn the_second_line_has_the_commit_and_the_features() {
    let features = [
        ("crawl", cfg!(feature = "crawl")),
        ("hub", cfg!(feature = "hub")),
        ("postgres", cfg!(feature = "postgres")),
    ];
    let enabled = features.iter().filter(|(_, is_enabled)| *is_enabled);
    let mut names: Vec<&str> = enabled.map(|(name, _)| *name).collect();
    if names.is_empty() {
        names.push("none (core)");
    }
    let expected = format!(
        "si-agent {}\ncommit {}, features: {}\n",
        env!("CARGO_PKG_VERSION"),
        env!("BUILD_COMMIT"),
        names.join(" ")
    );
    assert_eq!(Device::new(json!({})).ok(&["--version"]).stdout, expected);
}

#[cfg(unix)]
mod tools {
    use crate::support::project_file;
    use std::fs;
    use std::process::Command;
    use tempfile::TempDir;

    const MANIFEST: &str = r#"
        [package]
        name = "sample"
        version = "0.1.0"
        edition = "2024"
        build = "src/build.rs"
    "#;
    const MAIN: &str = r#"fn main() { print!("{}", env!("BUILD_COMMIT")) }"#;

    /// A repository in the folder `repo`, with our build script and a program that prints its commit.
    struct Sample(TempDir);

    impl Sample {
        fn new() -> Sample {
            let sample = Sample(TempDir::new().unwrap());
            sample.shell("mkdir -p repo/src repo/docs && touch repo/docs/openapi.json");
            let repo = sample.0.path().join("repo");
            for name in ["src/build.rs", ".gitattributes"] {
                fs::copy(project_file(name), repo.join(name)).unwrap();
            }
            fs::write(repo.join(".git_archival.txt"), "node: $Format:%H$\n").unwrap();
            fs::write(repo.join(".gitignore"), "/target\n").unwrap();
            fs::write(repo.join("Cargo.toml"), MANIFEST).unwrap();
            fs::write(repo.join("src/main.rs"), MAIN).unwrap();
            sample.shell("cd repo && git init -q && cargo generate-lockfile");
            sample
        }

        fn shell(&self, script: &str) -> String {
            let output = Command::new("sh")
                .args(["-c", script])
                .current_dir(self.0.path())
                .env_remove("CARGO_TARGET_DIR")
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .output()
                .unwrap();
            assert!(output.status.success(), "{script}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        }

        /// Commits everything, and returns the start of the hash.
        fn commit(&self) -> String {
            let hash = self.shell(
                "cd repo && git add . && \
                 git -c user.name=test -c user.email=test@example.com commit -qm test --allow-empty && \
                 git rev-parse HEAD",
            );
            hash[..12].to_owned()
        }

        fn label(&self, folder: &str, flags: &str) -> String {
            self.shell(&format!("cd {folder} && cargo run {flags}"))
        }
    }

    #[test]
    fn a_package_and_an_archive_know_their_commit_and_a_plain_copy_claims_none() {
        let sample = Sample::new();
        let commit = sample.commit();
        sample.shell("git -C repo archive --prefix archive/ HEAD | tar x");
        assert_eq!(sample.label("archive", ""), commit);

        let package = "(cd repo && cargo package --no-verify --allow-dirty) && \
                       tar xmzf repo/target/package/sample-0.1.0.crate";
        sample.shell(package);
        assert_eq!(sample.label("sample-0.1.0", ""), commit);
        sample.shell(&format!("echo >>repo/src/main.rs && {package}"));
        assert_eq!(sample.label("sample-0.1.0", ""), format!("{commit}-dirty"));

        sample.shell("cd repo && mkdir copy && cp -R Cargo.* .git_archival.txt src docs copy");
        assert_eq!(sample.label("repo/copy", ""), "unknown");
    }

    #[test]
    fn a_new_commit_alone_rebuilds_only_a_release() {
        let sample = Sample::new();
        let first = sample.commit();
        assert_eq!(sample.label("repo", ""), first);
        assert_eq!(sample.label("repo", "--release"), first);

        let second = sample.commit();
        assert_eq!(sample.label("repo", ""), first);
        assert_eq!(sample.label("repo", "--release"), second);

        sample.shell("echo >>repo/src/main.rs");
        assert_eq!(sample.label("repo", ""), format!("{second}-dirty"));
    }
}
