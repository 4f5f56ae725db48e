//! `sslmode` and the other TLS settings.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::{SslMode, SslNegotiation};

use super::certificate::Verifier;
use super::settings::Settings;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

pub struct Tls {
    mode: Mode,
    pub negotiation: SslNegotiation,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Self> {
        let system = settings.get("sslrootcert") == Some("system");
        let default = if system { Mode::VerifyFull } else { Mode::Prefer };
        let mode = settings.choice("sslmode", &MODES)?.unwrap_or(default);
        // Anybody can get a certificate from a public CA, so only its name proves something.
        ensure!(
            !system || mode == Mode::VerifyFull,
            "sslrootcert=system needs sslmode=verify-full"
        );

        let ways = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = settings.choice("sslnegotiation", &ways)?.unwrap_or_default();
        ensure!(
            negotiation == SslNegotiation::Postgres || mode >= Mode::Require,
            "sslnegotiation=direct needs sslmode=require or stricter"
        );

        let allowed = settings.choice("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(0)
            ..=settings.choice("ssl_max_protocol_version", &VERSIONS)?.unwrap_or(u8::MAX);
        let ours = [(2, &TLS12), (3, &TLS13)].into_iter();
        let versions: Vec<_> = ours.filter(|it| allowed.contains(&it.0)).map(|it| it.1).collect();
        ensure!(
            !versions.is_empty(),
            "ssl_max_protocol_version leaves neither TLSv1.2 nor TLSv1.3"
        );
        Ok(Self { mode, negotiation, versions })
    }

    /// The ways to try over TCP, in order.
    pub fn attempts(&self) -> &'static [SslMode] {
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            _ => &[SslMode::Require],
        }
    }

    /// Reads the files anew, so that a process which runs for months follows their renewal.
    pub fn client_config(&self, settings: &Settings, host: &str) -> Result<ClientConfig> {
        let provider = crate::crypto::provider();
        let verifier = Verifier {
            roots: self.roots(settings)?,
            host: (self.mode == Mode::VerifyFull).then(|| host.to_owned()),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity(settings)? {
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = settings.get("sslsni").is_none_or(|value| value == "1");
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(config)
    }

    /// As in libpq, roots that are there are used in every mode.
    fn roots(&self, settings: &Settings) -> Result<Option<Vec<CertificateDer<'static>>>> {
        let roots = match file(settings, "sslrootcert", "root.crt") {
            Some(path) if path == Path::new("system") => {
                rustls_native_certs::load_native_certs().certs
            }
            Some(path) => certificates(&path, settings.name("sslrootcert"))?,
            None if self.mode >= Mode::VerifyCa => bail!(
                "this sslmode needs root certificates: put them in ~/.postgresql/root.crt, \
                 or set sslrootcert to their file or to \"system\""
            ),
            None => return Ok(None),
        };
        if let Some(path) = file(settings, "sslcrl", "root.crl") {
            bail!("revocation lists (sslcrl) are not supported, and there is {}", path.display());
        }
        Ok(Some(roots))
    }
}

/// The file that a setting names, or else the default one if it exists.
fn file(settings: &Settings, keyword: &str, default: &str) -> Option<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".postgresql").join(default));
    settings.get(keyword).map(PathBuf::from).or_else(|| default().filter(|path| path.exists()))
}

fn certificates(path: &Path, setting: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let found: Vec<_> =
        found.with_context(|| format!("cannot read {setting} {}", path.display()))?;
    ensure!(!found.is_empty(), "{setting} {} has no certificate in PEM form", path.display());
    Ok(found)
}

fn identity(settings: &Settings) -> Result<Option<CertifiedKey>> {
    let wanted = settings.get("sslcertmode") != Some("disable");
    let Some(path) = file(settings, "sslcert", "postgresql.crt").filter(|_| wanted) else {
        return Ok(None);
    };
    let chain = certificates(&path, settings.name("sslcert"))?;
    let path = file(settings, "sslkey", "postgresql.key")
        .context("there is a client certificate, but no sslkey")?;
    let key = private_key(&path)
        .and_then(|key| Ok(rustls::crypto::ring::sign::any_supported_type(&key)?))
        .with_context(|| format!("cannot use {} {}", settings.name("sslkey"), path.display()))?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let metadata = path.metadata()?;
    // Root may share a key with a group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    ensure!(metadata.mode() & forbidden == 0, "others have access to it; run chmod 600 on it");
    let bytes = std::fs::read(path)?;
    (PrivateKeyDer::from_pem_slice(&bytes).ok())
        .or_else(|| PrivateKeyDer::try_from(bytes).ok())
        .context("it is not an unencrypted key in PEM or DER form")
}
