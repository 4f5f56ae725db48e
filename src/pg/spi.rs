//! Statements with kept plans, run through SPI.
//!
//! Unlike pgrx's wrapper, this takes no transaction id for a read, lets a statement choose its
//! snapshot, frees each result at once, and can stop a scan early.

use std::ffi::{CString, c_int};
use std::ops::ControlFlow;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::Relaxed};

use pgrx::pg_sys::{self, Datum, Oid};

use super::context::Context;
use super::extension::{self, Table};
use super::planner::Planner;
use super::receiver::Receiver;
use super::row::{Row, column_types};
use super::value::Params;
use super::{setting, unguarded};

/// Which rows a statement sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Snapshot {
    /// What a statement of the caller's would see now, at its isolation level.
    Transaction,
    /// Everything committed so far, whatever the isolation level.
    Latest,
    /// The same, plus what open transactions inserted, and without their deletes. A scan may see
    /// a row that is being updated twice, or not at all if that update commits meanwhile.
    /// PostgreSQL refuses it an index-only scan, so select a column that the index lacks.
    Dirty,
    /// Every version of a row that some transaction may still see, or will: all that VACUUM has to
    /// keep. A scan can count these and stop among them, where others pass them unseen.
    /// `OpenTable::version` tells them apart. As for `Dirty`, select a column that the index lacks.
    /// A dead version's out-of-line values may be gone, so read none of those.
    WithDead,
}

impl Snapshot {
    pub(super) fn is_mvcc(self) -> bool {
        matches!(self, Self::Transaction | Self::Latest)
    }
}

/// A statement, planned on first use with the types of its parameters then.
pub struct Statement {
    sql: fn() -> String,
    whole_table: bool,
    pins_search_path: bool,
    plan: AtomicPtr<pg_sys::_SPI_plan>,
}

