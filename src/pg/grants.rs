//! On which queues a role may use one of our functions or views. `sql/install/50_rights.sql` says how
//! that is recorded.
//!
//! A privilege on the object covers all queues, unless its grantee is marked as *restricted* for that
//! part of the API. It then covers the queues that were granted by name or prefix.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Datum, Oid};

use super::acl::{self, Acl, Object, PUBLIC};
use super::extension::{self, Table};
use super::spi::{Snapshot::Latest, statements};
use super::user::as_user;
use super::{lock, xact};
use crate::scope::Scope;

/// The functions and views that the same rights give.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Views,
    Results,
    Pushing,
    Working,
    Admin,
}

/// The function whose grantees are restricted, for each part in order.
const MARKERS: [&CStr; 5] = [
    c"restricted_views",
    c"restricted_results",
    c"restricted_pushing",
    c"restricted_working",
    c"restricted_admin",
];

statements! {
    PATTERNS: whole_table = "
        SELECT queues FROM queue_ext.restricted_grant JOIN queue_ext.part USING (rights)
        WHERE marker = $2 AND pg_has_role($1, role, 'USAGE')";
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    OfFunction(u32),
    Granted(Part),
}

/// By a role's OID and what was asked about it: the generation of the answer, and the answer.
type Answers = BTreeMap<(u32, Question), (u64, Option<Scope>)>;

thread_local! {
    static ANSWERS: RefCell<Answers> = const { RefCell::new(BTreeMap::new()) };
    /// Counts the changes to functions and roles.
    static GENERATION: Cell<u64> = const { Cell::new(0) };
    static IS_IN_PLANS: Cell<bool> = const { Cell::new(false) };
}

/// Call once.
pub fn watch_for_changes() {
    use pg_sys::SysCacheIdentifier::{AUTHMEMROLEMEM, AUTHOID, DATABASEOID, PROCOID};
    unsafe extern "C" {
        fn ResetPlanCache();
    }
    /// This runs inside lock acquisitions and aborts.
    extern "C-unwind" fn changed(_: Datum, _: c_int, _: u32) {
        GENERATION.set(GENERATION.get() + 1);
        if IS_IN_PLANS.take() {
            // SAFETY: it only marks plans, raises no error, and is what PostgreSQL's own callbacks call.
            unsafe { ResetPlanCache() }
        }
    }
    // The database's owner is a member of `pg_database_owner`.
    for cache in [PROCOID, AUTHOID, AUTHMEMROLEMEM, DATABASEOID] {
        // SAFETY: the library is never unloaded.
        unsafe { pg_sys::CacheRegisterSyscacheCallback(cache as _, Some(changed), Datum::null()) }
    }
}

fn remembering(
    user: Oid,
    question: Question,
    find_out: impl FnOnce() -> Option<Scope>,
) -> Option<Scope> {
    let (key, generation) = ((user.to_u32(), question), GENERATION.get());
    let known =
        ANSWERS.with_borrow(|answers| answers.get(&key).filter(|it| it.0 == generation).cloned());
    known.map(|(_, scope)| scope).unwrap_or_else(|| {
        let scope = find_out();
        ANSWERS.with_borrow_mut(|answers| answers.insert(key, (generation, scope.clone())));
        scope
    })
}

/// `None` if the user has no right, though PostgreSQL may have allowed the call: that checks once, when a
/// statement starts. The right may be revoked since, or be that of whoever opened a cursor.
pub(super) fn of_function(user: Oid, function: Oid, part: Part) -> Option<Scope> {
    remembering(user, Question::OfFunction(function.to_u32()), || {
        scope(user, Object::Function(function), part)
    })
}

/// Whether nobody has a right on only some queues, or had one that an open statement could remember.
pub(super) fn are_all_unrestricted() -> bool {
    let markers = Vec::from_iter(
        MARKERS.iter().filter_map(|it| extension::private_function(it)).map(Object::Function),
    );
    let is_unused = |on: &Acl| on.grantees.iter().all(|&role| !is_marked(on, role));
    acl::read_together(&markers).is_some_and(|all| all.iter().all(is_unused))
        && Table::Pattern.relation().has_no_pages()
}

fn is_marked(on: &Acl, role: Oid) -> bool {
    ![on.owner, PUBLIC].contains(&role) && on.grantees.contains(&role)
}

/// For a role whose privilege on the view PostgreSQL checks.
pub(super) fn of_view(user: Oid, view: Oid) -> Scope {
    scope(user, Object::View(view), Part::Views).unwrap_or_else(|| {
        if acl::may_read_otherwise(user, view) { Scope::ALL } else { Scope::none() }
    })
}

/// For a role that reads it through another's view, and needs no privilege of its own.
pub(super) fn of_shared_view(user: Oid, view: Oid) -> Scope {
    scope(user, Object::View(view), Part::Views).unwrap_or(Scope::ALL)
}

/// Call before a scope is read that goes into a plan: all plans are made again when it may have changed.
pub(super) fn note_use_in_plan() {
    IS_IN_PLANS.set(true);
}

/// `None` if the user has no privilege on the object, and no restricted grant.
fn scope(user: Oid, object: Object, part: Part) -> Option<Scope> {
    // SAFETY: in a transaction.
    if unsafe { pg_sys::superuser_arg(user) } {
        return Some(Scope::ALL);
    }
    let markers = MARKERS.map(extension::private_function);
    // The SQL of 0.1.0 has none.
    if markers.iter().all(Option::is_none) {
        return Some(Scope::ALL);
    }
    let markers = markers.into_iter().map(|it| it.map(Object::Function));
    let objects: Option<Vec<Object>> = markers.chain([Some(object)]).collect();
    let Some(mut markers) = objects.and_then(|it| acl::read_together(&it)) else {
        return Some(Scope::none());
    };
    let (Acl { grantees, .. }, marker) = (markers.pop()?, &markers[part as usize]);
    if grantees.iter().any(|&role| acl::applies_to(user, role) && !is_marked(marker, role)) {
        return Some(Scope::ALL);
    }
    let marks_user = |on: &Acl| {
        on.grantees.iter().any(|&role| acl::applies_to(user, role) && is_marked(on, role))
    };
    markers.iter().any(marks_user).then(|| granted(user, part, marker.owner))?
}

fn granted(user: Oid, part: Part, owner: Oid) -> Option<Scope> {
    lock::stop_naming_queues();
    remembering(user, Question::Granted(part), || {
        let marker = MARKERS[part as usize].to_bytes();
        let read = || PATTERNS.all(Latest, &[&user, &marker], |row| row.get());
        // The call may go on to wait, and must then hold no lock on a table.
        Some(Scope::of(xact::without_keeping_locks(|| as_user(owner, read))))
    })
}
