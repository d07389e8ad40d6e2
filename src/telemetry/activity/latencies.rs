//! How long calls took, closely enough for quantiles. The buckets of the Prometheus histogram are too wide for that.

use std::time::Duration;

use smart_default::SmartDefault;

/// Each doubling of the time is split into 2^4 buckets, so no two times in a bucket differ by more than 6.25%.
const SPLIT_BITS: u32 = 4;
/// The buckets span 2^12 to 2^42 nanoseconds, which is 4 µs to 73 minutes.
const LEAST_POWER: usize = 12;
const BUCKETS: usize = 30 << SPLIT_BITS;

/// The number of calls in each bucket, and their nanoseconds together.
#[derive(SmartDefault)]
pub struct Latencies(#[default([(0, 0); BUCKETS])] [(u64, u64); BUCKETS]);

impl Latencies {
    #[inline]
    pub fn add(&mut self, took: Duration) {
        let nanos = took.as_nanos() as u64;
        // A float's exponent and the first bits of its fraction are such a bucket's number.
        let number = |nanos: u64| ((nanos as i64 as f64).to_bits() >> (52 - SPLIT_BITS)) as usize;
        let (count, sum) =
            &mut self.0[number(nanos).saturating_sub(number(1 << LEAST_POWER)).min(BUCKETS - 1)];
        (*count, *sum) = (*count + 1, sum.wrapping_add(nanos));
    }

    pub(super) fn take_from(&mut self, other: &mut Self) {
        for (own, (count, sum)) in self.0.iter_mut().zip(other.0.iter_mut().map(std::mem::take)) {
            *own = (own.0 + count, own.1.wrapping_add(sum));
        }
    }

    /// The seconds within which this share of the calls ended. It is their bucket's mean, and so exact for a lone call.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (rank, mut below) = (share * self.0.iter().map(|(count, _)| count).sum::<u64>() as f64, 0);
        let (count, sum) = self.0.iter().filter(|(count, _)| *count > 0).find(|(count, _)| {
            below += count;
            below as f64 >= rank
        })?;
        Some(Duration::from_nanos(sum / count).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_call_is_exact_and_a_quantile_of_many_is_close() {
        assert_eq!(Latencies::default().quantile(0.5), None);
        for took in [Duration::ZERO, Duration::from_secs(3), Duration::from_hours(9)] {
            let mut lone = Latencies::default();
            lone.add(took);
            assert_eq!([lone.quantile(0.5), lone.quantile(0.95)], [Some(took.as_secs_f64()); 2]);
        }
        let mut many = Latencies::default();
        (1..=1000).for_each(|millis| many.add(Duration::from_millis(millis)));
        for share in [0.01, 0.5, 0.95] {
            assert!((many.quantile(share).unwrap() / share - 1.0).abs() < 0.0625, "{share}");
        }
    }
}
