//! A finished plan as plain data: how rows flow through it, and where certain functions are called.

use std::ffi::c_void;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, JoinType, List, NodeTag as Tag, Oid};

/// A function that the plan was read for.
#[derive(Clone, Copy, PartialEq)]
pub struct Function(pub(super) Oid);

impl Function {
    pub fn name(self) -> String {
        // SAFETY: in a transaction. The result is a C string, or NULL if there is no such function.
        let name = unsafe { pg_sys::get_func_name(self.0).as_ref() };
        // SAFETY: as above.
        name.map(|name| unsafe { std::ffi::CStr::from_ptr(name) }.to_string_lossy().into())
            .unwrap_or_default()
    }
}

pub struct Plan {
    pub root: Node,
    /// The subqueries in expressions, and the WITH queries. One that is not used has no plan.
    pub subplans: Vec<Option<Node>>,
}

pub struct Node {
    pub kind: Kind,
    /// For a join, the outer and then the inner side.
    pub inputs: Vec<Node>,
    /// All that a row must pass here, in the order in which it is tried.
    pub conditions: Vec<Expr>,
    pub columns: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Table,
    /// Rows that the query itself supplies, as a function or VALUES does.
    Given,
    /// The one row of a query with no FROM, which depends on no other row.
    Once,
    /// The rows of a WITH query, by its place in `subplans`.
    With(usize),
    /// Reads a row only when it is asked for one.
    Stream,
    /// May read rows before it is asked for them, as a sort does.
    Buffer,
    /// Aggregates all its input into one row.
    Total,
    Limit,
    /// Passes over rows by a rule other than a condition, which these words of SQL ask for.
    Skip(&'static str),
    Join {
        /// For each side, whether every row that is read from it is in the result.
        keeps: [bool; 2],
        reads_ahead: bool,
    },
    /// INSERT, UPDATE, DELETE or MERGE, which always runs to its end. Only the conditions of a MERGE
    /// choose among its rows: ON CONFLICT has the row either way.
    Write {
        is_merge: bool,
    },
}

pub enum Expr {
    /// With its arguments.
    Call(Function, Vec<Expr>),
    /// A column of the inputs: of only one of them in a join, and with no `index` their whole row.
    Column {
        side: Option<usize>,
        index: Option<usize>,
    },
    /// Its parts are tried in order, until one is false.
    And(Vec<Expr>),
    /// Or a window function. Its parts are evaluated for each row of the input.
    Aggregate {
        filter: Option<Box<Expr>>,
        arguments: Vec<Expr>,
    },
    /// By its place in `subplans`. `IN`, `ANY` and `ALL` compare its rows with something.
    Subquery {
        place: usize,
        compares: bool,
        arguments: Vec<Expr>,
    },
    Other(Vec<Expr>),
}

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

/// Reads a plan for the calls of these functions.
///
/// Each of its methods takes part of a finished plan, and casts a node only to what its tag names.
pub(super) struct Reader<'a>(pub &'a [Function]);

