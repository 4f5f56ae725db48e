//! The three forms of `--dbname`: a URL, key=value pairs, and a database's name.
//!
//! The driver has a parser too, but it refuses most of libpq's keywords and fills in defaults that
//! would hide the environment's values. No error here quotes the text, which may hold a password.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

/// Keywords and their values. Of two with the same keyword, the later counts.
pub type Pairs = Vec<(String, String)>;

pub fn parse(text: &str) -> Result<Pairs> {
    match ["postgresql://", "postgres://"].iter().find_map(|scheme| text.strip_prefix(scheme)) {
        Some(rest) => parse_url(rest).context("invalid connection URL"),
        None if text.contains("://") && !text.split("://").next().unwrap_or("").contains('=') => {
            bail!("a connection URL must begin with postgresql:// or postgres://")
        }
        None if text.contains('=') => parse_pairs(text).context("invalid connection string"),
        None if text.is_empty() => Ok(Pairs::new()),
        None => Ok(vec![("dbname".into(), text.into())]),
    }
}

fn parse_pairs(text: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    let mut rest = text.chars().peekable();
    while skip_spaces(&mut rest).is_some() {
        let in_keyword = |c: &char| *c != '=' && !c.is_ascii_whitespace();
        let keyword: String = std::iter::from_fn(|| rest.next_if(in_keyword)).collect();
        ensure!(
            skip_spaces(&mut rest) == Some('='),
            "a word has no \"=\" after it; put a value that has spaces in single quotes"
        );
        rest.next();
        skip_spaces(&mut rest);
        pairs.push((keyword, take_value(&mut rest)?));
    }
    Ok(pairs)
}

/// Returns the character that follows the spaces, without taking it.
fn skip_spaces(rest: &mut Peekable<Chars>) -> Option<char> {
    while rest.next_if(char::is_ascii_whitespace).is_some() {}
    rest.peek().copied()
}

fn take_value(rest: &mut Peekable<Chars>) -> Result<String> {
    let quoted = rest.next_if_eq(&'\'').is_some();
    let mut value = String::new();
    loop {
        match rest.next() {
            Some('\\') => value.extend(rest.next()),
            Some('\'') if quoted => return Ok(value),
            Some(c) if quoted || !c.is_ascii_whitespace() => value.push(c),
            None if quoted => bail!("a quoted value does not end"),
            _ => return Ok(value),
        }
    }
}

fn parse_url(text: &str) -> Result<Pairs> {
    // As in libpq, a password may hold a plain "?" but not a plain "/" or "@".
    let (credentials, rest) = match text.split_once('@') {
        Some((credentials, rest)) if !credentials.contains('/') => (credentials, rest),
        _ => ("", text),
    };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    ensure!(!servers.contains('@'), "write an \"@\" in a user or a password as %40");
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.split(',').map(split_port).collect::<Result<_>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let mut pairs = Pairs::new();
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &host),
        ("port", &port),
        ("dbname", dbname),
    ];
    for (keyword, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        pairs.push((keyword.into(), decode(value)?));
    }
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        pairs.push(match parameter.split_once('=').context("a parameter has no \"=\"")? {
            ("ssl", "true") => ("sslmode".into(), "require".into()),
            (keyword, value) => (decode(keyword)?, decode(value)?),
        });
    }
    Ok(pairs)
}

fn split_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']').context("an IPv6 address has no \"]\"")? {
        (host, "") => Ok((host, "")),
        (host, rest) => Ok((host, rest.strip_prefix(':').context("expected \":\" after \"]\"")?)),
    }
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    ensure!(text.split('%').skip(1).all(is_escape), "write a \"%\" as %25");
    let decoded = percent_decode_str(text).decode_utf8().context("a value is not UTF-8")?;
    ensure!(!decoded.contains('\0'), "a value has %00 in it");
    Ok(decoded.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        let pairs = parse(text).unwrap().into_iter();
        pairs.map(|(keyword, value)| format!("{keyword}={value}")).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn reads_a_name() {
        assert_eq!(parsed("my shop"), "dbname=my shop");
        assert_eq!(parsed(""), "");
    }

    #[test]
    fn reads_pairs() {
        assert_eq!(parsed(r" a = 1  b='x \' y' c='' d=e\ f g="), "a=1|b=x ' y|c=|d=e f|g=");
        assert_eq!(parsed("password=a://b"), "password=a://b");
    }

    #[test]
    fn reads_urls() {
        assert_eq!(parsed("postgres://"), "");
        assert_eq!(parsed("postgresql://%2Frun/a%20b"), "host=/run|dbname=a b");
        assert_eq!(
            parsed("postgresql://u@/d?host=/a@b&port=1"),
            "user=u|dbname=d|host=/a@b|port=1"
        );
        assert_eq!(
            parsed("postgresql://u:p%40?:@a,[::1]:2/d?ssl=true"),
            "user=u|password=p@?:|host=a,::1|port=,2|dbname=d|sslmode=require"
        );
    }

    #[test]
    fn refuses_without_quoting_the_text() {
        for text in [
            "password=a secret",
            "password='secret",
            "postgres://u:secret%@h",
            "postgres://u:secret%00@h",
            "postgres://u:a@secret@h",
            "postgres://u:secret@[::1",
            "postgres://h?secret",
            "mysql://u:secret@h",
        ] {
            assert!(!format!("{:#}", parse(text).unwrap_err()).contains("secret"), "{text}");
        }
    }
}
