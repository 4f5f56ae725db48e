//! Hiding other queues' rows in the views, at no cost to a reader who may see them all.
//!
//! A view asks `queue_ext.watched` for the reader's queues, and the planner puts the answer into the plan.
//! For most readers the condition then goes away. For the others it must come before their own
//! conditions, which could pass on what they see. `security_barrier` sees to that in the small views. In
//! `queue_jobs` it would cost every reader the index on `id`, so there `queue_ext.before_all` gives
//! the condition the rank of a row security policy.

use std::ffi::{CString, c_void};
use std::iter::successors;
use std::ptr::null_mut;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, FuncExpr, Node, NodeTag as Tag, Oid, PlannerInfo};

use super::context::Context;
use super::extension::{self, Table};
use super::plan_nodes::items;
use super::released::view_followed_by;
use super::support::Answer;
use super::value::{Decode, Encode, SqlType, sql_types};
use super::{acl, grants, unguarded};
use crate::error::{Error, Result};
use crate::text::{Text, quoted};

/// The planner's offer to replace a call in a query, if that is what it asks of the support function.
pub struct Request(Option<(*mut PlannerInfo, Oid, Vec<*mut Node>)>);

sql_types! {
    Request => INTERNALOID,
}

impl Decode<'_> for Request {
    unsafe fn decode(datum: Datum, _: Context) -> Self {
        let request = datum.cast_mut_ptr::<pg_sys::SupportRequestSimplify>();
        // SAFETY: SQL cannot make an `internal`. The planner passes a node, whose tag says which. For an
        // expression that stands alone it has no root, or one without a query.
        unsafe {
            let is_in_query = (*request).type_ == Tag::T_SupportRequestSimplify
                && (*request).root.as_ref().is_some_and(|root| !root.parse.is_null());
            Self(is_in_query.then(|| {
                let call = &*(*request).fcall;
                ((*request).root, call.funcid, items(call.args).collect())
            }))
        }
    }
}

/// The extension's view of this name.
pub(super) fn find(view: &[u8]) -> Option<Oid> {
    let (name, schema) = (CString::new(view).ok()?, extension::find()?.schema);
    // SAFETY: it takes a C string, in a transaction, and checks no rights.
    Some(unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema) })
        .filter(|&it| it != pg_sys::InvalidOid)
}

impl Request {
    /// Makes a constant of `watched(view)`.
    pub fn fold_watched(self) -> Result<Answer> {
        let Some((root, _, arguments)) = self.0 else { return Ok(Answer::NONE) };
        // SAFETY: the nodes are the planner's, and the constants are of the types that they are said to be.
        unsafe {
            let name = arguments.first().and_then(|&it| constant(it, pg_sys::TEXTOID));
            let name = name.map(|it| Text::decode(it, Context::current())).unwrap_or_default();
            let (Some(view), Some(followed)) = (find(&name), find(view_followed_by(&name))) else {
                return Ok(Answer::NONE);
            };
            grants::note_use_in_plan();
            let plan = &mut *(*root).glob;
            plan.dependsOnRole = true;
            plan.relationOids = pg_sys::lappend_oid(plan.relationOids, followed);
            let reader = unguarded::GetUserId();
            let checked = checked_roles(root, view, reader);
            if view != followed && !checked.iter().all(|&role| acl::may_read(role, followed)) {
                return Err(denial(&name));
            }
            let list = patterns((followed, &name), reader, &checked)?.encode();
            let (of, collation) = (pg_sys::TEXTARRAYOID, pg_sys::DEFAULT_COLLATION_OID);
            let value = list.unwrap_or(Datum::null());
            Ok(Answer(
                pg_sys::makeConst(of, -1, collation, -1, value, list.is_none(), false).cast(),
            ))
        }
    }

