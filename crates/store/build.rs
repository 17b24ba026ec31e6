fn main() {
    // A new migration would otherwise go unnoticed.
    println!("cargo:rerun-if-changed=migrations");
}
