//! A typed copy of arguments for rules to read. The upstream gets the original bytes, so whatever its parser might
//! read differently is refused.

use std::collections::HashSet;

use serde_json::Value;

use crate::config::ArgumentSchema;
use crate::wire::json::Val;

const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 100_000;
/// Past this, a double no longer holds every integer.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

/// `also_named` are keys that the rules name under another spelling.
pub(super) fn read<'a>(
    arguments: Val<'_>,
    schemas: &[&'a ArgumentSchema],
    also_named: impl Iterator<Item = &'a String>,
) -> Result<Value, String> {
    let keys = schemas
        .iter()
        .flat_map(|schema| &schema.keys)
        .chain(also_named)
        .map(|key| (fold(key), key.as_str()))
        .collect();
    let reads_numbers = schemas.iter().any(|schema| schema.reads_numbers);
    Walk { keys, reads_numbers, values: 0 }.value(arguments, 0)?;
    serde_json::from_slice(arguments.raw()).map_err(|error| format!("they cannot be read exactly: {error}"))
}

/// For a reader outside the gateway, such as a hook or a person, which must see what the upstream will.
pub fn check_repeats(arguments: Val<'_>) -> Result<(), String> {
    Walk { keys: Vec::new(), reads_numbers: false, values: 0 }.value(arguments, 0)
}

struct Walk<'a> {
    /// What the rules name: folded, and as written.
    keys: Vec<(String, &'a str)>,
    reads_numbers: bool,
    values: usize,
}

impl Walk<'_> {
    fn value(&mut self, value: Val<'_>, depth: usize) -> Result<(), String> {
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES {
            return Err(format!(
                "they have more than {MAX_DEPTH} levels or {MAX_VALUES} values, too many to check"
            ));
        }
        if self.reads_numbers && value.is_number() && !is_exact(&String::from_utf8_lossy(value.raw())) {
            return Err("a number has too many digits to be checked exactly".to_owned());
        }
        let mut seen = HashSet::new();
        for member in value.members() {
            let key = member.key().as_string().ok_or("a key is not valid Unicode")?;
            let folded = if self.keys.is_empty() { String::new() } else { fold(&key) };
            let named =
                || self.keys.iter().filter(|(known, _)| *known == folded).map(|(_, written)| *written);
            let meant = named().next();
            if let Some(meant) = meant.filter(|_| !named().any(|written| written == key)) {
                return Err(format!("the key {key:?} must be written as {meant:?}", key = clip(&key)));
            }
            if !seen.insert(if meant.is_some() { folded } else { key.clone() }) {
                return Err(format!("the key {:?} comes twice", clip(&key)));
            }
            self.value(member.value, depth + 1)?;
        }
        value.items().try_for_each(|item| self.value(item, depth + 1))
    }
}

/// What lenient parsers compare. Go ignores case, by Unicode's rules; protobuf takes `dry_run` for `dryRun`; and C
/// stops at a NUL.
fn fold(key: &str) -> String {
    let key = key.split('\0').next().unwrap_or_default();
    key.replace('\u{130}', "i").to_uppercase().to_lowercase().replace(['_', '-'], "")
}

/// Whether readers of doubles and readers of decimals agree on it.
fn is_exact(number: &str) -> bool {
    let digits = |text: &str| {
        text.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    number
        .parse::<f64>()
        .is_ok_and(|double| double.abs() <= MAX_EXACT && digits(number) == digits(&format!("{double:e}")))
}

fn clip(key: &str) -> &str {
    &key[..key.floor_char_boundary(100)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_exact_if_a_double_gives_them_back() {
        for number in ["0", "-0.0", "100", "1.50", "1E3", "0.30000000000000004", "9007199254740992", "5e-324"]
        {
            assert!(is_exact(number), "{number}");
        }
        for number in ["9007199254740993", "100.00000000000000001", "1e-400", "1e400", "1152921504606847000"]
        {
            assert!(!is_exact(number), "{number}");
        }
    }

    #[test]
    fn keys_fold_as_lenient_parsers_fold_them() {
        for key in ["TASKID", "task_id", "ta\u{17f}\u{212a}Id", "task\u{130}d", "taskId\0x"] {
            assert_eq!(fold(key), "taskid");
        }
    }
}
