fn main() -> std::process::ExitCode {
    mcfgd_cli::run()
}
