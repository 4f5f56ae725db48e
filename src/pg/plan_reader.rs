//! Reading PostgreSQL's plan tree into a [`Plan`].

use std::ffi::c_void;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, List, NodeTag as Tag};

use super::plan::{Expr, Function, Node, Plan};
use super::plan_nodes::{
    conditions, inputs, items, kind, single_row_functions, sorted_by, without_from,
};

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
                parameters: self.parameters(plan),
                sorted_by: sorted_by(plan),
            }
        }
    }

    unsafe fn parameters(&self, plan: *mut pg_sys::Plan) -> Vec<(i32, Expr)> {
        // SAFETY: see `Reader`.
        unsafe {
            if (*plan).type_ != Tag::T_NestLoop {
                return vec![];
            }
            items::<pg_sys::NestLoopParam>((*plan.cast::<pg_sys::NestLoop>()).nestParams)
                .map(|it| ((*it).paramno, self.expr((*it).paramval.cast())))
                .collect()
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
            Some(Node {
                kind: without_from(plan),
                inputs: vec![],
                conditions: vec![],
                columns,
                parameters: vec![],
                sorted_by: None,
            })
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
            let columns = calls.flat_map(|call| {
                let column = match self.expr(call.funcexpr) {
                    Expr::Call(function, mut arguments) => {
                        // Constants say nothing, and would be copied and checked for each column.
                        arguments
                            .retain(|it| !matches!(it, Expr::Other(parts) if parts.is_empty()));
                        Expr::OfSet(function, arguments)
                    }
                    _ => Expr::Other(self.parts(call.funcexpr)),
                };
                std::iter::repeat_n(column, call.funccolcount as usize)
            });
            columns.collect()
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
                Tag::T_Param
                    if (*node.cast::<pg_sys::Param>()).paramkind
                        == pg_sys::ParamKind::PARAM_EXEC =>
                {
                    Expr::Parameter((*node.cast::<pg_sys::Param>()).paramid)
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
