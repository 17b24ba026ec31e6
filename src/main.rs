fn main() -> std::process::ExitCode {
    meshwright::main()
}
