//! The password file, `~/.pgpass`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The password for a host, port, database and user. An error says why the file was passed over.
pub fn find(path: &Path, wanted: [&str; 4]) -> Result<Option<Vec<u8>>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let name = path.display();
    ensure!(metadata.is_file(), "the password file {name} is not a plain file");
    ensure!(
        metadata.mode() & 0o077 == 0,
        "the password file {name} is ignored because others have access to it; run chmod 600 on it"
    );
    let text = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    Ok(text.split(|&byte| byte == b'\n').find_map(|line| password_in(line, wanted)))
}

fn password_in(line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    if line.starts_with(b"#") {
        return None;
    }
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    for value in wanted {
        let is_wildcard = rest.starts_with(b"*:");
        let (field, after) = split_field(rest);
        rest = after.filter(|_| is_wildcard || field == value.as_bytes())?;
    }
    Some(split_field(rest).0)
}

/// The first field without its escapes, and what follows its colon if it has one.
fn split_field(mut text: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    loop {
        match text {
            [] => return (field, None),
            [b':', rest @ ..] => return (field, Some(rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                field.push(*byte);
                text = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_fields_wildcards_and_escapes() {
        let password = |line: &str| password_in(line.as_bytes(), ["::1", "5432", "shop", "ann"]);
        assert_eq!(password(r"\:\:1:5432:shop:ann:a\:b\\:note").unwrap(), br"a:b\");
        assert_eq!(password("*:*:*:*:x \r").unwrap(), b"x ");
        for other in [r"\*:*:*:*:x", "*:*:*:anna:x", "#*:*:*:*:x", "*:*:*:ann", ""] {
            assert_eq!(password(other), None, "{other}");
        }
    }
}
