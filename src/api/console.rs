//! Serves the files of `console/`. They are the same for everyone: the pages get their data from the API.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::App;
use super::problem::{Code, Problem, Result};
use crate::crypto;

/// Each file's name, media type and content, from `build.rs`.
const EMBEDDED: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/console_files.rs"));

/// The page holds a token, so it may run only these files and talk only to this origin. With no Trusted Types policy
/// allowed, the browser refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

struct File {
    media_type: &'static str,
    content: &'static str,
    etag: String,
}

static FILES: LazyLock<HashMap<&str, File>> = LazyLock::new(|| {
    let files = EMBEDDED.iter().map(|&(name, media_type, content)| {
        (name, File { media_type, content, etag: format!("\"{}\"", crypto::digest(content)) })
    });
    files.collect()
});

/// These are pages rather than operations, so the OpenAPI document leaves them out.
pub fn routes() -> Router<App> {
    Router::new().route("/", get(serve)).route("/docs", get(serve)).route("/console/{*file}", get(serve))
}

async fn serve(uri: Uri, request: HeaderMap) -> Result<Response> {
    let name = match uri.path() {
        "/" => "index.html",
        "/docs" => "docs.html",
        path => path.strip_prefix("/console/").unwrap_or(path),
    };
    let file = FILES.get(name).ok_or_else(|| Problem::new(Code::NotFound, "the console has no such file"))?;
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_FRAME_OPTIONS, "DENY"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        // Names stay the same across releases, so a browser must ask before it uses its copy.
        (CACHE_CONTROL, "no-cache"),
        (ETAG, file.etag.as_str()),
    ];
    // A proxy that compresses puts `W/` before the tag.
    let held = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    Ok(if held.is_some_and(|tags| tags.contains(file.etag.as_str())) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, [(CONTENT_TYPE, file.media_type)], file.content).into_response()
    })
}
