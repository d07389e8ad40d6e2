//! Keeps an upstream's credentials out of its errors and logs. Programs often print their arguments, their
//! environment or a rejected header when they fail.

mod known;
mod masking;
mod redactor;
mod reports;

pub use known::Secrets;
pub use redactor::Redactor;
pub use reports::report;
