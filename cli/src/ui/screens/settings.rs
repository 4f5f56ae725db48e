//! The form for a queue's settings.
//!
//! Only what was changed in it is saved, so two people can change different settings at once. A field that
//! was emptied goes back to its default.

use axum::extract::State;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::ui::db::Db;
use crate::ui::fields::{Field, Fields};
use crate::ui::link::Link;
use crate::ui::page::Done;
use crate::ui::problem::Result;
use crate::ui::words::Seconds;

const READ: &str = "
    SELECT extract(epoch FROM lease) AS lease, max_attempts, extract(epoch FROM backoff) AS backoff,
           extract(epoch FROM max_backoff) AS max_backoff, concurrency, worker_concurrency, rate_limit,
           extract(epoch FROM rate_period) AS rate_period, group_concurrency, group_order, buckets,
           extract(epoch FROM dedupe_for) AS dedupe_for, extract(epoch FROM keep_done) AS keep_done,
           extract(epoch FROM keep_results) AS keep_results, extract(epoch FROM keep_dead) AS keep_dead
    FROM queue_settings WHERE queue = $1";
const SAVE: &str = "
    SELECT queue_configure(
        $1, lease => $2::interval, max_attempts => $3::int, backoff => $4::interval, max_backoff => $5::interval,
        concurrency => $6::int, worker_concurrency => $7::int, rate_limit => $8::int, rate_period => $9::interval,
        group_concurrency => $10::int, group_order => $11, buckets => $12::int, dedupe_for => $13::interval,
        keep_done => $14::interval, keep_results => $15::interval, keep_dead => $16::interval,
        reset => $17::text[]) AS value";

#[derive(Clone, Copy)]
pub enum Kind {
    Number,
    Duration,
    Choice(&'static [&'static str]),
}

/// Its name, its kind, its default as the form shows it, and what it means.
pub struct Setting(pub &'static str, pub Kind, pub &'static str, pub &'static str);

/// In the order of the parameters of [`SAVE`].
const SETTINGS: [Setting; 15] = [
    Setting("lease", Kind::Duration, "5 min", "How long a worker may keep a job without a word"),
    Setting("max_attempts", Kind::Number, "20", "Claims before a job is dead"),
    Setting("backoff", Kind::Duration, "1 s", "The wait before the first retry"),
    Setting("max_backoff", Kind::Duration, "1 h", "The longest wait before a retry"),
    Setting("concurrency", Kind::Number, "no limit", "Jobs running at once"),
    Setting("worker_concurrency", Kind::Number, "no limit", "Jobs running at once for one worker"),
    Setting("rate_limit", Kind::Number, "no limit", "Claims in each rate period"),
    Setting("rate_period", Kind::Duration, "1 s", "The period of the rate limit"),
    Setting("group_concurrency", Kind::Number, "1", "Jobs running at once in one group"),
    Setting(
        "group_order",
        Kind::Choice(&["loose", "priority"]),
        "strict",
        "Which job of a group goes next",
    ),
    Setting("buckets", Kind::Number, "1", "Parts over which claims are spread"),
    Setting("dedupe_for", Kind::Duration, "0", "How long a done job holds its dedupe key"),
    Setting("keep_done", Kind::Duration, "0", "Retention of jobs done without a result"),
    Setting("keep_results", Kind::Duration, "1 d", "Retention of results and cancelled jobs"),
    Setting("keep_dead", Kind::Duration, "forever", "Retention of dead jobs"),
];

impl Setting {
    /// It is empty if the row has the default.
    pub fn field(&self, row: Option<&Map<String, Value>>) -> Field {
        let Self(name, kind, default, hint) = *self;
        let value = row.and_then(|row| match (&row[name], kind) {
            (Value::Null, _) => None,
            (Value::String(word), _) => Some(word.clone()),
            (Value::Bool(flag), _) => Some(if *flag { "yes" } else { "no" }.into()),
            (seconds, Kind::Duration) => seconds.as_f64().map(|it| Seconds(it).in_full()),
            (number, _) => Some(number.to_string()),
        });
        let field = Field::new(name, value.filter(|it| it != default), default).hint(hint);
        if let Kind::Choice(choices) = kind { field.among(choices) } else { field }
    }
}

/// What a form has changed: a value or `None` for each setting, and the array of those to reset.
pub struct Changes<'a> {
    values: Vec<Option<&'a str>>,
    reset: String,
    count: i64,
}

impl<'a> Changes<'a> {
    pub fn read(settings: &[Setting], fields: &'a Fields) -> Result<Self> {
        let (mut values, mut reset, mut count) = (Vec::new(), Vec::new(), 0);
        for &Setting(name, kind, default, _) in settings {
            let is_changed = fields.is_changed(name);
            // Words such as "no limit" are what the form itself shows for a default.
            let is_worded =
                |it: &str| it.eq_ignore_ascii_case(default) && it.starts_with(char::is_alphabetic);
            let value = match kind {
                _ if !is_changed || fields.typed(name).is_some_and(is_worded) => None,
                Kind::Number => fields.integer(name)?,
                Kind::Duration => fields.duration(name)?,
                Kind::Choice(_) => fields.typed(name),
            };
            reset.extend((is_changed && value.is_none()).then_some(name));
            values.push(value);
            count += i64::from(is_changed);
        }
        Ok(Self { values, reset: format!("{{{}}}", reset.join(",")), count })
    }

    /// The parameters of `sql` are the `first`, the values, and the array.
    pub async fn save(&self, db: &Db, sql: &str, first: &[Option<&str>]) -> Result<Done> {
        if self.count > 0 {
            db.change::<IgnoredAny>(sql, &[first, &self.values, &[Some(&*self.reset)]].concat())
                .await?;
        }
        Ok(Done("configure", self.count))
    }
}

pub async fn fields(db: &Db, queue: &str) -> Result<Vec<Field>> {
    let row = db.first(READ, &[Some(queue)]).await?;
    Ok(SETTINGS.iter().map(|setting| setting.field(row.as_ref())).collect())
}

pub async fn save(State(db): State<Db>, fields: Fields) -> Result<Link> {
    let queue = fields.required("name")?;
    let done = Changes::read(&SETTINGS, &fields)?.save(&db, SAVE, &[Some(queue)]).await?;
    Ok(Link::queue(queue).reporting(done))
}
