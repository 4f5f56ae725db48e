//! Follows the calls in one query's FROM that are made for each row of a table, as in
//! `FROM queue_jobs j, queue_delete(j.id)`. Only a step that uses a call's own output may discard
//! rows after it, since that step cannot come first.

use std::collections::BTreeMap;

use super::refusal::{CONDITION, JOIN, LIMIT, refusal_of};
use crate::error::Result;
use crate::pg::plan::{Expr, Function, Kind, Node};

/// `tables` says for each subplan whether its rows come from a table.
pub fn check(query: &Node, tables: &[bool]) -> Result<()> {
    CallsInFrom { tables, ..Default::default() }.columns(query).map(drop)
}

#[derive(Default)]
struct CallsInFrom<'a> {
    tables: &'a [bool],
    /// In the order in which they were met, so those below a node lie side by side.
    calls: Vec<InFrom>,
    parameters: BTreeMap<i32, Origin>,
}

struct InFrom {
    function: Function,
    /// As in [`Made`].
    is_ahead: bool,
    /// The query needs it for every row, whatever becomes of the rows later.
    is_settled: bool,
}

/// What a value is worked out from.
#[derive(Clone, Default)]
struct Origin {
    table: bool,
    /// By their place in [`CallsInFrom::calls`].
    calls: Vec<usize>,
}

impl FromIterator<Origin> for Origin {
    fn from_iter<I: IntoIterator<Item = Origin>>(origins: I) -> Self {
        origins.into_iter().fold(Self::default(), |mut all, origin| {
            all.table |= origin.table;
            all.calls.extend(origin.calls);
            all
        })
    }
}

impl CallsInFrom<'_> {
    fn columns(&mut self, node: &Node) -> Result<Vec<Origin>> {
        let (mut inputs, mut calls) = (Vec::new(), Vec::new());
        for (side, input) in node.inputs.iter().enumerate() {
            let first = self.calls.len();
            inputs.push(self.columns(input)?);
            calls.extend((first..self.calls.len()).map(|call| (side, call)));
            for (number, value) in node.parameters.iter().filter(|_| side == 0) {
                self.parameters.insert(*number, self.origin(value, node, &inputs));
            }
        }
        let origin = |expr| self.origin(expr, node, &inputs);
        let mut columns: Vec<Origin> = node.columns.iter().map(origin).collect();
        let conditions: Vec<Origin> = node.conditions.iter().map(origin).collect();
        let passed_on: Origin = node.parameters.iter().map(|(_, value)| origin(value)).collect();

        if node.kind == Kind::Given && node.inputs.is_empty() {
            let made = node.columns.iter().find_map(|it| self.call_over_a_table(it, node));
            if let Some(function) = made {
                columns.fill(Origin { table: false, calls: vec![self.calls.len()] });
                self.calls.push(InFrom { function, is_ahead: false, is_settled: false });
            }
        }
        for (side, place) in calls {
            let call = &mut self.calls[place];
            let is_own = |origin: &Origin| origin.calls.contains(&place);
            let discarder = match node.kind {
                Kind::Join { keeps, .. } => {
                    let is_chosen = keeps[side]
                        || conditions.iter().chain([&passed_on]).any(is_own)
                        || (conditions.is_empty()
                            && chooses_nothing(
                                &node.inputs[1 - side],
                                !node.parameters.is_empty(),
                            ));
                    (!is_chosen).then_some(JOIN)
                }
                Kind::Skip(words) => Some(words),
                Kind::Limit => call.is_ahead.then_some(LIMIT),
                Kind::Write { is_merge: false } => None,
                _ => (!conditions.iter().all(is_own)).then_some(CONDITION),
            };
            if let Some(discarder) = discarder.filter(|_| !call.is_settled) {
                return Err(refusal_of(call.function, "in FROM", discarder));
            }
            call.is_ahead |=
                matches!(node.kind, Kind::Buffer | Kind::Join { reads_ahead: true, .. });
            call.is_settled |= matches!(node.kind, Kind::Total | Kind::Write { .. })
                || node.sorted_by.and_then(|column| columns.get(column)).is_some_and(is_own);
        }
        Ok(columns)
    }

    fn origin(&self, expr: &Expr, node: &Node, inputs: &[Vec<Origin>]) -> Origin {
        match expr {
            Expr::Column { .. } if self.is_table(node) => Origin { table: true, calls: vec![] },
            Expr::Column { side, index } => {
                let is_join = matches!(node.kind, Kind::Join { .. });
                let sides =
                    inputs.iter().enumerate().filter(|(n, _)| !is_join || *side == Some(*n));
                let columns = sides.flat_map(|(_, columns)| columns.iter().enumerate());
                let read = columns.filter(|(n, _)| index.is_none_or(|index| index == *n));
                read.map(|(_, origin)| origin.clone()).collect()
            }
            Expr::Parameter(number) => self.parameters.get(number).cloned().unwrap_or_default(),
            _ => expr.parts().map(|part| self.origin(part, node, inputs)).collect(),
        }
    }

    fn is_table(&self, node: &Node) -> bool {
        match node.kind {
            Kind::With(place) => self.tables[place],
            kind => kind == Kind::Table,
        }
    }

    fn call_over_a_table(&self, expr: &Expr, node: &Node) -> Option<Function> {
        match expr {
            Expr::Call(function, _) | Expr::OfSet(function, _)
                if self.origin(expr, node, &[]).table =>
            {
                Some(*function)
            }
            _ => expr.parts().find_map(|part| self.call_over_a_table(part, node)),
        }
    }
}

/// For one side of a join that has no condition: whether it only adds columns or rows, as `unnest`
/// does. It may still be empty, but that cannot be told from a query that is right.
fn chooses_nothing(node: &Node, has_parameters: bool) -> bool {
    node.conditions.is_empty()
        && match node.kind {
            Kind::Total => true,
            // It may look them up in an index.
            Kind::Table => !has_parameters,
            _ => node.inputs.iter().all(|input| chooses_nothing(input, has_parameters)),
        }
}
