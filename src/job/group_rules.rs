//! The settings in force for one group: its own, and for the rest those of the key `''`.
//!
//! A queue may have any number of groups, so these are read at each use and not cached.

use std::ops::ControlFlow::Break;

use super::settings::{Accepts, GroupOrder, Settings};
use crate::pg::extension::Table;
use crate::pg::record::record;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::{Columns, OpenTable};
use crate::shared::queue_key::QueueKey;
use crate::time::Interval;

record! {
    /// A row of the table `group_setting`.
    struct Own {
        concurrency: Option<usize>,
        rate_limit: Option<i32>,
        rate_period: Option<Interval>,
        paused: Option<bool>,
    }
}

/// What `queue_configure_group` sets, in the order of its arguments.
pub const CONFIGURABLE: &[(&str, Accepts)] = &[
    ("concurrency", Accepts::Positive),
    ("rate_limit", Accepts::Positive),
    ("rate_period", Accepts::PositiveDuration),
    ("paused", Accepts::Boolean),
];

static KEY: Columns = Columns(|| "queue, group_key".into());
static OWN: Columns = Columns(Own::columns);

statements! {
    DEFAULTS_FIRST = "SELECT", Own::columns(), "FROM queue_ext.group_setting
        WHERE queue = $1 AND group_key IN ('', $2) ORDER BY group_key";
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub struct GroupRules {
    pub order: GroupOrder,
    pub concurrency: usize,
    pub rate_limit: Option<i32>,
    pub rate_period: Interval,
    pub paused: bool,
}

impl GroupRules {
    /// As of every commit so far. `settings` are the queue's.
    pub fn of(queue: &QueueKey, settings: &Settings, key: &[u8]) -> Self {
        let mut rules = Self {
            order: settings.group_order,
            concurrency: settings.group_concurrency,
            rate_limit: None,
            rate_period: Interval::SECOND,
            paused: false,
        };
        let keys: &[&[u8]] = if settings.has_group_defaults { &[b"", key] } else { &[key] };
        if settings.has_group_settings && !rules.look_up(queue, keys) {
            DEFAULTS_FIRST.each(Latest, &[&queue.name, &key], |row| rules.apply(Own::read(row)));
        }
        rules
    }

    /// False if the table has no index for it.
    fn look_up(&mut self, queue: &QueueKey, keys: &[&[u8]]) -> bool {
        OpenTable::with(Table::GroupSetting, |table| {
            table.look_up_texts(&KEY, &[&queue.name], |read| {
                for &key in keys {
                    read([key, key], &mut |tuple| {
                        self.apply(tuple.read(&OWN, Own::read));
                        Break(())
                    });
                }
            })
        })
    }

    fn apply(&mut self, own: Own) {
        self.concurrency = own.concurrency.unwrap_or(self.concurrency);
        self.rate_limit = own.rate_limit.or(self.rate_limit);
        self.rate_period = own.rate_period.unwrap_or(self.rate_period);
        self.paused = own.paused.unwrap_or(self.paused);
    }
}
