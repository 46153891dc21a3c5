//! Holds a job's tally against its `expect`, which also says what is no gap. Pure. Reading `expect` is left to `job`.

use super::gaps::Allowed;
use super::tally::{CommandEnd, Group, Tally};
use crate::base::gaps::{Gap, GapKind};
use crate::job::Expect;
use std::fmt;

/// How a job fell short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    BadItems {
        bad: usize,
        items: usize,
        allowed: usize,
        first: String,
    },
    FewRows {
        rows: usize,
        wanted: usize,
    },
    Command(CommandEnd),
    /// It has gaps of these kinds.
    Gaps(Vec<GapKind>),
}

impl Tally {
    /// The gaps of a job that has run to its end.
    pub fn gaps(&self, expect: Option<&Expect>) -> Vec<Gap> {
        let allowed = expect.map_or_else(Allowed::default, |it| it.allowed(self));
        self.findings.gaps(self.items, &allowed)
    }

    /// The gaps of a job that can have some, and that did not reach its end. `why` completes "The job …".
    pub fn gaps_when_stopped(&self, expect: Option<&Expect>, why: &str) -> Vec<Gap> {
        let allowed = expect.map_or_else(Allowed::default, |it| it.allowed(self));
        self.findings.gaps_when_stopped(self.items, &allowed, why)
    }
}

impl Expect {
    /// Judges a job that has run to its end.
    pub fn check(&self, tally: &Tally) -> Result<(), Miss> {
        if let Some(end) = tally.command {
            let is_good = !end.timed_out && end.code.is_some_and(|code| self.accepts_code(code));
            return if is_good {
                Ok(())
            } else {
                Err(Miss::Command(end))
            };
        }
        let bad = self.bad_items(tally);
        if let Some((_, first)) = bad.first.filter(|_| bad.count > self.max_errors) {
            return Err(Miss::BadItems {
                bad: bad.count,
                items: tally.items,
                allowed: self.max_errors,
                first,
            });
        }
        if let Some(wanted) = self.min_rows.filter(|&wanted| tally.rows < wanted) {
            let rows = tally.rows;
            return Err(Miss::FewRows { rows, wanted });
        }
        let kinds: Vec<_> = tally.gaps(Some(self)).iter().map(|gap| gap.kind).collect();
        match kinds.is_empty() {
            true => Ok(()),
            false => Err(Miss::Gaps(kinds)),
        }
    }

    fn allowed(&self, tally: &Tally) -> Allowed<'_> {
        Allowed {
            statuses: self.statuses.as_deref().unwrap_or(&[]),
            failed_pages: self.bad_items(tally).count <= self.max_errors,
            no_rows: self.min_rows == Some(0) && tally.rows == 0,
        }
    }

    /// Those with an error, or a status that is not expected.
    fn bad_items(&self, tally: &Tally) -> Group {
        let by_status = tally.by_status.iter();
        let unexpected = by_status.filter(|(status, _)| !self.accepts_status(**status));
        Group::sum(unexpected.map(|(_, group)| group).chain([&tally.errors]))
    }

    fn accepts_status(&self, status: u16) -> bool {
        match &self.statuses {
            Some(statuses) => statuses.contains(&status.into()),
            None => (200..400).contains(&status),
        }
    }

    fn accepts_code(&self, code: i32) -> bool {
        self.codes.as_deref().unwrap_or(&[0]).contains(&code.into())
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Miss::Gaps(kinds) => {
                let names: Vec<_> = kinds.iter().map(GapKind::to_string).collect();
                write!(f, "its results have gaps: {}", names.join(", "))
            }
            Miss::BadItems {
                bad,
                items,
                allowed,
                first,
            } => write!(
                f,
                "{bad} of {items} items went wrong, and at most {allowed} may; the first is {first}"
            ),
            Miss::FewRows { rows, wanted } => {
                write!(f, "it has {rows} rows, and at least {wanted} are expected")
            }
            Miss::Command(end) if end.timed_out => f.write_str("the command timed out"),
            Miss::Command(end) => match end.code {
                Some(code) => write!(f, "the command exited with {code}, which is not expected"),
                None => f.write_str("the command was ended by a signal"),
            },
        }
    }
}

impl std::error::Error for Miss {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobFile;
    use crate::results::tally::Facts;

    fn verdict(expect: &str, items: &[&str]) -> Result<(), String> {
        let file =
            format!(r#"{{"type": "exec", "input": {{"command": "a"}}, "expect": {expect}}}"#);
        let expect = JobFile::parse(file.as_bytes()).unwrap().expect.unwrap();
        let mut tally = Tally::default();
        for (index, item) in items.iter().enumerate().rev() {
            tally.add(index, &Facts::of(item.as_bytes()).unwrap());
        }
        expect.check(&tally).map_err(|miss| miss.to_string())
    }

    #[test]
    fn items_are_judged_by_error_status_and_rows() {
        let items = [
            r#"{"id": "a", "status": 301, "rows": [{}, {}]}"#,
            r#"{"id": "b", "status": 404}"#,
            r#"{"url": "c", "status": 200, "error": "TypeError"}"#,
        ];
        assert_eq!(
            verdict("{}", &items).unwrap_err(),
            "2 of 3 items went wrong, and at most 0 may; the first is b (status 404)"
        );
        let listed = verdict(r#"{"statuses": [200, 301, 404]}"#, &items);
        assert!(listed.unwrap_err().ends_with("c (TypeError)"));
        assert_eq!(verdict(r#"{"maxErrors": 2, "minRows": 2}"#, &items), Ok(()));
        let few = verdict(r#"{"maxErrors": 2, "minRows": 3}"#, &items);
        assert!(few.unwrap_err().starts_with("it has 2 rows"));
    }

    #[test]
    fn a_command_is_judged_by_its_code_and_its_time() {
        for (expect, item, is_good) in [
            ("{}", r#"{"code": 0, "timedOut": false}"#, true),
            ("{}", r#"{"code": 3, "timedOut": false}"#, false),
            ("{}", r#"{"code": null, "timedOut": false}"#, false),
            ("{}", r#"{"code": null, "timedOut": true}"#, false),
            (
                r#"{"codes": [3]}"#,
                r#"{"code": 3, "timedOut": false}"#,
                true,
            ),
            (
                r#"{"codes": [3]}"#,
                r#"{"code": 0, "timedOut": false}"#,
                false,
            ),
        ] {
            assert_eq!(verdict(expect, &[item]).is_ok(), is_good, "{expect} {item}");
        }
    }
}
