//! What each kind of plan node does with its rows.
//!
//! Each function takes part of a finished plan, and casts a node only to what its tag names.

use std::ffi::CStr;

use pgrx::pg_sys::{self, JoinType, List, NodeTag as Tag};

use super::plan::Kind;

/// # Safety
/// `list` is NIL or a list of pointers to `T`, which outlives the iterator.
pub(super) unsafe fn items<T>(list: *const List) -> impl Iterator<Item = *mut T> {
    // SAFETY: a list has `length` cells.
    let cells = unsafe {
        list.as_ref()
            .map_or(&[][..], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    };
    // SAFETY: the caller's promise.
    cells.iter().map(|cell| unsafe { cell.ptr_value }.cast())
}

pub(super) unsafe fn inputs(plan: *mut pg_sys::Plan) -> Vec<*mut pg_sys::Plan> {
    // SAFETY: see the top of this file.
    unsafe {
        let mut inputs = vec![(*plan).lefttree, (*plan).righttree];
        match (*plan).type_ {
            Tag::T_Append => inputs.extend(items((*plan.cast::<pg_sys::Append>()).appendplans)),
            Tag::T_MergeAppend => {
                inputs.extend(items((*plan.cast::<pg_sys::MergeAppend>()).mergeplans));
            }
            Tag::T_CustomScan => {
                inputs.extend(items((*plan.cast::<pg_sys::CustomScan>()).custom_plans));
            }
            // What lies below only says which of the table's rows to read.
            Tag::T_BitmapHeapScan => inputs.clear(),
            Tag::T_SubqueryScan => inputs.push((*plan.cast::<pg_sys::SubqueryScan>()).subplan),
            _ => {}
        }
        inputs.retain(|input| !input.is_null());
        inputs
    }
}

/// The lists of conditions, in the order in which the executor tries them. Those of an index are
/// left out: they come first, and call nothing volatile. So does the one-time condition of a
/// `Result` that has an input.
pub(super) unsafe fn conditions(plan: *mut pg_sys::Plan) -> Vec<*mut List> {
    // SAFETY: see the top of this file. Each kind of join begins with a `Join`.
    unsafe {
        let on = || (*plan.cast::<pg_sys::Join>()).joinqual;
        let mut lists = match (*plan).type_ {
            Tag::T_NestLoop => vec![on()],
            Tag::T_HashJoin => vec![(*plan.cast::<pg_sys::HashJoin>()).hashclauses, on()],
            Tag::T_MergeJoin => vec![(*plan.cast::<pg_sys::MergeJoin>()).mergeclauses, on()],
            Tag::T_Result if (*plan).lefttree.is_null() => {
                vec![(*plan.cast::<pg_sys::Result>()).resconstantqual.cast()]
            }
            Tag::T_ModifyTable => {
                let write = &*plan.cast::<pg_sys::ModifyTable>();
                // Each partition has the same actions.
                let actions = items::<List>(write.mergeActionLists).take(1);
                let actions = actions.flat_map(|list| items::<pg_sys::MergeAction>(list));
                actions.map(|it| (*it).qual.cast()).chain([write.onConflictWhere.cast()]).collect()
            }
            _ => vec![],
        };
        lists.push((*plan).qual);
        lists
    }
}

pub(super) unsafe fn kind(plan: *mut pg_sys::Plan, has_conditions: bool) -> Kind {
    // SAFETY: see the top of this file.
    unsafe {
        match (*plan).type_ {
            Tag::T_FunctionScan | Tag::T_ValuesScan | Tag::T_TableFuncScan => Kind::Given,
            Tag::T_Result if (*plan).lefttree.is_null() => without_from(plan),
            Tag::T_CteScan => Kind::With((*plan.cast::<pg_sys::CteScan>()).ctePlanId as usize - 1),
            Tag::T_NestLoop | Tag::T_HashJoin | Tag::T_MergeJoin => join(plan, has_conditions),
            Tag::T_ModifyTable => Kind::Write {
                is_merge: (*plan.cast::<pg_sys::ModifyTable>()).operation
                    == pg_sys::CmdType::CMD_MERGE,
            },
            Tag::T_Limit => limit(&*plan.cast()),
            Tag::T_Agg
                if (*plan.cast::<pg_sys::Agg>()).aggstrategy == pg_sys::AggStrategy::AGG_PLAIN =>
            {
                Kind::Total
            }
            Tag::T_Unique if !drops_only_equal_rows(&*plan.cast()) => Kind::Skip("DISTINCT ON"),
            Tag::T_SetOp => Kind::Skip("INTERSECT or EXCEPT"),
            Tag::T_WindowAgg if !(*plan.cast::<pg_sys::WindowAgg>()).runCondition.is_null() => {
                Kind::Skip("a condition on a window function")
            }
            Tag::T_LockRows
                if items::<pg_sys::PlanRowMark>((*plan.cast::<pg_sys::LockRows>()).rowMarks)
                    .any(|mark| (*mark).waitPolicy == pg_sys::LockWaitPolicy::LockWaitSkip) =>
            {
                Kind::Skip("SKIP LOCKED")
            }
            Tag::T_Result
            | Tag::T_ProjectSet
            | Tag::T_SubqueryScan
            | Tag::T_Append
            | Tag::T_Material
            | Tag::T_Memoize
            | Tag::T_LockRows => Kind::Stream,
            _ if inputs(plan).is_empty() => Kind::Table,
            _ => Kind::Buffer,
        }
    }
}

pub(super) unsafe fn without_from(plan: *mut pg_sys::Plan) -> Kind {
    // SAFETY: see the top of this file.
    if unsafe { (*plan).extParam }.is_null() { Kind::Once } else { Kind::Given }
}

pub(super) unsafe fn sorted_by(plan: *mut pg_sys::Plan) -> Option<usize> {
    // SAFETY: see the top of this file.
    unsafe { as_sort(plan).filter(|it| it.numCols > 0).map(|it| *it.sortColIdx as usize - 1) }
}

unsafe fn as_sort<'a>(plan: *mut pg_sys::Plan) -> Option<&'a pg_sys::Sort> {
    // SAFETY: see the top of this file. An incremental sort begins with a `Sort`.
    unsafe { matches!((*plan).type_, Tag::T_Sort | Tag::T_IncrementalSort).then(|| &*plan.cast()) }
}

/// Tells DISTINCT from DISTINCT ON. Neither need compare all its columns, since the planner leaves
/// out those that cannot differ.
unsafe fn drops_only_equal_rows(unique: &pg_sys::Unique) -> bool {
    // SAFETY: see the top of this file. The node has `numCols` keys, and one input.
    unsafe {
        let input = unique.plan.lefttree;
        let is_key =
            |column| (0..unique.numCols as usize).any(|n| *unique.uniqColIdx.add(n) == column);
        // A column that DISTINCT or ORDER BY names is marked, and if the sort has no use for it, it
        // cannot differ. But GROUP BY and windows mark columns too.
        let trusts_marks =
            as_sort(input).is_some_and(|sort| sort.numCols == unique.numCols) && !has_groups(input);
        items::<pg_sys::TargetEntry>(unique.plan.targetlist).map(|it| &*it).all(|column| {
            is_key(column.resno)
                || (trusts_marks && column.ressortgroupref != 0)
                || is_fixed(input, column.resno)
        })
    }
}

unsafe fn has_groups(plan: *mut pg_sys::Plan) -> bool {
    // SAFETY: see the top of this file.
    unsafe {
        std::iter::successors(plan.as_ref(), |plan| plan.lefttree.as_ref())
            .any(|plan| matches!(plan.type_, Tag::T_Agg | Tag::T_Group | Tag::T_WindowAgg))
    }
}

/// Whether a column of the node is a constant, or a condition says that it equals one.
unsafe fn is_fixed(plan: *mut pg_sys::Plan, column: pg_sys::AttrNumber) -> bool {
    // SAFETY: see the top of this file. An operator's arguments are expressions.
    unsafe {
        let Some(entry) = pg_sys::get_tle_by_resno((*plan).targetlist, column).as_ref() else {
            return false;
        };
        let is_constant =
            |it| !pg_sys::contain_var_clause(it) && !pg_sys::contain_volatile_functions(it);
        let value = pg_sys::strip_implicit_coercions(entry.expr.cast());
        let is_value =
            |it| pg_sys::equal(pg_sys::strip_implicit_coercions(it).cast(), value.cast());
        let fixes = |condition: *mut pg_sys::OpExpr| {
            if (*condition).xpr.type_ != Tag::T_OpExpr {
                return false;
            }
            let [left, right] = items((*condition).args).collect::<Vec<_>>()[..] else {
                return false;
            };
            pg_sys::op_mergejoinable((*condition).opno, pg_sys::exprType(left))
                && (is_value(left) && is_constant(right) || is_constant(left) && is_value(right))
        };
        let of_index = match (*plan).type_ {
            Tag::T_IndexScan => (*plan.cast::<pg_sys::IndexScan>()).indexqualorig,
            Tag::T_IndexOnlyScan => (*plan.cast::<pg_sys::IndexOnlyScan>()).indexqual,
            Tag::T_BitmapHeapScan => (*plan.cast::<pg_sys::BitmapHeapScan>()).bitmapqualorig,
            _ => std::ptr::null_mut(),
        };
        let is_fixed_in_input = || {
            // These two make no NULL of it, as an outer join or a grouping set may.
            (as_sort(plan).is_some() || (*plan).type_ == Tag::T_NestLoop)
                && (*value).type_ == Tag::T_Var
                && (*value.cast::<pg_sys::Var>()).varno == pg_sys::OUTER_VAR
                && is_fixed((*plan).lefttree, (*value.cast::<pg_sys::Var>()).varattno)
        };
        (*value).type_ == Tag::T_Const
            || items((*plan).qual).chain(items(of_index)).any(fixes)
            || is_fixed_in_input()
    }
}

unsafe fn limit(limit: &pg_sys::Limit) -> Kind {
    // SAFETY: see the top of this file. An offset is a bigint.
    let has_no_offset = unsafe {
        limit.limitOffset.as_ref().is_none_or(|offset| {
            offset.type_ == Tag::T_Const
                && (*limit.limitOffset.cast::<pg_sys::Const>()).constvalue.value() == 0
        })
    };
    // SAFETY: a select list holds entries, whose name is NULL or a C string.
    let is_extreme = unsafe {
        // The planner gives this name to the one column of the subquery that it makes up.
        items::<pg_sys::TargetEntry>(limit.plan.targetlist)
            .any(|it| !(*it).resname.is_null() && CStr::from_ptr((*it).resname) == c"agg_target")
    };
    match limit.limitOption {
        _ if is_extreme => Kind::Extreme,
        _ if !has_no_offset => Kind::Skip("OFFSET"),
        // It reads a row to learn that it is no tie.
        pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES => Kind::Skip("WITH TIES"),
        _ => Kind::Limit,
    }
}

unsafe fn join(plan: *mut pg_sys::Plan, has_conditions: bool) -> Kind {
    // SAFETY: see the top of this file.
    unsafe {
        let (tag, mut inner) = ((*plan).type_, (*plan).righttree);
        if matches!((*inner).type_, Tag::T_Memoize | Tag::T_Material) {
            inner = (*inner).lefttree;
        }
        // Without conditions, each row of the inner side is read for an outer row that it matches.
        let keeps_inner = tag == Tag::T_NestLoop && !has_conditions;
        let always_matches =
            keeps_inner && (*inner).qual.is_null() && single_row_functions(inner).is_some();
        let keeps = match (*plan.cast::<pg_sys::Join>()).jointype {
            _ if !(*plan).qual.is_null() => [false, false],
            JoinType::JOIN_INNER | JoinType::JOIN_SEMI => [always_matches, keeps_inner],
            JoinType::JOIN_LEFT => [true, keeps_inner],
            JoinType::JOIN_RIGHT => [false, true],
            JoinType::JOIN_FULL => [true, true],
            _ => [false, false],
        };
        // A hash join does so when it has to work in batches.
        Kind::Join { keeps, reads_ahead: tag != Tag::T_NestLoop }
    }
}

/// The calls that a scan of functions makes, if none of them returns a set.
pub(super) unsafe fn single_row_functions(
    plan: *mut pg_sys::Plan,
) -> Option<Vec<*mut pg_sys::Node>> {
    // SAFETY: see the top of this file.
    unsafe {
        let scan =
            ((*plan).type_ == Tag::T_FunctionScan).then(|| plan.cast::<pg_sys::FunctionScan>())?;
        let calls = items::<pg_sys::RangeTblFunction>((*scan).functions).map(|it| (*it).funcexpr);
        calls.map(|call| (!pg_sys::expression_returns_set(call)).then_some(call)).collect()
    }
}
