//! Which database to connect to, and the search for a server that suits.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, bail};
use rand::seq::SliceRandom;
use rustls::pki_types::ServerName;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Connection, Route};
use super::role::{ROLES, Role, check_role};
use super::server::Server;
use super::settings::Settings;
use super::socket::{Address, TcpOptions};
use super::tls::Tls;
use super::{describe, passfile};

/// libpq's default is to wait for ever, which would keep us from ever trying the next host.
const CONNECT_TIMEOUT_SECONDS: i64 = 10;

const BINDINGS: [(&str, ChannelBinding); 3] = [
    ("disable", ChannelBinding::Disable),
    ("prefer", ChannelBinding::Prefer),
    ("require", ChannelBinding::Require),
];

#[derive(Clone)]
pub struct Target {
    settings: Arc<Settings>,
    servers: Arc<[Server]>,
    tls: Arc<Tls>,
    tcp: TcpOptions,
    /// What the driver is told, whichever the server.
    config: Config,
    roles: &'static [Role],
    shuffle: bool,
    timeout: Duration,
}

impl Target {
    /// `dbname` is as in psql. `application_name` is used unless the settings have one.
    pub fn from_environment(dbname: Option<&str>, application_name: &str) -> Result<Self> {
        let settings = Settings::gather(dbname)?;
        let tls = Tls::new(&settings)?;
        let user = match settings.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().context("cannot tell your user name; set PGUSER")?,
        };
        let name = settings.get("application_name").or(settings.get("fallback_application_name"));
        let binding = settings.choice("channel_binding", &BINDINGS)?;
        let mut config = Config::new();
        config
            .dbname(settings.get("dbname").unwrap_or(&user))
            .user(user)
            .application_name(name.unwrap_or(application_name))
            .ssl_negotiation(tls.negotiation)
            .channel_binding(binding.unwrap_or(ChannelBinding::Prefer));
        if let Some(options) = settings.get("options") {
            config.options(options);
        }
        let orders = [("disable", false), ("random", true)];
        Ok(Self {
            servers: Server::all(&settings)?.into(),
            tls: Arc::new(tls),
            tcp: TcpOptions::new(&settings)?,
            config,
            roles: settings.choice("target_session_attrs", &ROLES)?.unwrap_or(&[Role::Any]),
            shuffle: settings.choice("load_balance_hosts", &orders)?.unwrap_or(false),
            timeout: match settings.number("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT_SECONDS) {
                ..=0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.unsigned_abs()),
            },
            settings: Arc::new(settings),
        })
    }

    /// Passes over servers that take no writes, unless `target_session_attrs` asks otherwise.
    pub fn writable(mut self) -> Self {
        if self.roles == [Role::Any] {
            self.roles = &[Role::ReadWrite];
        }
        self
    }

    /// Tries each address of each server in turn. The error says what was wrong with each.
    pub async fn connect(&self) -> Result<Connection> {
        let mut failures = Vec::new();
        'search: for &role in self.roles {
            for server in self.in_order(self.servers.iter().collect()) {
                let mut note = |error: &anyhow::Error| {
                    failures.push(format!("{server}: {}", describe(&**error)));
                };
                let addresses = self.in_time(async { Ok(server.addresses().await?) }).await;
                for address in self.in_order(addresses.inspect_err(&mut note).unwrap_or_default()) {
                    match self.in_time(self.try_address(server, address, role)).await {
                        Ok(connection) => return Ok(connection),
                        // As in libpq: a wrong password is not offered to one host after another.
                        Err(error) if is_wrong_password(&error) => {
                            note(&error);
                            break 'search;
                        }
                        Err(error) => note(&error),
                    }
                }
            }
        }
        failures.dedup();
        bail!("cannot connect to {}", failures.join("\nnor to "))
    }

    fn in_order<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.shuffle {
            items.shuffle(&mut rand::rng());
        }
        items
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| anyhow!("no answer in {} s (connect_timeout)", self.timeout.as_secs());
        tokio::time::timeout(self.timeout, step).await.map_err(late)?
    }

    async fn try_address(
        &self,
        server: &Server,
        address: Address,
        role: Role,
    ) -> Result<Connection> {
        let mut config = self.config.clone();
        let password = self.password(server);
        if let Ok(Some(password)) = &password {
            config.password(password);
        }
        let connection = match (self.log_in(config, server, address).await, password) {
            (Err(error), Err(unread)) => bail!("{}\nHINT: {unread:#}", describe(&*error)),
            (connection, _) => connection?,
        };
        check_role(&connection, role).await?;
        Ok(connection)
    }

    /// Tries with and without TLS, as far as `sslmode` allows.
    async fn log_in(
        &self,
        mut config: Config,
        server: &Server,
        address: Address,
    ) -> Result<Connection> {
        let (attempts, name) = match &address {
            Address::Unix(_) => (&[SslMode::Disable][..], String::new()),
            // The name is only for SNI, and rustls refuses some that a resolver takes.
            Address::Tcp(it) if ServerName::try_from(server.host.as_str()).is_err() => {
                (self.tls.attempts(), it.ip().to_string())
            }
            Address::Tcp(_) => (self.tls.attempts(), server.host.clone()),
        };
        let mut failure: Option<anyhow::Error> = None;
        for &mode in attempts {
            let mut route = Route { address: address.clone(), tcp: self.tcp, tls: None };
            if mode != SslMode::Disable {
                let tls = self.tls.client_config(&self.settings, &server.host)?;
                route.tls = Some((MakeRustlsConnect::new(tls), name.clone()));
            }
            let error = match Connection::open(config.ssl_mode(mode), route).await {
                Ok(connection) => return Ok(connection),
                Err(error) if error.is::<io::Error>() => return Err(error),
                Err(error) => error,
            };
            let earlier = failure.map(|it| describe(&*it)).filter(|it| *it != describe(&*error));
            let how = if mode == SslMode::Disable { "without" } else { "with" };
            failure = Some(match earlier {
                Some(earlier) => error.context(format!("{earlier}\nand {how} TLS")),
                None => error,
            });
        }
        Err(failure.expect("every sslmode has a way to try"))
    }

    /// Reads the password file anew, so that a process which runs for months follows a change.
    fn password(&self, server: &Server) -> Result<Option<Vec<u8>>> {
        if let Some(password) = self.settings.get("password") {
            return Ok(Some(password.into()));
        }
        let path = self.settings.get("passfile").map(PathBuf::from);
        let Some(path) = path.or_else(|| Some(std::env::home_dir()?.join(".pgpass"))) else {
            return Ok(None);
        };
        let port = server.port.to_string();
        passfile::find(&path, [server.name_in_passfile(), &port, self.dbname(), self.user()])
    }

    pub fn dbname(&self) -> &str {
        self.config.get_dbname().unwrap_or_default()
    }

    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        write!(f, "{} on {} as {}", self.dbname(), servers.join(","), self.user())
    }
}

fn is_wrong_password(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
    code == Some(&tokio_postgres::error::SqlState::INVALID_PASSWORD)
}