    /// For `before_all(first, second)` as the whole condition of a scan of the jobs. Unless `first` is
    /// simply true, the executor tries both before any of the query's that is not leakproof.
    pub fn put_before_all(self) -> Result<Answer> {
        let Some((root, mut function, arguments)) = self.0 else { return Ok(Answer::NONE) };
        let [first, second] = arguments[..] else { return Ok(Answer::NONE) };
        // SAFETY: the nodes are the planner's, and a variable's number is a place in the range table. While
        // the WHERE clause still has the call, the planner has yet to prepare the tables' security
        // conditions, and takes each for a plain expression.
        unsafe {
            if constant(first, pg_sys::BOOLOID).is_some_and(|it| it.value() != 0) {
                return Ok(Answer(second));
            }
            let both = [first, second]
                .into_iter()
                .fold(null_mut(), |list, it| pg_sys::lappend(list, it.cast()));
            let (both, query, mut number) = (pg_sys::make_andclause(both), &*(*root).parse, 0);
            let is_in_place = has_call(query.jointree.cast(), (&raw mut function).cast())
                && pg_sys::bms_get_singleton_member(
                    pg_sys::pull_varnos(root, both.cast()),
                    &mut number,
                );
            let (table, _) = items::<pg_sys::RangeTblEntry>(query.rtable)
                .zip(1..)
                .find(|&(it, place)| {
                    is_in_place && place == number && (*it).relid == Table::Job.relation().0
                })
                .ok_or_else(|| {
                    Error::unsupported("queue_ext.before_all is only for the view queue_jobs")
                })?;
            (*table).securityQuals = pg_sys::lappend((*table).securityQuals, both.cast());
            let levels = (*(*table).securityQuals).length as u32;
            (*root).qual_security_level = (*root).qual_security_level.max(levels);
            Ok(Answer(pg_sys::makeBoolConst(true, false)))
        }
    }
}

/// A view that is newer than 0.1.0 is open to PUBLIC, so PostgreSQL refuses nobody.
fn denial(view: &[u8]) -> Error {
    Error::denied(format!("permission denied for view {}", String::from_utf8_lossy(view)))
        .detail("It takes the right to read queue_jobs.")
        .hint("A superuser can give rights with queue_grant().")
}

/// Behind a view of the user's, its owner's grants bind too: that is the role which is `checked`.
fn patterns((view, name): (Oid, &[u8]), reader: Oid, checked: &[Oid]) -> Result<Option<Vec<Text>>> {
    let through = |&role: &Oid| {
        grants::of_shared_view(reader, view).and(grants::of_view(role, view)).like_patterns()
    };
    let mut each = checked.iter().map(through);
    let first = each.next().unwrap_or_else(|| grants::of_view(reader, view).like_patterns());
    // By now the planner no longer knows which scan came by which way.
    if each.any(|other| other != first) {
        return Err(Error::unsupported(format!(
            "the query reads {} with the rights of several roles",
            quoted(name)
        ))
        .detail("A view over it belongs to a role that has rights only on some queues.")
        .hint("Put that view in a subquery with OFFSET 0."));
    }
    Ok(first)
}

/// # Safety
/// `node` is an expression.
unsafe fn constant(node: *mut Node, of: Oid) -> Option<Datum> {
    // SAFETY: the caller's promise. The node is cast to what its tag names.
    let found = unsafe { pgrx::is_a(node, Tag::T_Const).then(|| &*node.cast::<pg_sys::Const>()) };
    found.filter(|it| it.consttype == of && !it.constisnull).map(|it| it.constvalue)
}

/// # Safety
/// `node` is NULL, an expression or a join tree, and `function` points to an OID.
#[pg_guard]
unsafe extern "C-unwind" fn has_call(node: *mut Node, function: *mut c_void) -> bool {
    // SAFETY: the caller's promise. The node is cast to what its tag names.
    unsafe {
        (pgrx::is_a(node, Tag::T_FuncExpr) && (*node.cast::<FuncExpr>()).funcid == *function.cast())
            || pg_sys::expression_tree_walker(node, Some(has_call), function)
    }
}

/// The roles whose privilege on the view the executor will check, for the innermost query that names it.
///
/// # Safety
/// `root` is the planner's.
unsafe fn checked_roles(root: *mut PlannerInfo, view: Oid, reader: Oid) -> Vec<Oid> {
    // SAFETY: the caller's promise. Each list holds what its field is for.
    unsafe {
        let of_query = |query: &pg_sys::Query| -> Vec<Oid> {
            #[cfg(feature = "pg15")]
            let checks = items::<pg_sys::RangeTblEntry>(query.rtable);
            #[cfg(not(feature = "pg15"))]
            let checks = items::<pg_sys::RTEPermissionInfo>(query.rteperminfos);
            let of_view =
                checks.map(|it| &*it).filter(|it| it.relid == view && it.requiredPerms != 0);
            of_view
                .map(
                    |it| if it.checkAsUser == pg_sys::InvalidOid { reader } else { it.checkAsUser },
                )
                .collect()
        };
        let queries = successors(root.as_ref(), |it| it.parent_root.as_ref())
            .filter_map(|it| it.parse.as_ref());
        queries.map(of_query).find(|roles| !roles.is_empty()).unwrap_or_default()
    }
}
