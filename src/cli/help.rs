//! Help, the man page and shell completions, all made from the table of commands.

use super::{Args, Command, Exit, Flag, Result, commands, print};
use crate::base::json_input::choose;
use crate::base::text::did_you_mean;

/// The commands of the feature `hub`. A build without it says where to find them.
pub const HUB_COMMANDS: [&str; 6] = ["serve", "token", "device", "audit", "export", "import"];

const ENVIRONMENT: [(&str, &str); 8] = [
    (
        "SI_AGENT_HOME",
        "The folder for settings (config.json), the queue and results.",
    ),
    (
        "SI_AGENT_LOG",
        "How much to say on standard error: off, error, warn, info or debug.",
    ),
    ("SI_AGENT_CHROME", "The browser's executable."),
    (
        "SI_AGENT_HUB",
        "A hub's URL; with SI_AGENT_TOKEN, the queue commands work on it.",
    ),
    ("SI_AGENT_DATABASE_URL", "A hub's PostgreSQL database."),
    (
        "HTTP_PROXY, HTTPS_PROXY",
        "A company proxy, as for curl; NO_PROXY lists the exceptions.",
    ),
    ("SSL_CERT_FILE", "Certificate authorities to trust."),
    ("NO_COLOR", "Turns colour off."),
];

const STATUSES: [(&str, &str); 5] = [
    (
        "0",
        "The job ran. An item's error or a command's exit code is part of the results.",
    ),
    (
        "1",
        "The job failed as a whole, or the command could not be done.",
    ),
    ("2", "Bad usage, job file or settings."),
    (
        "3",
        "The results were written, but have gaps: something that was asked for is missing.",
    ),
    ("130, 143", "Interrupted by Ctrl-C, or by SIGTERM."),
];

pub const HELP: Command = Command {
    name: "help",
    operands: "[COMMAND]",
    count: 0..=1,
    summary: "Explain a command",
    about: "Without a command, lists them all.",
    flags: &[],
    examples: &["si-agent help submit"],
    run: |args| {
        print::text(&if args.operands.is_empty() {
            overview()
        } else {
            of(find(&args.operand(0))?)
        })
    },
};

pub const MANUAL: Command = Command {
    name: "manual",
    operands: "",
    count: 0..=0,
    summary: "Print the man page",
    about: "Prints it as roff, for a folder on MANPATH.",
    flags: &[],
    examples: &["si-agent manual > ~/.local/share/man/man1/si-agent.1"],
    run: |_| print::text(&manual()),
};

pub const COMPLETIONS: Command = Command {
    name: "completions",
    operands: "bash|zsh|fish",
    count: 1..=1,
    summary: "Print a shell's completions",
    about: "Save them where your shell looks for completions.",
    flags: &[],
    examples: &[
        "si-agent completions bash > ~/.local/share/bash-completion/completions/si-agent",
        "si-agent completions zsh > \"${fpath[1]}/_si-agent\"",
        "si-agent completions fish > ~/.config/fish/completions/si-agent.fish",
    ],
    run: completions,
};

pub fn overview() -> String {
    let list = columns(commands().map(|command| (command.name.to_owned(), command.summary)));
    let environment = columns(
        ENVIRONMENT
            .iter()
            .map(|(name, what)| ((*name).to_owned(), *what)),
    );
    let statuses = columns(
        STATUSES
            .iter()
            .map(|(status, what)| ((*status).to_owned(), *what)),
    );
    format!(
        "{}.\n\nUsage: si-agent COMMAND [OPTIONS]\n\nCommands:\n{list}\nEnvironment:\n{environment}\n\
         Exit status:\n{statuses}\nExample:\n  \
         si-agent submit job.json && si-agent once && si-agent jobs\n\nEvery command takes --help; --version prints the version.\n",
        env!("CARGO_PKG_DESCRIPTION")
    )
}

pub fn of(command: &Command) -> String {
    let options = columns(command.flags.iter().map(|flag| (flag.spelled(), flag.help)));
    let options = if options.is_empty() {
        options
    } else {
        format!("\nOptions:\n{options}")
    };
    let usage = command.usage();
    let about = wrapped(command.about);
    let examples = command.examples.join("\n  ");
    format!(
        "{}.\n\nUsage: {usage}\n\n{about}\n{options}\nExample:\n  {examples}\n",
        command.summary
    )
}

pub fn find(name: &str) -> Result<&'static Command> {
    if let Some(command) = commands().find(|command| command.name == name) {
        return Ok(command);
    }
    if HUB_COMMANDS.contains(&name) || name == "mcp" {
        let missing = if name == "mcp" { "MCP server" } else { "hub" };
        return Err(Exit::Usage(format!(
            "this is the core build, which has no {missing}; `{name}` needs the full build, which \
             `make dist` makes without CORE=1"
        )));
    }
    let hint = did_you_mean(name, commands().map(|command| command.name));
    Err(Exit::Usage(format!(
        "there is no command {name:?}{hint} (`si-agent --help` lists them)"
    )))
}

fn columns<'a>(rows: impl Iterator<Item = (String, &'a str)> + Clone) -> String {
    let width = rows.clone().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.map(|(name, text)| format!("  {name:width$}  {text}\n"))
        .collect()
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < 80) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.join("\n")
}

