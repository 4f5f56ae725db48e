//! The servers to try, from `host`, `hostaddr` and `port`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result, ensure};
use tokio::net::lookup_host;

use super::settings::Settings;
use super::socket::Address;

/// Where distributions, and builds from source, put the server's socket.
const SOCKET_DIRECTORIES: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

pub struct Server {
    /// A name, an IP address or a socket's directory.
    pub host: String,
    /// Takes the place of looking `host` up.
    address: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn all(settings: &Settings) -> Result<Vec<Self>> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|it| settings.list(it));
        let count = hosts.len().max(addresses.len()).max(1);
        for (keyword, given) in [("host", hosts.len()), ("hostaddr", addresses.len())] {
            let name = settings.name(keyword);
            ensure!(given == 0 || given == count, "{name} has {given} values for {count} servers");
        }
        let (name, given) = (settings.name("port"), ports.len());
        ensure!(given <= 1 || given == count, "{name} has {given} values for {count} servers");

        let server = |index: usize| {
            let port = match ports.get(index).or(ports.first()).map_or("", |port| port.trim()) {
                "" => Some(5432),
                port => port.parse().ok().filter(|&port| port != 0),
            };
            // A URL's password that has a plain "/" ends up here, so the value is not quoted.
            let port = port.with_context(|| format!("{name} must be a number from 1 to 65535"))?;
            let address = addresses.get(index).filter(|address| !address.is_empty());
            let address: Option<IpAddr> = (address.map(|address| address.parse()).transpose())
                .with_context(|| format!("invalid {}", settings.name("hostaddr")))?;
            let host = match (hosts.get(index).filter(|host| !host.is_empty()), address) {
                (Some(host), _) => host.to_string(),
                (None, Some(address)) => address.to_string(),
                (None, None) => default_directory(port).into(),
            };
            Ok(Self { host, address, port })
        };
        (0..count).map(server).collect()
    }

    fn is_local(&self) -> bool {
        self.address.is_none() && self.host.starts_with(['/', '@'])
    }

    pub fn name_in_passfile(&self) -> &str {
        if SOCKET_DIRECTORIES.contains(&self.host.as_str()) { "localhost" } else { &self.host }
    }

    pub async fn addresses(&self) -> io::Result<Vec<Address>> {
        Ok(match self.address {
            Some(address) => vec![Address::Tcp((address, self.port).into())],
            None if self.is_local() => vec![Address::Unix(socket_path(&self.host, self.port))],
            None => lookup_host((self.host.as_str(), self.port)).await?.map(Address::Tcp).collect(),
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Chosen once, so that during a restart nobody can pose as the server by a socket in /tmp.
fn default_directory(port: u16) -> &'static str {
    let mut directories = SOCKET_DIRECTORIES.into_iter();
    (directories.clone().find(|directory| socket_path(directory, port).exists()))
        .or_else(|| directories.find(|directory| Path::new(directory).exists()))
        .unwrap_or(SOCKET_DIRECTORIES[0])
}

fn socket_path(directory: &str, port: u16) -> PathBuf {
    // PostgreSQL writes "@" for the NUL that begins a name in the abstract namespace.
    let directory = directory.strip_prefix('@').map_or(directory.into(), |it| format!("\0{it}"));
    format!("{directory}/.s.PGSQL.{port}").into()
}
