//! Service files, which give a name to a set of connection settings.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::conninfo::Pairs;

/// Where the builds of libpq by Debian, by PostgreSQL's RPMs and from source look.
const SYSTEM_DIRECTORIES: [&str; 4] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc", "/usr/local/pgsql/etc"];

/// The settings of a service, from the first file that has it.
pub fn find(name: &str) -> Result<Pairs> {
    let named = env::var_os("PGSERVICEFILE").map(PathBuf::from);
    let own = named.clone().or_else(|| Some(env::home_dir()?.join(".pg_service.conf")));
    let directories = match env::var_os("PGSYSCONFDIR") {
        Some(directory) => vec![PathBuf::from(directory)],
        None => SYSTEM_DIRECTORIES.map(PathBuf::from).into(),
    };
    for path in own.into_iter().chain(directories.iter().map(|it| it.join("pg_service.conf"))) {
        let context = || format!("cannot read the service file {}", path.display());
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && named.as_ref() != Some(&path) => {
                continue;
            }
            text => text.with_context(context)?,
        };
        if let Some(pairs) = section(&text, name).with_context(context)? {
            return Ok(pairs);
        }
    }
    bail!("no service file defines the service \"{name}\"")
}

fn section(text: &str, name: &str) -> Result<Option<Pairs>> {
    let heading = format!("[{name}]");
    let mut lines = (1..).zip(text.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut pairs = Pairs::new();
    for (number, line) in lines.take_while(|(_, line)| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        ensure!(!line.starts_with("ldap"), "line {number}: LDAP is not supported");
        let (keyword, value) =
            line.split_once('=').with_context(|| format!("line {number} has no \"=\""))?;
        ensure!(keyword != "service", "line {number}: a service cannot name another");
        pairs.push((keyword.into(), value.into()));
    }
    // In a service the first of two equal keywords counts, unlike in a connection string.
    pairs.reverse();
    Ok(Some(pairs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_only_the_named_section() {
        let text = "[ab]\nbroken\n[a]\n# note\n\n options=-c x=y \n[b]\nport=1";
        let expected = vec![("options".into(), "-c x=y".into())];
        assert_eq!(section(text, "a").unwrap(), Some(expected));
        assert_eq!(section(text, "c").unwrap(), None);
        assert_eq!(section(text, "ab").unwrap_err().to_string(), "line 2 has no \"=\"");
    }
}