impl Reader<'_> {
    /// # Safety
    /// The statement is the planner's result.
    pub(super) unsafe fn plan(&self, statement: &pg_sys::PlannedStmt) -> Plan {
        // SAFETY: see `Reader`.
        unsafe {
            let subplans = items::<pg_sys::Plan>(statement.subplans);
            Plan {
                root: self.node(statement.planTree),
                subplans: subplans.map(|plan| (!plan.is_null()).then(|| self.node(plan))).collect(),
            }
        }
    }

    unsafe fn node(&self, plan: *mut pg_sys::Plan) -> Node {
        // SAFETY: see `Reader`.
        unsafe {
            pg_sys::check_stack_depth();
            let lists = conditions(plan).into_iter().map(|list| self.list(list));
            let conditions: Vec<Expr> = match (*plan).type_ {
                // A row has to pass only one of its lists.
                Tag::T_ModifyTable => {
                    let choices: Vec<_> =
                        lists.filter(|it| !it.is_empty()).map(Expr::And).collect();
                    Vec::from_iter((!choices.is_empty()).then_some(Expr::Other(choices)))
                }
                _ => lists.flatten().collect(),
            };
            let inputs = inputs(plan).into_iter().map(|input| self.node(input));
            Node {
                kind: kind(plan, !conditions.is_empty()),
                inputs: inputs.chain(self.functions_in_from(plan)).collect(),
                conditions,
                columns: self.columns(plan),
            }
        }
    }

    /// `FROM f(x)` reads like `FROM (SELECT f(x))` if the function returns one value, and
    /// `VALUES` likewise. Each column of a set counts as coming from its function's arguments.
    unsafe fn functions_in_from(&self, plan: *mut pg_sys::Plan) -> Option<Node> {
        // SAFETY: see `Reader`.
        unsafe {
            let columns = match (*plan).type_ {
                Tag::T_ValuesScan => self.values(&*plan.cast()),
                Tag::T_FunctionScan => match single_row_functions(plan) {
                    Some(calls) => calls.into_iter().map(|it| self.expr(it)).collect(),
                    None => self.arguments_of_sets(&*plan.cast()),
                },
                _ => return None,
            };
            Some(Node { kind: without_from(plan), inputs: vec![], conditions: vec![], columns })
        }
    }

    unsafe fn values(&self, scan: &pg_sys::ValuesScan) -> Vec<Expr> {
        let mut columns: Vec<Vec<Expr>> = Vec::new();
        // SAFETY: see `Reader`. Each row is a list of expressions.
        for row in unsafe { items::<List>(scan.values_lists).map(|row| self.list(row)) } {
            columns.resize_with(row.len(), Vec::new);
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        columns.into_iter().map(Expr::Other).collect()
    }

    unsafe fn arguments_of_sets(&self, scan: &pg_sys::FunctionScan) -> Vec<Expr> {
        // SAFETY: see `Reader`.
        unsafe {
            let calls = items::<pg_sys::RangeTblFunction>(scan.functions).map(|call| &*call);
            let columns = calls.flat_map(|call| (0..call.funccolcount).map(|_| call.funcexpr));
            columns.map(|call| Expr::Other(self.parts(call))).collect()
        }
    }

    /// A node's select list. If the node is run again for each row of an outer query, so are the
    /// subqueries that it runs first, which its expressions see only as parameters.
    unsafe fn columns(&self, plan: *mut pg_sys::Plan) -> Vec<Expr> {
        // SAFETY: see `Reader`.
        unsafe {
            let mut columns = self.list((*plan).targetlist);
            if !(*plan).extParam.is_null() {
                columns.extend(self.list((*plan).initPlan));
            }
            columns
        }
    }

    unsafe fn expr(&self, node: *mut pg_sys::Node) -> Expr {
        // SAFETY: see `Reader`.
        unsafe {
            match (*node).type_ {
                Tag::T_Var => {
                    let var = &*node.cast::<pg_sys::Var>();
                    let sides = [pg_sys::OUTER_VAR, pg_sys::INNER_VAR];
                    Expr::Column {
                        side: sides.iter().position(|&side| side == var.varno),
                        index: usize::try_from(var.varattno - 1).ok(),
                    }
                }
                Tag::T_FuncExpr => match Function((*node.cast::<pg_sys::FuncExpr>()).funcid) {
                    function if self.0.contains(&function) => {
                        Expr::Call(function, self.parts(node))
                    }
                    _ => Expr::Other(self.parts(node)),
                },
                Tag::T_BoolExpr
                    if (*node.cast::<pg_sys::BoolExpr>()).boolop
                        == pg_sys::BoolExprType::AND_EXPR =>
                {
                    Expr::And(self.parts(node))
                }
                Tag::T_Aggref => {
                    let aggregate = &*node.cast::<pg_sys::Aggref>();
                    self.aggregate(aggregate.args, aggregate.aggfilter)
                }
                Tag::T_WindowFunc => {
                    let aggregate = &*node.cast::<pg_sys::WindowFunc>();
                    self.aggregate(aggregate.args, aggregate.aggfilter)
                }
                Tag::T_SubPlan => {
                    let subplan = &*node.cast::<pg_sys::SubPlan>();
                    Expr::Subquery {
                        place: subplan.plan_id as usize - 1,
                        compares: !subplan.testexpr.is_null(),
                        arguments: self.parts(node),
                    }
                }
                _ => Expr::Other(self.parts(node)),
            }
        }
    }

    unsafe fn list(&self, list: *mut List) -> Vec<Expr> {
        // SAFETY: see `Reader`.
        unsafe { items(list).map(|it| self.expr(it)).collect() }
    }

    unsafe fn aggregate(&self, arguments: *mut List, filter: *mut pg_sys::Expr) -> Expr {
        // SAFETY: see `Reader`.
        unsafe {
            Expr::Aggregate {
                filter: (!filter.is_null()).then(|| self.expr(filter.cast()).into()),
                arguments: self.list(arguments),
            }
        }
    }

    /// The expressions directly below one.
    unsafe fn parts(&self, node: *mut pg_sys::Node) -> Vec<Expr> {
        #[pg_guard]
        unsafe extern "C-unwind" fn add(node: *mut pg_sys::Node, found: *mut c_void) -> bool {
            // SAFETY: `found` is the list below.
            unsafe { (*found.cast::<Vec<*mut pg_sys::Node>>()).push(node) };
            false
        }
        let mut found: Vec<*mut pg_sys::Node> = Vec::new();
        // SAFETY: see `Reader`. The walker checks the stack's depth, and knows every expression.
        unsafe {
            pg_sys::expression_tree_walker(node, Some(add), (&raw mut found).cast());
            found.into_iter().filter(|it| !it.is_null()).map(|it| self.expr(it)).collect()
        }
    }
}

