//! Parses a command line against the table of commands, and runs the command.

use super::{Args, Command, Exit, Result, help, print};
use crate::base::text::did_you_mean;
use lexopt::{Arg, Parser};
use std::ffi::OsString;

/// `src/build.rs` supplies the commit and the features.
const VERSION: &str = concat!(
    "si-agent ",
    env!("CARGO_PKG_VERSION"),
    "\ncommit ",
    env!("BUILD_COMMIT"),
    ", features: ",
    env!("BUILD_FEATURES"),
    "\n"
);

pub fn dispatch(words: impl Iterator<Item = OsString>) -> Result {
    let mut parser = Parser::from_args(words);
    match parser.next()? {
        Some(Arg::Value(name)) => run(help::find(&name.to_string_lossy())?, parser),
        Some(Arg::Long("version") | Arg::Short('V')) => print::text(VERSION),
        Some(Arg::Long("help") | Arg::Short('h')) => print::text(&help::overview()),
        Some(Arg::Long(name)) => Err(unknown_flag(name, ["help", "version"].into_iter(), "")),
        Some(other) => Err(other.unexpected().into()),
        None => Err(Exit::Usage(
            "give a command; `si-agent --help` lists them".into(),
        )),
    }
}

fn run(command: &'static Command, mut parser: Parser) -> Result {
    let mut args = Args {
        command,
        operands: Vec::new(),
        flags: Vec::new(),
    };
    while let Some(arg) = parser.next()? {
        match arg {
            Arg::Long("help") | Arg::Short('h') => return print::text(&help::of(command)),
            Arg::Long(name) => {
                let Some(flag) = command.flags.iter().find(|flag| flag.name == name) else {
                    let known = command.flags.iter().map(|flag| flag.name);
                    return Err(unknown_flag(name, known, command.name));
                };
                let value = match flag.value {
                    "" => OsString::new(),
                    _ => parser.value()?,
                };
                args.flags.push((flag.name, value));
            }
            Arg::Value(operand) => args.operands.push(operand),
            Arg::Short(_) => return Err(arg.unexpected().into()),
        }
    }
    if !command.count.contains(&args.operands.len()) {
        return Err(args.misused());
    }
    super::results::hold_warnings(&args);
    (command.run)(&args)
}

fn unknown_flag<'a>(name: &str, known: impl Iterator<Item = &'a str>, command: &str) -> Exit {
    let known: Vec<_> = known.map(|name| format!("--{name}")).collect();
    let hint = did_you_mean(&format!("--{name}"), known.iter().map(String::as_str));
    let program = format!("si-agent {command}");
    Exit::Usage(format!(
        "there is no option --{name}{hint} (see `{} --help`)",
        program.trim()
    ))
}

impl From<lexopt::Error> for Exit {
    fn from(error: lexopt::Error) -> Exit {
        Exit::Usage(format!("{error} (see `si-agent --help`)"))
    }
}
