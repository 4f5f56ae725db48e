//! Connections to the endpoint, which are used again while it is busy.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::exchange::{Connection, Socket};
use super::request::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below web servers' own limits. A request that crosses the server's close costs an attempt, since
/// we cannot tell that it did not run.
const LONGEST_IDLE: Duration = Duration::from_secs(1);
/// A host that has vanished in the middle of a job is noticed in about two minutes.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Each with the time when it was last used, the latest last.
type Idle = Mutex<Vec<(Instant, Connection)>>;

pub struct Pool {
    host: String,
    port: u16,
    unix_socket: Option<PathBuf>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    idle: Arc<Idle>,
}

impl Pool {
    pub fn new(url: &Url, unix_socket: Option<PathBuf>) -> Result<Self> {
        let tls = url.is_secure.then(|| tls(&url.host)).transpose()?;
        let idle = Arc::<Idle>::default();
        tokio::spawn(close_unused(idle.clone()));
        Ok(Self { host: url.host.clone(), port: url.port, unix_socket, tls, idle })
    }

    pub fn take(&self) -> Option<Connection> {
        let mut idle = self.idle.lock().ok()?;
        std::iter::from_fn(|| idle.pop()).find_map(|(since, mut connection)| {
            (since.elapsed() < LONGEST_IDLE && connection.is_quiet()).then_some(connection)
        })
    }

    pub fn put_back(&self, connection: Connection) {
        if let Ok(mut idle) = self.idle.lock() {
            idle.push((Instant::now(), connection));
        }
    }

    pub async fn connect(&self) -> Result<Connection> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await;
        (connected.context("no answer").and_then(|connection| connection)).with_context(|| {
            match &self.unix_socket {
                Some(path) => format!("cannot connect to {}", path.display()),
                None => format!("cannot connect to {} on port {}", self.host, self.port),
            }
        })
    }

    async fn open(&self) -> Result<Connection> {
        if let Some(path) = &self.unix_socket {
            return self.greet(UnixStream::connect(path).await?).await;
        }
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, KEEPALIVE_IDLE)?;
        sockopt::set_tcp_keepintvl(&socket, KEEPALIVE_INTERVAL)?;
        self.greet(socket).await
    }

    async fn greet(&self, socket: impl Socket) -> Result<Connection> {
        match &self.tls {
            Some((tls, name)) => Ok(Connection::new(tls.connect(name.clone(), socket).await?)),
            None => Ok(Connection::new(socket)),
        }
    }
}

/// A server with a process for each connection gets them back, for its other clients.
async fn close_unused(idle: Arc<Idle>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE).await;
        if let Ok(mut idle) = idle.lock() {
            idle.retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
        }
    }
}

fn tls(host: &str) -> Result<(TlsConnector, ServerName<'static>)> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ensure!(
        !roots.is_empty(),
        "there are no root certificates: install some, or set SSL_CERT_FILE"
    );
    let config = ClientConfig::builder_with_provider(crate::crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = ServerName::try_from(host.to_owned()).context("invalid host in --url")?;
    Ok((Arc::new(config).into(), name))
}
