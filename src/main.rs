fn main() -> std::process::ExitCode {
    fatlint::cli::main()
}