/// Declares statements as `NAME = "text", more_text();`, whose parts are joined on first use. A
/// part can use no variable, so users' text reaches a statement only as a parameter.
macro_rules! statements {
    ($($(#[$doc:meta])* $name:ident $(: $option:ident)? = $($part:expr),+;)*) => {$(
        $(#[$doc])*
        static $name: $crate::pg::spi::Statement =
            $crate::pg::spi::Statement::new(|| [$(AsRef::<str>::as_ref(&$part)),+].join(" "))
                $(.$option())?;
    )*};
}
pub(crate) use statements;

impl Statement {
    pub const fn new(sql: fn() -> String) -> Self {
        Self { sql, whole_table: false, pins_search_path: true, plan: AtomicPtr::new(null_mut()) }
    }

    /// Allows a sequential scan. Other statements use an index whatever the statistics say.
    pub const fn whole_table(mut self) -> Self {
        self.whole_table = true;
        self
    }

    /// Leaves the caller's search path in force, but for the planner. The statement must be a SELECT
    /// that qualifies every function and operator.
    pub const fn unpinned(mut self) -> Self {
        self.pins_search_path = false;
        self
    }

    /// Runs the statement and returns how many rows it changed or found.
    pub fn run(&self, snapshot: Snapshot, params: Params) -> u64 {
        self.each(snapshot, params, |_| ())
    }

    pub fn first<T>(
        &self,
        snapshot: Snapshot,
        params: Params,
        read: impl FnMut(&Row) -> T,
    ) -> Option<T> {
        self.all(snapshot, params, read).into_iter().next()
    }

    /// For a statement that always returns a row.
    pub fn one<T>(&self, snapshot: Snapshot, params: Params, read: impl FnMut(&Row) -> T) -> T {
        self.first(snapshot, params, read).expect("the statement returns a row")
    }

    pub fn all<T>(
        &self,
        snapshot: Snapshot,
        params: Params,
        mut read: impl FnMut(&Row) -> T,
    ) -> Vec<T> {
        let mut rows = Vec::new();
        self.each(snapshot, params, |row| rows.push(read(row)));
        rows
    }

    /// Runs the statement to its end, then visits its rows.
    pub fn each(&self, snapshot: Snapshot, params: Params, mut visit: impl FnMut(&Row)) -> u64 {
        self.run_and_visit(snapshot, params, &mut visit)
    }

    /// This and `stream` are not generic, since pgrx makes each call of PostgreSQL's a kilobyte of code.
    fn run_and_visit(
        &self,
        snapshot: Snapshot,
        params: Params,
        visit: &mut dyn FnMut(&Row),
    ) -> u64 {
        if !snapshot.is_mvcc() {
            let mut count = 0;
            self.scan(snapshot, params, |row| {
                visit(row);
                count += 1;
                ControlFlow::Continue(())
            });
            return count;
        }
        self.connected(params, |plan| {
            let (mut values, nulls): (Vec<Datum>, Vec<u8>) = params
                .iter()
                .map(|param| param.datum().map_or((Datum::null(), b'n'), |datum| (datum, b' ')))
                .unzip();
            // SAFETY: there is a value of the planned type for each parameter. SPI copies the
            // snapshot, and advances the copy past this transaction's earlier commands. The result
            // and the current memory context live until SPI_finish. The result is read from the
            // globals before `visit` can run another statement.
            unsafe {
                let snapshot = if snapshot == Snapshot::Latest {
                    pg_sys::GetLatestSnapshot()
                } else {
                    null_mut()
                };
                let status = pg_sys::SPI_execute_snapshot(
                    plan,
                    values.as_mut_ptr(),
                    nulls.as_ptr().cast(),
                    snapshot,
                    null_mut(),
                    false,
                    true,
                    0,
                );
                check(status);
                let (count, table) = (pg_sys::SPI_processed, pg_sys::SPI_tuptable);
                if status != pg_sys::SPI_OK_SELECT as c_int {
                    count_changed(count);
                }
                if count > 0 && !table.is_null() {
                    let types = column_types((*table).tupdesc);
                    let mut values = vec![Datum::null(); types.len()];
                    let mut nulls = vec![false; types.len()];
                    for &tuple in std::slice::from_raw_parts((*table).vals, count as usize) {
                        pg_sys::heap_deform_tuple(
                            tuple,
                            (*table).tupdesc,
                            values.as_mut_ptr(),
                            nulls.as_mut_ptr(),
                        );
                        visit(&Row::new(&types, &values, &nulls, Context::current()));
                    }
                }
                count
            }
        })
    }

    /// Visits the rows of a plain SELECT as they are found, until `visit` breaks.
    pub fn scan(
        &self,
        snapshot: Snapshot,
        params: Params,
        mut visit: impl FnMut(&Row) -> ControlFlow<()>,
    ) {
        self.stream(snapshot, params, &mut visit);
    }

    fn stream(
        &self,
        snapshot: Snapshot,
        params: Params,
        visit: &mut dyn FnMut(&Row) -> ControlFlow<()>,
    ) {
        self.connected(params, |plan| {
            let mut receiver = Receiver::new(visit);
            // SAFETY: the list has room for each parameter. The receiver outlives the execution.
            // A read-only execution uses the active snapshot, which is a copy; after an error the
            // abort pops it.
            unsafe {
                let list = pg_sys::makeParamList(params.len() as c_int);
                for (i, param) in params.iter().enumerate() {
                    let datum = param.datum();
                    (*list).params.as_mut_ptr().add(i).write(pg_sys::ParamExternData {
                        value: datum.unwrap_or(Datum::null()),
                        isnull: datum.is_none(),
                        pflags: pg_sys::PARAM_FLAG_CONST as u16,
                        ptype: param.type_oid(),
                    });
                }
                let (mut special, mut ordinary) = (None, null_mut());
                pg_sys::CommandCounterIncrement();
                pg_sys::PushCopiedSnapshot(match snapshot {
                    Snapshot::Transaction => pg_sys::GetTransactionSnapshot(),
                    Snapshot::Latest => pg_sys::GetLatestSnapshot(),
                    Snapshot::Dirty | Snapshot::WithDead => {
                        ordinary = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
                        special.insert(special_snapshot(snapshot))
                    }
                });
                // A special snapshot has no xmin to go by. Counting it as registered already keeps
                // it out of the heap of snapshots, which is ordered by xmin. PostgreSQL asserts that
                // the heap is not empty meanwhile, hence the ordinary one.
                let registrations = &raw mut (*unguarded::GetActiveSnapshot()).regd_count;
                *registrations += u32::from(!snapshot.is_mvcc());
                let options = pg_sys::SPIExecuteOptions {
                    params: list,
                    read_only: true,
                    dest: (&raw mut receiver).cast(),
                    ..Default::default()
                };
                check(pg_sys::SPI_execute_plan_extended(plan, &options));
                *registrations -= u32::from(!snapshot.is_mvcc());
                pg_sys::PopActiveSnapshot();
                if !ordinary.is_null() {
                    pg_sys::UnregisterSnapshot(ordinary);
                }
            }
        });
    }

    /// Runs `work` with the plan, in an SPI connection whose memory is freed afterwards.
    fn connected<T>(&self, params: Params, work: impl FnOnce(pg_sys::SPIPlanPtr) -> T) -> T {
        if self.pins_search_path {
            setting::pin_search_path();
        }
        let _planner = Planner::fixed(self.whole_table, !self.pins_search_path);
        let _running = Running(IS_RUNNING.swap(true, Relaxed));
        // SAFETY: after an error the abort closes the connection. A kept plan is never freed, and
        // PostgreSQL plans it again by itself when a table that it uses changes.
        extension::with_tables(|| unsafe {
            check(pg_sys::SPI_connect());
            let mut plan = self.plan.load(Relaxed);
            if plan.is_null() {
                let mut types: Vec<Oid> = params.iter().map(|param| param.type_oid()).collect();
                let sql = CString::new((self.sql)()).expect("a statement has no NUL");
                plan = pg_sys::SPI_prepare(sql.as_ptr(), types.len() as c_int, types.as_mut_ptr());
                check(pg_sys::SPI_keepplan(plan));
                self.plan.store(plan, Relaxed);
            }
            let as_planned = unguarded::SPI_getargcount(plan) as usize == params.len()
                && (0..)
                    .zip(params)
                    .all(|(i, param)| unguarded::SPI_getargtypeid(plan, i) == param.type_oid());
            assert!(as_planned, "parameters differ from the first use of {:?}", (self.sql)());
            let result = work(plan);
            check(pg_sys::SPI_finish());
            result
        })
    }
}

pub(super) fn special_snapshot(snapshot: Snapshot) -> pg_sys::SnapshotData {
    use pg_sys::SnapshotType::{SNAPSHOT_DIRTY, SNAPSHOT_NON_VACUUMABLE};
    if snapshot == Snapshot::Dirty {
        return pg_sys::SnapshotData { snapshot_type: SNAPSHOT_DIRTY, ..Default::default() };
    }
    // SAFETY: the relation is open during the call, whose result is one of a few static values.
    // All our tables have the same horizon.
    let vistest = Table::Job.relation().opened(|job| unsafe { pg_sys::GlobalVisTestFor(job) });
    pg_sys::SnapshotData { snapshot_type: SNAPSHOT_NON_VACUUMABLE, vistest, ..Default::default() }
}

static ROWS_CHANGED: AtomicU64 = AtomicU64::new(0);

pub(super) fn count_changed(rows: u64) {
    ROWS_CHANGED.store(rows_changed() + rows, Relaxed);
}

/// How many rows the library has changed in this connection, whether or not that was undone.
pub fn rows_changed() -> u64 {
    ROWS_CHANGED.load(Relaxed)
}

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// For a trigger: whether one of our own statements fired it.
pub fn is_running() -> bool {
    IS_RUNNING.load(Relaxed)
}

/// Puts back what [`is_running`] said before a statement.
struct Running(bool);

impl Drop for Running {
    fn drop(&mut self) {
        IS_RUNNING.store(self.0, Relaxed);
    }
}

fn check(status: c_int) {
    assert!(status >= 0, "SPI failed with status {status}");
}
