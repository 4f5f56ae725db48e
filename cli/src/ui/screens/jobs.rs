//! The list of jobs.

use std::time::Instant;

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::bulk::Action;
use super::filter::Filter;
use super::job_list::{self, Listed};
use crate::ui::db::Db;
use crate::ui::fields::Fields;
use crate::ui::link::Link;
use crate::ui::page::{Page, Pager, render};
use crate::ui::problem::{Result, unless_cut_off};
use crate::ui::words::{STATES, count};

/// The errors of so many of the newest dead jobs are grouped.
const GROUPED: i64 = 5000;
const BY_ERROR: &str = "
    SELECT left(split_part(translate(btrim(error, E' \\r\\n'), E'\\r', E'\\n'), E'\\n', 1), 200) AS error,
           count(*) AS jobs, sum(count(*)) OVER ()::bigint AS of_all
    FROM queue_jobs WHERE id = ANY (ARRAY(SELECT queue_find($1::jsonb, NULL::bigint, $2::int)))
    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 8";

/// The first line of an error, and how many jobs died of it.
#[derive(Deserialize)]
struct Cause {
    error: Option<String>,
    jobs: i64,
    of_all: i64,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs {
    page: Page,
    filter: Filter,
    here: Link,
    is_first_page: bool,
    rows: Vec<Listed>,
    is_cut_off: bool,
    /// The same page again, with more time.
    longer: Link,
    older: Option<Link>,
    /// `None` if that was cut off.
    causes: Option<Vec<Cause>>,
    may_admin: bool,
}

pub async fn show(State(db): State<Db>, page: Page, fields: Fields) -> Result<Response> {
    let (filter, before) = (Filter::read(&fields)?, fields.number::<i64>("before")?);
    let here = filter.link("jobs");
    if fields.exact("typed").is_some() {
        return Ok(here.into_response());
    }
    let causes = async {
        if filter.get("state") != "dead" || before.is_some() {
            return Ok(Vec::new());
        }
        db.within(filter.limit(&db))
            .rows(BY_ERROR, &[Some(&filter.json()), Some(&GROUPED.to_string())])
            .await
    };
    let (found, causes) = tokio::join!(search(&db, &filter, before), causes);
    let (mut ids, is_cut_off) = found?;
    let has_more = ids.len() > Pager::ROWS || is_cut_off;
    ids.truncate(Pager::ROWS);
    let rows = job_list::of(&db, &ids).await?;
    render(Jobs {
        may_admin: page.may_admin && rows.iter().any(|job| job.may_admin),
        page,
        is_first_page: before.is_none(),
        rows,
        is_cut_off,
        longer: here.with("before", fields.exact("before").unwrap_or_default()).with("patient", 1),
        older: ids.last().filter(|_| has_more).map(|last| here.with("before", last)),
        causes: unless_cut_off(causes)?,
        here,
        filter,
    })
}

/// The ids of a page and one more, or those that were found before the search was cut off.
///
/// A statement that is cut off returns nothing. Rare matches are mostly among the newest jobs, so the
/// rest of the time goes to asking for one at a time.
async fn search(db: &Db, filter: &Filter, before: Option<i64>) -> Result<(Vec<i64>, bool)> {
    let page =
        filter.find(&db.within(filter.limit(db) - db.quick() / 4), before, Pager::ROWS + 1).await;
    if let Some(ids) = unless_cut_off(page)? {
        return Ok((ids, false));
    }
    let (mut ids, end) = (Vec::new(), Instant::now() + db.quick() / 4);
    while let Some(rest) = end.checked_duration_since(Instant::now()) {
        match unless_cut_off(
            filter.find(&db.within(rest), ids.last().copied().or(before), 1).await,
        )?
        .as_deref()
        {
            None => break,
            Some(&[id]) if ids.len() <= Pager::ROWS => ids.push(id),
            Some(_) => return Ok((ids, false)),
        }
    }
    Ok((ids, true))
}

impl Jobs {
    /// Those that can apply to a job in the list.
    fn actions(&self) -> Vec<Action> {
        let state = self.filter.get("state");
        Action::ALL
            .into_iter()
            .filter(|action| state.is_empty() || action.applies_to(&state))
            .collect()
    }
}
