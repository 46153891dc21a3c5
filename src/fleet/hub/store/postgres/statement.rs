//! SQL with its parameters, and the rows that come back.
//!
//! Both ways everything is in binary form, which for `text` and `bytea` is the bytes themselves; so
//! the SQL casts any other type from and to `text`.

use std::borrow::Cow;

pub struct Statement {
    pub sql: Cow<'static, str>,
    pub parameters: Vec<Vec<u8>>,
}

pub struct Row(pub Vec<Vec<u8>>);

impl Statement {
    pub fn of(sql: impl Into<Cow<'static, str>>) -> Statement {
        Statement {
            sql: sql.into(),
            parameters: Vec::new(),
        }
    }

    /// Gives the next parameter.
    pub fn with(self, value: impl ToString) -> Statement {
        self.with_bytes(value.to_string().into_bytes())
    }

    pub fn with_or_empty(self, value: Option<impl ToString>) -> Statement {
        self.with(value.map(|value| value.to_string()).unwrap_or_default())
    }

    pub fn with_bytes(mut self, value: Vec<u8>) -> Statement {
        self.parameters.push(value);
        self
    }

    pub fn append(&mut self, sql: &str) {
        self.sql.to_mut().push_str(sql);
    }

    /// Each `$` in `sql` stands for `value`, which travels as a parameter.
    pub fn append_with(&mut self, sql: &str, value: String) {
        self.parameters.push(value.into_bytes());
        self.append(&sql.replace('$', &format!("${}", self.parameters.len())));
    }

    pub fn size(&self) -> usize {
        self.parameters.iter().map(Vec::len).sum()
    }
}

/// For the rest of a transaction that a crash may lose.
pub fn without_sync() -> Statement {
    Statement::of("SELECT WHERE set_config('synchronous_commit', 'off', true) IS NULL")
}

impl Row {
    pub fn bytes(&self, column: usize) -> &[u8] {
        self.0.get(column).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into_owned()
    }

    pub fn number(&self, column: usize) -> u64 {
        self.text(column).parse().unwrap_or(0)
    }
}
