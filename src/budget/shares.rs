//! Who gets room in the budget.
//!
//! A caller's share is as much as is still free, so one caller gets half of the budget, two get a third each, and
//! some is left for a newcomer.
//!
//! Results that are half read must not wait for each other for ever. So a caller with no whole result may take room
//! for one beyond its share, and if nobody has one, beyond the budget.

/// What a caller may have in small replies that are not yet written, however full the budget is.
const SMALL_ALLOWANCE: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, derive_more::Add, derive_more::Sub)]
pub struct Usage {
    pub bytes: usize,
    /// The part that is results with all the room that they need, which therefore end without anyone's help.
    pub whole: usize,
    /// The part that is small replies.
    small: usize,
}

/// What the others hold, as one hold sees it.
pub struct Others {
    pub limit: usize,
    pub total: Usage,
    pub of_caller: Usage,
}

impl Others {
    pub fn admits_request(&self, size: usize, has_share: bool) -> bool {
        let is_only_one = self.of_caller.bytes == self.of_caller.small;
        self.within_limit(size) && (!has_share || is_only_one || self.within_share(size))
    }

    /// A result that may grow further. Half of the budget is kept for those that can end.
    pub fn admits_part(&self, size: usize) -> bool {
        self.total.bytes - self.total.whole + size <= self.limit / 2
            && (self.within_share(size) || (self.of_caller.whole == 0 && self.within_limit(size)))
    }

    pub fn admits_whole(&self, length: usize) -> bool {
        self.within_share(length)
            || (self.of_caller.whole == 0 && (self.within_limit(length) || self.total.whole == 0))
    }

    /// A result that has room already, as `given`, and needs only its caller's share.
    pub fn admits_handed(mut self, given: Usage, length: usize) -> bool {
        self.total = self.total - given;
        (given.bytes > 0 && self.of_caller.whole == 0) || self.admits_whole(length)
    }

    pub fn admits_small(&self, length: usize) -> bool {
        self.of_caller.small + length <= SMALL_ALLOWANCE || self.within_share(length)
    }

    fn within_limit(&self, size: usize) -> bool {
        self.total.bytes + size <= self.limit
    }

    fn within_share(&self, size: usize) -> bool {
        self.of_caller.bytes + size <= self.limit.saturating_sub(self.total.bytes + size)
    }
}

impl Usage {
    /// A request, or a result that may need more room.
    pub fn open(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }

    pub fn whole(bytes: usize) -> Self {
        Self { whole: bytes, ..Self::open(bytes) }
    }

    pub fn small(bytes: usize) -> Self {
        Self { small: bytes, ..Self::open(bytes) }
    }
}