unsafe fn inputs(plan: *mut pg_sys::Plan) -> Vec<*mut pg_sys::Plan> {
    // SAFETY: see `Reader`.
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
unsafe fn conditions(plan: *mut pg_sys::Plan) -> Vec<*mut List> {
    // SAFETY: see `Reader`. Each kind of join begins with a `Join`.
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

unsafe fn kind(plan: *mut pg_sys::Plan, has_conditions: bool) -> Kind {
    // SAFETY: see `Reader`.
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
            Tag::T_Unique
                if ((*plan.cast::<pg_sys::Unique>()).numCols as usize)
                    < items::<pg_sys::Node>((*plan).targetlist).count() =>
            {
                Kind::Skip("DISTINCT")
            }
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

unsafe fn without_from(plan: *mut pg_sys::Plan) -> Kind {
    // SAFETY: see `Reader`.
    if unsafe { (*plan).extParam }.is_null() { Kind::Once } else { Kind::Given }
}

unsafe fn limit(limit: &pg_sys::Limit) -> Kind {
    // SAFETY: see `Reader`. An offset is a bigint.
    let has_no_offset = unsafe {
        limit.limitOffset.as_ref().is_none_or(|offset| {
            offset.type_ == Tag::T_Const
                && (*limit.limitOffset.cast::<pg_sys::Const>()).constvalue.value() == 0
        })
    };
    match limit.limitOption {
        _ if !has_no_offset => Kind::Skip("OFFSET"),
        // It reads a row to learn that it is no tie.
        pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES => Kind::Skip("WITH TIES"),
        _ => Kind::Limit,
    }
}

unsafe fn join(plan: *mut pg_sys::Plan, has_conditions: bool) -> Kind {
    // SAFETY: see `Reader`.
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
unsafe fn single_row_functions(plan: *mut pg_sys::Plan) -> Option<Vec<*mut pg_sys::Node>> {
    // SAFETY: see `Reader`.
    unsafe {
        let scan =
            ((*plan).type_ == Tag::T_FunctionScan).then(|| plan.cast::<pg_sys::FunctionScan>())?;
        let calls = items::<pg_sys::RangeTblFunction>((*scan).functions).map(|it| (*it).funcexpr);
        calls.map(|call| (!pg_sys::expression_returns_set(call)).then_some(call)).collect()
    }
}
