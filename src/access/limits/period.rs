//! The days and months of UTC that quotas count in. Times are nanoseconds since 1970.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::LimitKind;

pub(super) const DAY: u64 = 86_400_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Period {
    Day,
    Month,
}

impl Period {
    /// When the period that holds `now` ends.
    pub fn end(self, now: u64) -> u64 {
        let days_left = match self {
            Self::Day => 1,
            Self::Month => {
                let time = Timestamp::from_nanosecond(now.into()).unwrap_or(Timestamp::MAX);
                let date = Offset::UTC.to_datetime(time).date();
                (date.days_in_month() - date.day() + 1).unsigned_abs().into()
            }
        };
        (now / DAY + days_left).saturating_mul(DAY)
    }

    pub fn kind(self) -> LimitKind {
        match self {
            Self::Day => LimitKind::Daily,
            Self::Month => LimitKind::Monthly,
        }
    }
}
