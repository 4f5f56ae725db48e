//! A finished plan as plain data: how rows flow through it, and where certain functions are called.

use pgrx::pg_sys::{self, Oid};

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
    /// What a nested loop tells its inner side of each outer row, by the number of the parameter.
    pub parameters: Vec<(i32, Expr)>,
    /// For a sort, the column that it sorts by first.
    pub sorted_by: Option<usize>,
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
    /// Stands in for `min` or `max`, and takes only the first row in the order of an index.
    Extreme,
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

#[derive(Clone)]
pub enum Expr {
    /// With its arguments.
    Call(Function, Vec<Expr>),
    /// A column of the set that a call in FROM returns, with the call's arguments.
    OfSet(Function, Vec<Expr>),
    /// A value from another part of the plan, by its number.
    Parameter(i32),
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

impl Expr {
    /// The expressions directly below it.
    pub fn parts(&self) -> impl Iterator<Item = &Expr> {
        let (filter, parts) = match self {
            Self::Column { .. } | Self::Parameter(_) => (None, &[][..]),
            Self::Aggregate { filter, arguments } => (filter.as_deref(), &arguments[..]),
            Self::Call(_, parts)
            | Self::OfSet(_, parts)
            | Self::And(parts)
            | Self::Subquery { arguments: parts, .. }
            | Self::Other(parts) => (None, &parts[..]),
        };
        filter.into_iter().chain(parts)
    }
}
