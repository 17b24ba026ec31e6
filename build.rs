fn main() {
    // Migrations are embedded at compile time, and a new file there would otherwise go unnoticed.
    println!("cargo:rerun-if-changed=migrations");
}
