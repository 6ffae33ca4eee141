fn main() -> std::process::ExitCode {
    agent_eval::cli::main()
}
