fn main() -> std::process::ExitCode {
    si_agent::prepare().unwrap_or_else(si_agent::cli::main)
}
