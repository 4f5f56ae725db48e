//! The files that the pages load, which are part of the binary.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

use super::db::Db;

const FILES: [(&str, &str, &str); 4] = [
    ("/app.css", "text/css; charset=utf-8", include_str!("../../assets/app.css")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("../../assets/app.js")),
    ("/morph.js", "text/javascript; charset=utf-8", include_str!("../../assets/morph.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// Pages put it in the files' addresses, so that a browser can keep them.
pub fn version() -> u64 {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        FILES.hash(&mut hasher);
        hasher.finish()
    });
    *VERSION
}

pub fn routes() -> Router<Db> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "private, max-age=86400")];
        router.route(path, get(async move || (headers, text)))
    })
}
