//! What a trigger function is told about its firing.

use std::ffi::CStr;

use pgrx::pg_sys;

use super::catalog::Relation;
use super::plan_nodes::items;

/// Lives as long as the call that it came from.
pub struct Trigger<'a>(&'a pg_sys::TriggerData);

impl<'a> Trigger<'a> {
    /// `None` unless the call is a trigger's.
    ///
    /// # Safety
    /// `info` is of a call that lasts for `'a`.
    pub(super) unsafe fn of(info: pg_sys::FunctionCallInfo) -> Option<Self> {
        // SAFETY: the context is null or a node, and its tag says what it is.
        unsafe { pgrx::called_as_trigger(info).then(|| Self(&*(*info).context.cast())) }
    }

    pub fn table(&self) -> Relation {
        // SAFETY: the relation is open during the call.
        Relation(unsafe { (*self.0.tg_relation).rd_id })
    }

    /// A column of the row that a row trigger fires for, if there is such a `bigint`.
    pub fn bigint(&self, column: &CStr) -> Option<i64> {
        // SAFETY: the tuple is of the relation's descriptor, and the column's type is checked.
        unsafe {
            let (tuple, descriptor) = (self.0.tg_trigtuple, (*self.0.tg_relation).rd_att);
            let number = pg_sys::SPI_fnumber(descriptor, column.as_ptr());
            let is_there = !tuple.is_null()
                && number > 0
                && pg_sys::SPI_gettypeid(descriptor, number) == pg_sys::INT8OID;
            is_there.then(|| {
                pg_sys::SPI_getbinval(tuple, descriptor, number, &mut false).value() as i64
            })
        }
    }
}

/// For a statement's trigger: whether that is a COPY. Without a client, it is the one with which a
/// subscription first fills the table.
pub fn is_in_copy() -> bool {
    // SAFETY: the active portal is null or valid.
    unsafe { pg_sys::ActivePortal.as_ref() }
        .is_none_or(|portal| portal.commandTag == pg_sys::CommandTag::CMDTAG_COPY)
}

/// For the trigger of a client's COPY: whether that fills this column. With no list it fills all.
pub fn copy_fills(column: &CStr) -> bool {
    use pg_sys::NodeTag::T_CopyStmt;
    // SAFETY: the active portal is null or valid, and has a list of planned statements. Each node is
    // cast to what its tag names, and the columns of a COPY are strings.
    unsafe {
        let Some(portal) = pg_sys::ActivePortal.as_ref() else { return false };
        let mut copies = items::<pg_sys::PlannedStmt>(portal.stmts)
            .map(|planned| (*planned).utilityStmt)
            .filter(|&it| pgrx::is_a(it, T_CopyStmt));
        copies.any(|copy| {
            let list = (*copy.cast::<pg_sys::CopyStmt>()).attlist;
            list.is_null()
                || items::<pg_sys::String>(list).any(|it| CStr::from_ptr((*it).sval) == column)
        })
    }
}

/// Whether the statement is part of an extension's script.
pub fn is_in_script() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::creating_extension }
}
