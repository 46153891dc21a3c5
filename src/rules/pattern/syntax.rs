//! Parses an ECMAScript pattern without the `u` flag, with the leniencies of browsers (the
//! standard's Annex B), and translates it for the `regex` crate. It does no matching.

use std::fmt::Write;

/// The rule that a pattern breaks, in words for its author.
type SyntaxError = &'static str;

/// Checks a pattern. Returns its equivalent on ASCII text for the `regex` crate, if there is one.
pub fn translate(source: &str) -> Result<Option<String>, SyntaxError> {
    let units: Vec<u16> = source.encode_utf16().collect();
    // Whether `\2` and `\k` are references depends on the groups of the whole pattern, so those are
    // counted first.
    let first_pass = Parser::new(&units, 0, false).run()?;
    let parsed = Parser::new(&units, first_pass.groups, !first_pass.names.is_empty()).run()?;
    if parsed
        .references
        .iter()
        .any(|wanted| parsed.names.iter().all(|(name, _)| name != wanted))
    {
        return Err("\\k names a group that does not exist");
    }
    Ok((!parsed.needs_browser).then_some(parsed.out))
}

#[derive(Default)]
struct Parser<'a> {
    /// The pattern in UTF-16, as JavaScript sees it.
    units: &'a [u16],
    at: usize,
    /// The number of capturing groups in the whole pattern, from the first pass.
    total_groups: u64,
    /// Whether the first pass found a named group.
    has_names: bool,
    /// The capturing groups so far.
    groups: u64,
    /// Each group's name and position.
    names: Vec<(String, usize)>,
    /// The names used in `\k<name>`.
    references: Vec<String>,
    /// The pattern itself, then each group that is open.
    open: Vec<Scope>,
    /// The pattern uses something that `regex` lacks, such as a look-ahead or a backreference.
    needs_browser: bool,
    /// The translation so far.
    out: String,
}

/// The whole pattern, or a group that is not closed yet.
struct Scope {
    start: usize,
    /// Where the current alternative starts.
    branch: usize,
    /// Whether a quantifier may follow the group.
    repeatable: bool,
}

/// One character or a class of them. A set has a bit for each ASCII character.
#[derive(Clone, Copy)]
enum Chars {
    One(u16),
    Set(u128),
}

const DIGITS: u128 = span(b'0' as u16, b'9' as u16);
const WORD: u128 =
    DIGITS | span(b'A' as u16, b'Z' as u16) | span(b'a' as u16, b'z' as u16) | 1 << b'_';
const SPACES: u128 = span(9, 13) | 1 << b' ';
const LINE_ENDS: u128 = 1 << b'\n' | 1 << b'\r';

/// The set of the ASCII characters from `first` to `last`, inclusive.
const fn span(first: u16, last: u16) -> u128 {
    match (first, last) {
        (128.., _) => 0,
        (_, 127..) => u128::MAX << first,
        _ => (u128::MAX << first) & !(u128::MAX << (last + 1)),
    }
}

impl Chars {
    fn bits(self) -> u128 {
        match self {
            Chars::One(unit) => span(unit, unit),
            Chars::Set(bits) => bits,
        }
    }
}

impl<'a> Parser<'a> {
    fn new(units: &'a [u16], total_groups: u64, has_names: bool) -> Self {
        let open = vec![Scope {
            start: 0,
            branch: 0,
            repeatable: false,
        }];
        Parser {
            units,
            total_groups,
            has_names,
            open,
            ..Parser::default()
        }
    }

    fn run(mut self) -> Result<Self, SyntaxError> {
        let mut repeatable = false;
        while self.at < self.units.len() {
            repeatable = match self.quantifier()? {
                Some(_) if !repeatable => {
                    return Err("nothing to repeat; write \\*, \\+ or \\? for the character");
                }
                Some(quantifier) => {
                    self.eat("?");
                    self.out += &quantifier;
                    false
                }
                None => self.term()?,
            };
        }
        if self.open.len() > 1 {
            Err("a ( is not closed")
        } else {
            Ok(self)
        }
    }

