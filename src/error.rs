//! The one error type, and its SQLSTATEs.

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode as Code};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    code: Code,
    pub message: String,
    detail: Option<String>,
    hint: Option<String>,
}

impl Error {
    fn new(code: Code, message: String) -> Self {
        Self { code, message, detail: None, hint: None }
    }

    /// 22004
    pub fn null(message: impl Into<String>) -> Self {
        Self::new(Code::ERRCODE_NULL_VALUE_NOT_ALLOWED, message.into())
    }

    /// 22023
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message.into())
    }

    /// 54000
    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message.into())
    }

    /// 55000
    pub fn wrong_state(message: impl Into<String>) -> Self {
        Self::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message.into())
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Unwinds to where PostgreSQL called us, and reports the error there.
    pub fn raise(self) -> ! {
        let mut report = ErrorReport::new(self.code, self.message, "queue_ext");
        if let Some(detail) = self.detail {
            report = report.set_detail(detail);
        }
        if let Some(hint) = self.hint {
            report = report.set_hint(hint);
        }
        report.report(PgLogLevel::ERROR);
        unreachable!("reporting an ERROR does not return")
    }
}
