fn main() {
    // A new file would otherwise go unnoticed.
    println!("cargo:rerun-if-changed=console");
}
