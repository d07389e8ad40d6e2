//! Throttles an address that keeps sending wrong credentials.
//!
//! Only the refusal is held back, after the credential has been judged: callers behind an ingress share an address.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

const FREE_FAILURES: u32 = 10;
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 50_000;
/// Further refusals go out at once, since a held one takes memory.
const MAX_HELD: usize = 1000;

pub struct Throttle {
    /// How many, and when the last was. Of failures at the same moment, some may go uncounted.
    recent: Cache<IpAddr, (u32, Instant)>,
    held: Semaphore,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { recent: Cache::new(MAX_ADDRESSES), held: Semaphore::new(MAX_HELD) }
    }
}

impl Throttle {
    /// Counts a failure, waits as long as it deserves, and says whether that is any time at all.
    pub async fn delay(&self, address: IpAddr) -> bool {
        let Some(delay) = self.count(address, Instant::now()) else { return false };
        if delay == FIRST_DELAY {
            tracing::warn!(%address, "slowing an address that keeps sending wrong credentials");
        }
        if let Ok(_held) = self.held.try_acquire() {
            sleep(delay).await;
        }
        true
    }

    fn count(&self, address: IpAddr, now: Instant) -> Option<Duration> {
        // One subscriber has a whole /64.
        let source = match address {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => address,
        };
        let earlier = self.recent.get(&source).filter(|(_, last)| now - *last < FORGOTTEN_AFTER);
        let earlier = earlier.map_or(0, |(count, _)| count);
        self.recent.insert(source, (earlier.saturating_add(1), now));
        let excess = earlier.checked_sub(FREE_FAILURES)?;
        Some((FIRST_DELAY * (1 << excess.min(16))).min(LONGEST_DELAY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_cap_across_one_network_and_are_forgotten() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let delay =
            |address: &str, at| throttle.count(address.parse().unwrap(), at).unwrap_or_default().as_millis();
        let delays: Vec<_> = (1..=18).map(|host| delay(&format!("2001:db8::{host}"), now)).collect();
        assert_eq!(delays[9..], [0, 50, 100, 200, 400, 800, 1600, 2000, 2000]);
        assert_eq!(delay("2001:db8:0:1::1", now), 0);
        assert_eq!(delay("2001:db8::1", now + FORGOTTEN_AFTER), 0);
    }
}