    /// Reads a quantifier, if one is next. A `{` that does not start one is an ordinary character.
    fn quantifier(&mut self) -> Result<Option<String>, SyntaxError> {
        if let Some(sign) = ["*", "+", "?"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(Some(sign.to_owned()));
        }
        let start = self.at;
        if self.eat("{")
            && let Some(least) = self.number(10, usize::MAX)
        {
            let most = if self.eat(",") {
                self.number(10, usize::MAX)
            } else {
                Some(least)
            };
            if self.eat("}") {
                return match most {
                    Some(most) if most < least => Err("the numbers in {} are out of order"),
                    Some(most) => Ok(Some(format!("{{{least},{most}}}"))),
                    None => Ok(Some(format!("{{{least},}}"))),
                };
            }
        }
        self.at = start;
        Ok(None)
    }

    /// Reads anything but a quantifier, and says whether one may follow.
    fn term(&mut self) -> Result<bool, SyntaxError> {
        if let Some(assertion) = ["^", "$", r"\b", r"\B"]
            .into_iter()
            .find(|text| self.eat(text))
        {
            self.out += assertion;
            return Ok(false);
        }
        if self.eat("|") {
            self.out.push('|');
            if let Some(scope) = self.open.last_mut() {
                scope.branch = self.at;
            }
            return Ok(false);
        }
        if self.eat("(") {
            return self.group().map(|()| false);
        }
        if self.eat(")") {
            self.out.push(')');
            let closed = self.open.pop().filter(|_| !self.open.is_empty());
            return closed.map(|scope| scope.repeatable).ok_or("a ) has no (");
        }
        if self.backreference()? {
            self.needs_browser = true;
            return Ok(true);
        }
        let bits = if self.eat(".") {
            !LINE_ENDS
        } else if self.eat("[") {
            self.class()?
        } else {
            self.chars(false)?.bits()
        };
        self.write_set(bits);
        Ok(true)
    }

    /// Reads what follows a `(`, up to the group's content.
    fn group(&mut self) -> Result<(), SyntaxError> {
        let mut repeatable = true;
        if self.eat("?=") || self.eat("?!") {
            self.needs_browser = true;
        } else if self.eat("?<=") || self.eat("?<!") {
            (self.needs_browser, repeatable) = (true, false);
        } else if self.eat("?<") {
            let name = self.name()?;
            // A name may come again only in another alternative. Checking the latest use covers the
            // earlier ones.
            if let Some(&(_, earlier)) = self.names.iter().rfind(|(other, _)| *other == name) {
                if self
                    .open
                    .iter()
                    .rfind(|scope| scope.start < earlier)
                    .is_some_and(|scope| scope.branch < earlier)
                {
                    return Err("two groups have the same name");
                }
                self.needs_browser = true;
            }
            self.names.push((name, self.at));
            self.groups += 1;
        } else if self.eat("?") {
            self.modifiers()?;
        } else {
            self.groups += 1;
        }
        self.open.push(Scope {
            start: self.at,
            branch: self.at,
            repeatable,
        });
        self.out += "(?:";
        Ok(())
    }

    /// The `i-s:` of `(?i-s:`, or a bare `:`.
    fn modifiers(&mut self) -> Result<(), SyntaxError> {
        let mut seen = Vec::new();
        while let Some(flag) = ["i", "m", "s", "-"]
            .into_iter()
            .find(|flag| !seen.contains(flag) && self.eat(flag))
        {
            seen.push(flag);
        }
        self.needs_browser |= !seen.is_empty();
        if seen != ["-"] && self.eat(":") {
            Ok(())
        } else {
            Err("JavaScript has no such (? group")
        }
    }

