//! Connections to the endpoint, which are used again while it is busy.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::request::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below web servers' own limits. A request that crosses the server's close costs an attempt, since
/// we cannot tell that it did not run.
const LONGEST_IDLE: Duration = Duration::from_secs(1);
/// A host that has vanished in the middle of a job is noticed in about two minutes.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Dropping it hangs up, which is the only way to tell an endpoint to stop.
pub struct Connection {
    pub sender: SendRequest<Full<Bytes>>,
    driver: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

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
        let (since, connection) = self.idle.lock().ok()?.pop()?;
        (since.elapsed() < LONGEST_IDLE).then_some(connection)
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
            Some((tls, name)) => speak_http(tls.connect(name.clone(), socket).await?).await,
            None => speak_http(socket).await,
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

trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for T {}

async fn speak_http(socket: impl Socket) -> Result<Connection> {
    let handshake =
        Builder::new().title_case_headers(true).writev(false).handshake(TokioIo::new(socket));
    let (sender, driver) = handshake.await?;
    Ok(Connection { sender, driver: tokio::spawn(driver).abort_handle() })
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
