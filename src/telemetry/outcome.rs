//! How a request ended, as metrics, audit lines and spans name it.

/// None of these ends with another, because the metrics library hashes label values with no separator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

pub(super) const OUTCOMES: usize = Outcome::Cancelled as usize + 1;

impl Outcome {
    pub(super) const ALL: [Self; OUTCOMES] = {
        use Outcome::*;
        [Ok, ToolError, InputRequired, Refused, RateLimited, Failed, Cancelled]
    };

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::InputRequired => "input_required",
            Self::Refused => "refused",
            Self::RateLimited => "rate_limited",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}
