//! Adding context to panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The payload of a panic that has unwound through [`Crash::with_context`].
#[derive(Debug, Default)]
pub struct Crash {
    /// The context descriptions, innermost first.
    pub activities: Vec<String>,
}

impl Crash {
    /// Calls `body`. If it panics, appends `activity` to the payload and resumes unwinding.
    #[inline]
    pub fn with_context<T>(activity: impl FnOnce() -> String, body: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
            let mut crash = Crash::from_payload(payload);
            crash.activities.push(activity());
            resume_unwind(Box::new(crash))
        })
    }

    /// Downcasts a panic's `payload`. Any other payload gives an empty context.
    pub fn from_payload(payload: Box<dyn Any + Send>) -> Crash {
        payload.downcast().map_or_else(|_| Crash::default(), |crash| *crash)
    }
}
