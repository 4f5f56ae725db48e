//! libpq's settings, gathered from `--dbname`, then a service file, then the environment.

use std::collections::HashMap;
use std::env::{self, VarError};
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};

use super::{conninfo, service};

enum Support {
    Honoured,
    /// It has no bearing on security, or only on a method that we refuse.
    Ignored,
    /// Any value but these asks for something that we cannot do.
    Only(&'static [&'static str]),
}
use Support::{Honoured, Ignored, Only};

/// Each keyword, with its environment variable if it has one.
const KEYWORDS: &[(&str, &str, Support)] = &[
    ("application_name", "PGAPPNAME", Honoured),
    ("channel_binding", "PGCHANNELBINDING", Honoured),
    ("client_encoding", "", Ignored),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Honoured),
    ("dbname", "PGDATABASE", Honoured),
    ("fallback_application_name", "", Honoured),
    ("gssdelegation", "", Ignored),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"])),
    ("gsslib", "", Ignored),
    ("host", "PGHOST", Honoured),
    ("hostaddr", "PGHOSTADDR", Honoured),
    ("keepalives", "", Honoured),
    ("keepalives_count", "", Honoured),
    ("keepalives_idle", "", Honoured),
    ("keepalives_interval", "", Honoured),
    ("krbsrvname", "", Ignored),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Honoured),
    ("max_protocol_version", "", Ignored),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"])),
    ("options", "PGOPTIONS", Honoured),
    ("passfile", "PGPASSFILE", Honoured),
    ("password", "PGPASSWORD", Honoured),
    ("port", "PGPORT", Honoured),
    ("replication", "", Only(&["0", "false", "no", "off"])),
    ("require_auth", "PGREQUIREAUTH", Only(&[])),
    ("requirepeer", "PGREQUIREPEER", Only(&[])),
    ("requiressl", "PGREQUIRESSL", Only(&["0"])),
    ("service", "PGSERVICE", Honoured),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Honoured),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Honoured),
    ("sslcert", "PGSSLCERT", Honoured),
    ("sslcertmode", "PGSSLCERTMODE", Only(&["allow", "disable"])),
    ("sslcompression", "", Ignored),
    ("sslcrl", "PGSSLCRL", Only(&[])),
    ("sslcrldir", "PGSSLCRLDIR", Only(&[])),
    ("sslkey", "PGSSLKEY", Honoured),
    ("sslmode", "PGSSLMODE", Honoured),
    ("sslnegotiation", "PGSSLNEGOTIATION", Honoured),
    ("sslpassword", "", Only(&[])),
    ("sslrootcert", "PGSSLROOTCERT", Honoured),
    ("sslsni", "PGSSLSNI", Honoured),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Honoured),
    ("tcp_user_timeout", "", Honoured),
    ("user", "PGUSER", Honoured),
];

pub struct Settings(HashMap<String, Setting>);

struct Setting {
    value: String,
    /// What to call it in an error: the keyword, or the variable that it came from.
    name: String,
}

impl Settings {
    pub fn gather(dbname: Option<&str>) -> Result<Self> {
        let mut settings = Self(HashMap::new());
        settings.fill(conninfo::parse(dbname.unwrap_or(""))?)?;
        let service = settings.get("service").map(str::to_owned);
        if let Some(name) = service.or(variable("PGSERVICE")?).filter(|name| !name.is_empty()) {
            settings.fill(service::find(&name)?)?;
        }
        for &(keyword, name, _) in KEYWORDS.iter().filter(|(_, name, _)| !name.is_empty()) {
            if let Some(value) = variable(name)? {
                settings.0.entry(keyword.into()).or_insert(Setting { value, name: name.into() });
            }
        }
        settings.refuse_unsupported()?;
        Ok(settings)
    }

    /// Adds the settings that have no value yet.
    fn fill(&mut self, pairs: conninfo::Pairs) -> Result<()> {
        for (name, value) in pairs.into_iter().rev() {
            if !KEYWORDS.iter().any(|(keyword, ..)| *keyword == name) {
                bail!("the connection option \"{name}\" is unknown or not supported");
            }
            self.0.entry(name.clone()).or_insert(Setting { value, name });
        }
        Ok(())
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for (keyword, _, support) in KEYWORDS {
            match (support, self.get(keyword)) {
                (Only([]), Some(_)) => bail!("{} is not supported", self.name(keyword)),
                (Only(values), Some(value)) if !values.contains(&value) => {
                    bail!("{}={value} is not supported", self.name(keyword))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An empty value hides the later sources and stands for the default, as in libpq.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(|setting| setting.value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn name<'a>(&'a self, keyword: &'a str) -> &'a str {
        self.0.get(keyword).map_or(keyword, |setting| &setting.name)
    }

    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).map_or_else(Vec::new, |value| value.split(',').collect())
    }

    pub fn number<T: FromStr>(&self, keyword: &str) -> Result<Option<T>> {
        let invalid = |value| anyhow!("{} must be a number, not \"{value}\"", self.name(keyword));
        self.get(keyword).map(|value| value.trim().parse().map_err(|_| invalid(value))).transpose()
    }

    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        if let Some((_, choice)) = choices.iter().find(|(word, _)| *word == value) {
            return Ok(Some(*choice));
        }
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        bail!("{} must be one of {}, not \"{value}\"", self.name(keyword), words.join(", "))
    }
}

fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not valid UTF-8"),
    }
}
