//! How a request ended, as metrics, audit lines and spans name it.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// None of these ends with another, because the metrics library hashes label values with no separator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// The tool ran and reported a failure.
    ToolError,
    InputRequired,
    /// The gateway did not accept the request.
    Refused,
    RateLimited,
    /// The upstream gave an error, or no usable reply.
    Failed,
    Cancelled,
}

pub(super) const OUTCOMES: usize = Outcome::COUNT;

impl Outcome {
    pub const COUNT: usize = Self::VARIANTS.len();

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
