//! `target_session_attrs`: whether a server is of the kind that is wanted.

use anyhow::{Result, ensure};

use super::Connection;

const ROLE: &str = "SELECT pg_catalog.pg_is_in_recovery(),
                           pg_catalog.current_setting('transaction_read_only')::pg_catalog.bool";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

/// For each value of `target_session_attrs`, what to look for in each round of the servers.
pub const ROLES: [(&str, &[Role]); 6] = [
    ("any", &[Role::Any]),
    ("read-write", &[Role::ReadWrite]),
    ("read-only", &[Role::ReadOnly]),
    ("primary", &[Role::Primary]),
    ("standby", &[Role::Standby]),
    ("prefer-standby", &[Role::Standby, Role::Any]),
];

pub async fn check_role(connection: &Connection, role: Role) -> Result<()> {
    if role == Role::Any {
        return Ok(());
    }
    let row = connection.query_typed_one(ROLE, &[]).await?;
    let (standby, read_only): (bool, bool) = (row.try_get(0)?, row.try_get(1)?);
    match role {
        Role::Any => {}
        Role::ReadWrite => ensure!(!read_only, "the server is read-only"),
        Role::ReadOnly => ensure!(read_only, "the server is not read-only"),
        Role::Primary => ensure!(!standby, "the server is a standby"),
        Role::Standby => ensure!(standby, "the server is not a standby"),
    }
    Ok(())
}
