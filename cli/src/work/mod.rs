//! `queue-ext work`.

use anyhow::{Result, bail};

use crate::database::{Connection, Extension, Target};

#[derive(clap::Args)]
pub struct Options {}

pub async fn run(dbname: Option<&str>, _options: Options) -> Result<()> {
    let target = Target::from_environment(dbname, "queue-ext work")?.writable();
    let connection: Connection = target.connect().await?;
    let Extension { schema, version } = Extension::find(&connection).await?;
    connection.canceller().cancel().await?;
    bail!("{target} has queue_ext {version} in {schema}, but there is no handler to run");
}