    /// A group's name, and the `>` after it.
    fn name(&mut self) -> Result<String, SyntaxError> {
        const BAD_NAME: SyntaxError = "a group's name is not an identifier";
        let mut units = Vec::new();
        while !self.eat(">") {
            let unit = if self.eat(r"\u") {
                self.hex(4)
            } else {
                self.next()
            };
            units.push(unit.ok_or(BAD_NAME)?);
        }
        let name = String::from_utf16(&units).map_err(|_| BAD_NAME)?;
        let fits = name.starts_with(|c: char| !c.is_numeric())
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || c == '$' || c == '_');
        if fits { Ok(name) } else { Err(BAD_NAME) }
    }

    /// Reads `\1` or `\k<name>`, and says whether one was next. A number above the count of groups
    /// is not a reference but an octal escape.
    fn backreference(&mut self) -> Result<bool, SyntaxError> {
        let start = self.at;
        if self.has_names && self.eat(r"\k<") {
            let name = self.name()?;
            self.references.push(name);
            return Ok(true);
        }
        if self.eat("\\")
            && !self.eat("0")
            && self
                .number(10, usize::MAX)
                .is_some_and(|n| n <= self.total_groups)
        {
            return Ok(true);
        }
        self.at = start;
        Ok(false)
    }

    /// Reads what follows a `[`, and returns the set of characters.
    fn class(&mut self) -> Result<u128, SyntaxError> {
        let (negated, mut bits) = (self.eat("^"), 0);
        while !self.eat("]") {
            let first = self.chars(true)?;
            let is_range = self.units.get(self.at + 1) != Some(&u16::from(b']')) && self.eat("-");
            bits |= match (first, is_range.then(|| self.chars(true)).transpose()?) {
                (_, None) => first.bits(),
                (Chars::One(from), Some(Chars::One(to))) if from > to => {
                    return Err("a range in [] is out of order");
                }
                (Chars::One(from), Some(Chars::One(to))) => span(from, to),
                (_, Some(last)) => first.bits() | 1 << b'-' | last.bits(),
            };
        }
        Ok(if negated { !bits } else { bits })
    }

    /// A plain character or an escape.
    fn chars(&mut self, in_class: bool) -> Result<Chars, SyntaxError> {
        if !self.eat("\\") {
            return self.next().map(Chars::One).ok_or("a [ is not closed");
        }
        let unit = self.next().ok_or("it ends with a \\")?;
        Ok(Chars::One(match u8::try_from(unit).unwrap_or(u8::MAX) {
            b'd' => return Ok(Chars::Set(DIGITS)),
            b'D' => return Ok(Chars::Set(!DIGITS)),
            b'w' => return Ok(Chars::Set(WORD)),
            b'W' => return Ok(Chars::Set(!WORD)),
            b's' => return Ok(Chars::Set(SPACES)),
            b'S' => return Ok(Chars::Set(!SPACES)),
            b'k' if self.has_names => return Err("\\k needs a group's name in <>"),
            b'b' => 8,
            b't' => 9,
            b'n' => 10,
            b'v' => 11,
            b'f' => 12,
            b'r' => 13,
            b'x' => self.hex(2).unwrap_or(unit),
            b'u' => self.hex(4).unwrap_or(unit),
            b'c' => {
                let letters = if in_class {
                    WORD
                } else {
                    WORD & !DIGITS & !(1 << b'_')
                };
                match self.next() {
                    Some(letter) if span(letter, letter) & letters != 0 => letter % 32,
                    // The backslash stands for itself, and the `c` is read again.
                    other => {
                        self.at -= 1 + usize::from(other.is_some());
                        u16::from(b'\\')
                    }
                }
            }
            first @ b'0'..=b'7' => {
                self.at -= 1;
                self.number(8, if first < b'4' { 3 } else { 2 })
                    .unwrap_or(0) as u16
            }
            _ => unit,
        }))
    }

    /// Writes a set as ranges. An empty set becomes a byte that ASCII text never has.
    fn write_set(&mut self, mut bits: u128) {
        self.out += if bits == 0 { r"[\xff" } else { "[" };
        while bits != 0 {
            let first = bits.trailing_zeros() as u16;
            let last = first + (bits >> first).trailing_ones() as u16 - 1;
            let _ = write!(self.out, r"\x{first:02x}-\x{last:02x}");
            bits &= !span(first, last);
        }
        self.out.push(']');
    }

    /// Exactly so many hexadecimal digits, or nothing.
    fn hex(&mut self, digits: usize) -> Option<u16> {
        let start = self.at;
        let value = self
            .number(16, digits)
            .filter(|_| self.at == start + digits);
        if value.is_none() {
            self.at = start;
        }
        value.map(|value| value as u16)
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> Option<u64> {
        let rest = self.units[self.at..].iter().take(most_digits);
        let mut value = None;
        for digit in rest.map_while(|&unit| char::from_u32(unit.into())?.to_digit(radix)) {
            value = Some(
                value
                    .unwrap_or(0u64)
                    .saturating_mul(radix.into())
                    .saturating_add(digit.into()),
            );
            self.at += 1;
        }
        value
    }

    fn next(&mut self) -> Option<u16> {
        let unit = self.units.get(self.at).copied();
        self.at += usize::from(unit.is_some());
        unit
    }

    /// Consumes `ascii` if it is next, and says whether it was.
    fn eat(&mut self, ascii: &str) -> bool {
        let found = self.units[self.at..]
            .iter()
            .copied()
            .take(ascii.len())
            .eq(ascii.bytes().map(u16::from));
        self.at += if found { ascii.len() } else { 0 };
        found
    }
}
