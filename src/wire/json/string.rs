//! Finds the end of a JSON string and checks its escapes, many bytes at a time.
//!
//! Most of a large message is one string with an escape every few dozen bytes. A branch for each escape would be
//! mispredicted, so a block's escapes are found together, by arithmetic on masks with one bit for each byte.

use wide::u8x16;

pub(super) const LANE: usize = 16;
pub(super) const BLOCK: usize = 64;

const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;

/// The offset of the first quote, backslash or control byte within [`LANE`] bytes of `at`.
#[inline(always)]
pub(super) fn first_special(text: &[u8], at: usize) -> Option<usize> {
    let lane = u8x16::from(padded(text, at));
    let special = (is_quote_or_control(lane) | is(lane, b'\\')).to_bitmask();
    (special != 0).then(|| at + special.trailing_zeros() as usize)
}

/// Reads a string [`BLOCK`] bytes at a time.
#[derive(Default)]
pub(super) struct Blocks {
    /// 1 if the last block ended with a backslash that starts an escape.
    carry: u64,
}

impl Blocks {
    /// Where the string stops, if it does in the block at `at`: at its closing quote, or else at its first fault.
    #[inline(always)]
    pub fn stop(&mut self, text: &[u8], at: usize) -> Option<usize> {
        let (mut backslashes, mut ends, mut usual) = (0, 0, 0);
        let block: [u8; BLOCK] = padded(text, at);
        for (index, lane) in block.as_chunks::<LANE>().0.iter().enumerate() {
            let (lane, bits) =
                (u8x16::from(*lane), |mask: u8x16| u64::from(mask.to_bitmask()) << (index * LANE));
            let (quote, backslash) = (is(lane, b'"'), is(lane, b'\\'));
            backslashes |= bits(backslash);
            ends |= bits(is_quote_or_control(lane));
            usual |= bits(quote | backslash | is(lane, b'n') | is(lane, b't') | is(lane, b'r'));
        }
        let escaped = self.escaped(backslashes);
        // What is left to look at is the end of the string, and escapes such as `\u`.
        let mut stops = (ends & !escaped) | (escaped & !usual);
        while stops != 0 {
            let bit = stops.trailing_zeros();
            let stop = at + bit as usize;
            if escaped >> bit & 1 == 0 {
                return Some(stop);
            }
            match text.get(stop..).unwrap_or_default() {
                [b'/' | b'b' | b'f', ..] => {}
                [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => {}
                _ => return Some(stop - 1),
            }
            stops &= stops - 1;
        }
        None
    }

    /// The bytes that follow the backslash of an escape. In a run of backslashes, every second one is such a byte.
    /// The subtraction borrows through each run, which makes its bits alternate from its own start, as in simdjson.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let runs = backslashes & !self.carry;
        let starts_and_ends = ((runs << 1) | ODD_BITS).wrapping_sub(runs) ^ ODD_BITS;
        let escaped = starts_and_ends ^ (backslashes | self.carry);
        self.carry = (starts_and_ends & backslashes) >> 63;
        escaped
    }
}

/// Past the end of the text come zeros, which stop a string as any control byte does.
#[inline(always)]
fn padded<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    if let Some(whole) = text.get(at..at.wrapping_add(N)).and_then(<[u8]>::first_chunk) {
        return *whole;
    }
    std::hint::cold_path();
    let (rest, mut padded) = (text.get(at..).unwrap_or_default(), [0; N]);
    padded[..rest.len()].copy_from_slice(rest);
    padded
}

#[inline(always)]
fn is(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

/// Flipping one bit swaps the quote with the space, which puts the quote next to the control bytes.
#[inline(always)]
fn is_quote_or_control(lane: u8x16) -> u8x16 {
    let flipped = lane ^ u8x16::splat(b'"' ^ b' ');
    flipped.min(u8x16::splat(b' ')).simd_eq(flipped)
}
