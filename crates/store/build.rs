/// `./dev sql` sets this to the directory in which it wants the queries described.
const OUTPUT: &str = "MESHWRIGHT_SQL_OUTPUT";

fn main() {
    // A new migration or a changed description would otherwise go unnoticed.
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=.sqlx");
    println!("cargo:rerun-if-env-changed={OUTPUT}");
    match std::env::var(OUTPUT) {
        Ok(directory) => {
            println!("cargo:rustc-env=SQLX_OFFLINE=false");
            println!("cargo:rustc-env=SQLX_OFFLINE_DIR={directory}");
        }
        // sqlx would connect to DATABASE_URL, which is set wherever the service runs.
        Err(_) => println!("cargo:rustc-env=SQLX_OFFLINE=true"),
    }
}
