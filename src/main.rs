fn main() -> std::process::ExitCode {
    agent_eval::main()
}
