//! Tells cargo about the directories that are embedded in the binary, and lists the console's files.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The rest of `console/` is for its linters.
const MEDIA_TYPES: [(&str, &str); 4] = [
    ("html", "text/html; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("css", "text/css; charset=utf-8"),
    ("svg", "image/svg+xml"),
];

fn main() -> io::Result<()> {
    // A new file in either would otherwise go unnoticed.
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=console");

    let mut rows = Vec::new();
    list_console("", &mut rows)?;
    rows.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    fs::write(out.join("console_files.rs"), format!("&[{}]", rows.join(",\n")))
}

/// Adds a `(name, media type, content)` expression for each file below `console/{prefix}`.
fn list_console(prefix: &str, rows: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(Path::new("console").join(prefix))? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        let extension = name.rsplit('.').next();
        if entry.file_type()?.is_dir() {
            list_console(&format!("{name}/"), rows)?;
        } else if let Some((_, media_type)) = MEDIA_TYPES.iter().find(|(known, _)| extension == Some(*known)) {
            let content = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/console/", {name:?}))"#);
            rows.push(format!("({name:?}, {media_type:?}, {content})"));
        }
    }
    Ok(())
}
