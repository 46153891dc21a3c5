//! Finds out whether bytes that arrive in pieces hold a secret. They need not be text.

use super::search::Needles;

/// How many bytes a secret's byte may take where it is respelled, as `%2F` does for `/`.
const MAX_SPELLING: usize = 3;

pub struct Scanner<'a> {
    needles: &'a Needles,
    /// What has not been searched, after enough of what has for a secret that spans both.
    window: Vec<u8>,
    has_found: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(needles: &'a Needles) -> Scanner<'a> {
        Scanner {
            needles,
            window: Vec::new(),
            has_found: false,
        }
    }

    pub fn push(&mut self, piece: &[u8]) {
        if self.has_found || self.needles.is_empty() {
            return;
        }
        self.window.extend_from_slice(piece);
        // Waiting for twice the overlap keeps each byte from being searched more than twice.
        let overlap = MAX_SPELLING * self.needles.longest();
        if self.window.len() >= 2 * overlap {
            self.has_found = self.needles.is_in(&self.window);
            self.window.drain(..self.window.len() - overlap);
        }
    }

    /// Call it after the last piece.
    pub fn has_found_secret(self) -> bool {
        self.has_found || self.needles.is_in(&self.window)
    }
}

#[cfg(test)]
mod tests {
    use crate::rules::secret::Secrets;

    #[test]
    fn a_secret_is_found_in_each_spelling_wherever_the_pieces_are_cut() {
        let secrets = Secrets::example("T0/kén", &[]);
        let spellings: [(&[u8], bool); 6] = [
            ("T0/kén".as_bytes(), true),
            (b"T0/k\xe9n", true),
            (b"%54%30%2F%6B%C3%A9%6E", true),
            ("T0\\/kén".as_bytes(), true),
            ("t0/kén".as_bytes(), false),
            (b"T0/k", false),
        ];
        let mut random = fastrand::Rng::with_seed(29);
        for _ in 0..2000 {
            let (spelling, expected) = spellings[random.usize(..spellings.len())];
            let (before, after) = (random.usize(..100), random.usize(..100));
            let body = [&vec![0xff; before], spelling, &vec![0xc3; after]].concat();
            let mut scanner = secrets.mask().scanner();
            for piece in body.chunks(random.usize(1..60)) {
                scanner.push(piece);
            }
            assert_eq!(scanner.has_found_secret(), expected, "{body:?}");
        }
    }
}
