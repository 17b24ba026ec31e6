//! Serves the files of `console/`, and Swagger UI's for `/docs`. They are the same for everyone: the pages get their
//! data from the API.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use meshwright_core::crypto;

use super::App;
use super::problem::{Code, Problem, Result};

/// The page holds a token, so it may run only these files and talk only to this origin. With no Trusted Types policy
/// allowed, the browser refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

/// The rest of `console/` is for its linters.
const SERVED: [&str; 4] = [".html", ".js", ".css", ".svg"];

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Files;

#[derive(Clone)]
struct File {
    data: Cow<'static, [u8]>,
    media_type: String,
    digest: String,
}

/// Only what `docs.html` loads. Swagger UI's own pages are not served.
static SWAGGER_UI: LazyLock<HashMap<&str, File>> = LazyLock::new(|| {
    let load = |name: &'static str| {
        let file = utoipa_swagger_ui::serve(name, Arc::default()).ok().flatten()?;
        Some((name, File { digest: crypto::digest(&file.bytes), media_type: file.content_type, data: file.bytes }))
    };
    ["swagger-ui-bundle.js", "swagger-ui.css"].into_iter().filter_map(load).collect()
});

fn find(name: &str) -> Option<File> {
    if let Some(name) = name.strip_prefix("swagger-ui/") {
        return SWAGGER_UI.get(name).cloned();
    }
    let file = Files::get(name).filter(|_| SERVED.iter().any(|extension| name.ends_with(extension)))?;
    let (media_type, digest) = (file.metadata.mimetype().to_owned(), hex::encode(file.metadata.sha256_hash()));
    Some(File { data: file.data, media_type, digest })
}

pub fn routes() -> Router<App> {
    Router::new().route("/", get(serve)).route("/docs", get(serve)).route("/console/{*file}", get(serve))
}

async fn serve(uri: Uri, request: HeaderMap) -> Result<Response> {
    let name = match uri.path() {
        "/" => "index.html",
        "/docs" => "docs.html",
        path => path.strip_prefix("/console/").unwrap_or(path),
    };
    let file = find(name).ok_or_else(|| Problem::new(Code::NotFound, "the console has no such file"))?;
    let etag = format!("\"{}\"", file.digest);
    let media_type = format!("{}; charset=utf-8", file.media_type);
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_FRAME_OPTIONS, "DENY"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        // Names stay the same across releases, so a browser must ask before it uses its copy.
        (CACHE_CONTROL, "no-cache"),
        (ETAG, etag.as_str()),
    ];
    // A proxy that compresses puts `W/` before the tag.
    let held = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    Ok(if held.is_some_and(|tags| tags.contains(etag.as_str())) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, [(CONTENT_TYPE, media_type)], file.data).into_response()
    })
}