fn manual() -> String {
    let roff = |text: &str| format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-"));
    let entry = |name: &str, text: &str| format!(".TP\n\\fB{}\\fR\n{}\n", roff(name), roff(text));
    let mut page = format!(
        ".TH SI-AGENT 1 \"\" \"si-agent {}\"\n.nh\n.ad l\n.SH NAME\nsi-agent \\- {}\n.SH SYNOPSIS\n\\fBsi\\-agent\\fR COMMAND [OPTIONS]\n.SH COMMANDS\n",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_DESCRIPTION")
    );
    for command in commands() {
        page += &format!(
            ".SS {}\n{}.\n{}\n",
            roff(&command.usage()),
            roff(command.summary),
            roff(command.about)
        );
        page.extend(
            command
                .flags
                .iter()
                .map(|flag| entry(&flag.spelled(), flag.help)),
        );
        page.extend(
            command
                .examples
                .iter()
                .map(|example| format!(".IP $ 2\n{}\n", roff(example))),
        );
    }
    for (title, entries) in [
        ("ENVIRONMENT", &ENVIRONMENT[..]),
        ("EXIT STATUS", &STATUSES),
    ] {
        page += &format!(".SH {title}\n");
        page.extend(entries.iter().map(|(name, text)| entry(name, text)));
    }
    page
}

fn completions(args: &Args) -> Result {
    let shells = [
        ("bash", bash as fn() -> String),
        ("zsh", zsh),
        ("fish", fish),
    ];
    let shell = choose(&args.operand(0), &shells, |shell| shell.0);
    let (_, script) = shell.map_err(|why| Exit::Usage(format!("the shell {why}")))?;
    print::text(&script())
}

/// The words that a command's first operand may be, if it has a fixed few.
fn choices(command: &Command) -> String {
    command
        .operands
        .split(' ')
        .next()
        .filter(|first| first.contains('|'))
        .unwrap_or_default()
        .replace('|', " ")
}

/// For single quotes, in a way that all three shells read alike.
fn quoted(text: &str) -> String {
    text.replace('\'', "'\\''")
}

/// The branch of the bash script that completes one command.
fn bash_case(command: &Command) -> String {
    let flags: String = command
        .flags
        .iter()
        .map(|flag| format!("--{} ", flag.name))
        .collect();
    format!(
        "    {}) flags='{flags}--help' words='{}' ;;\n",
        command.name,
        choices(command)
    )
}

fn bash() -> String {
    let names: Vec<_> = commands().map(|command| command.name).collect();
    format!(
        "_si_agent() {{\n  local typed=${{COMP_WORDS[COMP_CWORD]}} flags='' words=''\n  case ${{COMP_WORDS[1]}} in\n{}  esac\n  \
         if ((COMP_CWORD == 1)); then flags='--help --version' words='{}'; elif ((COMP_CWORD > 2)); then words=''; fi\n  \
         if [[ $typed == -* ]]; then words=$flags; fi\n  read -ra COMPREPLY < <(compgen -W \"$words\" -- \"$typed\" | tr '\\n' ' ')\n}}\n\
         complete -o default -F _si_agent si-agent\n",
        commands().map(bash_case).collect::<String>(),
        names.join(" ")
    )
}

/// The branch of the zsh script that completes one command.
fn zsh_case(command: &Command) -> String {
    let first = Some(choices(command))
        .filter(|words| !words.is_empty())
        .map(|words| format!("'1:action:({words})' "));
    let flags: String = command.flags.iter().map(zsh_flag).chain(first).collect();
    format!(
        "  {}) _arguments {flags}'--help' '*:file:_files' ;;\n",
        command.name
    )
}

fn zsh_flag(flag: &Flag) -> String {
    let value = if flag.value.is_empty() {
        String::new()
    } else {
        format!(":{}:_files", flag.value.replace(':', "\\:"))
    };
    format!(
        "'*--{}[{}]{value}' ",
        flag.name,
        quoted(flag.help).replace(']', "\\]")
    )
}

fn zsh() -> String {
    let list: String = commands()
        .map(|command| format!("    '{}:{}'\n", command.name, quoted(command.summary)))
        .collect();
    format!(
        "#compdef si-agent\nif ((CURRENT == 2)); then\n  local -a commands=(\n{list}  )\n  _describe command commands\n  return\nfi\n\
         shift words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
        commands().map(zsh_case).collect::<String>()
    )
}

fn fish() -> String {
    let mut script = String::new();
    for command in commands() {
        let within = format!(
            "complete -c si-agent -n '__fish_seen_subcommand_from {}'",
            command.name
        );
        script += &format!(
            "complete -c si-agent -n __fish_use_subcommand -f -a {} -d '{}'\n",
            command.name,
            quoted(command.summary)
        );
        script += &format!("{within} -l help\n{within} -a '{}'\n", choices(command));
        for flag in command.flags {
            let takes_value = if flag.value.is_empty() { "" } else { " -r" };
            script += &format!(
                "{within} -l {}{takes_value} -d '{}'\n",
                flag.name,
                quoted(flag.help)
            );
        }
    }
    script
}
