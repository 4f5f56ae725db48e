//! The cryptography behind TLS, to the database and to an endpoint.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
