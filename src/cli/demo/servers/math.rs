//! Arithmetic, statistics, units and primes.

use serde_json::json;

use super::tool::Kind::{Integer, Number, Numbers, Text};
use super::tool::{Call, Outcome, Tool};
use super::{Resource, Server, expression};

/// A symbol, what it measures, and its size in the base unit, after adding the last number.
const UNITS: [(&str, &str, f64, f64); 22] = [
    ("mm", "length", 0.001, 0.0),
    ("cm", "length", 0.01, 0.0),
    ("m", "length", 1.0, 0.0),
    ("km", "length", 1000.0, 0.0),
    ("in", "length", 0.0254, 0.0),
    ("ft", "length", 0.3048, 0.0),
    ("mi", "length", 1609.344, 0.0),
    ("g", "mass", 0.001, 0.0),
    ("kg", "mass", 1.0, 0.0),
    ("oz", "mass", 0.028_349_523_125, 0.0),
    ("lb", "mass", 0.453_592_37, 0.0),
    ("s", "time", 1.0, 0.0),
    ("min", "time", 60.0, 0.0),
    ("h", "time", 3600.0, 0.0),
    ("K", "temperature", 1.0, 0.0),
    ("C", "temperature", 1.0, 273.15),
    ("F", "temperature", 5.0 / 9.0, 459.67),
    ("B", "data", 1.0, 0.0),
    ("MB", "data", 1e6, 0.0),
    ("GB", "data", 1e9, 0.0),
    ("MiB", "data", 1_048_576.0, 0.0),
    ("GiB", "data", 1_073_741_824.0, 0.0),
];

pub(super) fn server() -> Server {
    let grammar = "Numbers with + - * / % ^, brackets, pi, e, sqrt, abs, round, ln, log (base 10), \
                   and sin, cos and tan in radians";
    let tools =
        vec![
            Tool::new("evaluate", evaluate)
                .about("Calculate an arithmetic expression in floating point.")
                .needs("expression", Text(2000), grammar),
            Tool::new("summarize", summarize)
                .about("Give the count, sum, mean, median, range and sample standard deviation of numbers.")
                .needs("values", Numbers, "At least one number"),
            Tool::new("fit_line", fit_line)
                .about("Fit a straight line to points by least squares, to find a trend.")
                .needs("y", Numbers, "At least two values")
                .takes("x", Numbers, "Their positions; 0, 1, 2 and so on by default"),
            Tool::new("convert_units", convert)
                .about("Convert a length, mass, time, temperature or data size to another unit.")
                .needs("value", Number, "The amount")
                .needs("from", Text(16), "Its unit's symbol, such as km, lb, h, F or GiB")
                .needs("to", Text(16), "The symbol of the unit to convert to"),
            Tool::new("factorize", factorize).about("List the prime factors of a whole number.").needs(
                "number",
                Integer(2, 1_000_000_000_000),
                "The number",
            ),
            Tool::new("count_primes", count_primes)
                .about("Count the primes up to a number, and report progress on the way.")
                .needs("up_to", Integer(2, 100_000_000), "The last number to test"),
        ];
    let units = Resource {
        uri: "math://units",
        name: "units",
        description: "The units that can be converted",
        read: Box::new(|| {
            let rows = UNITS.map(|(symbol, measure, ..)| format!("| {symbol} | {measure} |\n"));
            format!("| Unit | Measures |\n|---|---|\n{}", rows.concat())
        }),
    };
    Server {
        resources: vec![units],
        ..Server::new("math", "Arithmetic, statistics, units and primes.", tools)
    }
}

/// JSON has no infinity or NaN.
fn finite(value: f64) -> Result<f64, String> {
    let reason = "The result is too large or undefined, as after a division by zero.";
    if value.is_finite() { Ok(value) } else { Err(reason.to_owned()) }
}

fn evaluate(call: &Call<'_>) -> Outcome {
    Ok(json!({ "value": finite(expression::evaluate(call.text("expression"))?)? }))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sum of the products of deviations from the means.
fn co_deviation(a: &[f64], b: &[f64]) -> Result<f64, String> {
    let (mean_a, mean_b) = (mean(a), mean(b));
    finite(a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum())
}

fn summarize(call: &Call<'_>) -> Outcome {
    let mut values = call.numbers("values");
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1).ok_or("`values` must hold at least one number.")?;
    let squares = co_deviation(&values, &values)?;
    Ok(json!({
        "count": values.len(),
        "sum": values.iter().sum::<f64>(),
        "mean": mean(&values),
        "median": values[last / 2].midpoint(values[values.len() / 2]),
        "min": values[0],
        "max": values[last],
        "standard_deviation": (last > 0).then(|| (squares / last as f64).sqrt()),
    }))
}

fn fit_line(call: &Call<'_>) -> Outcome {
    let y = call.numbers("y");
    let x = if call.has("x") { call.numbers("x") } else { (0..y.len()).map(|n| n as f64).collect() };
    if x.len() != y.len() || x.windows(2).all(|pair| pair[0] == pair[1]) {
        return Err("Send one `x` for each `y`, with at least two different positions.".to_owned());
    }
    let (xx, xy, yy) = (co_deviation(&x, &x)?, co_deviation(&x, &y)?, co_deviation(&y, &y)?);
    let slope = finite(xy / xx)?;
    let r_squared = (yy > 0.0).then(|| slope * xy / yy);
    Ok(json!({ "slope": slope, "intercept": finite(mean(&y) - slope * mean(&x))?, "r_squared": r_squared }))
}

fn convert(call: &Call<'_>) -> Outcome {
    let unit = |argument| {
        let known = UNITS.iter().find(|unit| unit.0 == call.text(argument).trim());
        known.ok_or_else(|| format!("`{argument}` must be one of {}.", UNITS.map(|unit| unit.0).join(", ")))
    };
    let ((from, measure, size, offset), (to, to_measure, to_size, to_offset)) = (unit("from")?, unit("to")?);
    if measure != to_measure {
        return Err(format!(
            "{from} measures {measure} and {to} measures {to_measure}; choose units of one kind."
        ));
    }
    // Twelve digits hide the rounding of the factors, so that 32 F is 0 C.
    let tidy = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
    let value = tidy(tidy((call.number("value") + offset) * size / to_size) - to_offset);
    Ok(json!({ "value": finite(value)?, "unit": to }))
}

fn factorize(call: &Call<'_>) -> Outcome {
    let (mut rest, mut divisor, mut factors) = (call.integer("number"), 2, Vec::new());
    while divisor * divisor <= rest {
        if rest % divisor == 0 {
            factors.push(divisor);
            rest /= divisor;
        } else {
            divisor += 1;
        }
    }
    factors.push(rest);
    Ok(json!({ "is_prime": factors.len() == 1, "factors": factors }))
}

/// A sieve of Eratosthenes, a tenth of the range at a time.
fn count_primes(call: &Call<'_>) -> Outcome {
    let limit = call.integer("up_to") as usize;
    let (mut small_primes, mut count, mut largest) = (Vec::<usize>::new(), 0, 2);
    let (mut start, step) = (2, limit.div_ceil(10).max(2));
    for end in (step..limit).step_by(step).chain([limit]) {
        let mut is_composite = vec![false; end + 1 - start];
        let strike = |is_composite: &mut [bool], prime: usize| {
            let first = (prime * prime).max(start.next_multiple_of(prime));
            (first..=end).step_by(prime).for_each(|multiple| is_composite[multiple - start] = true);
        };
        small_primes.iter().for_each(|&prime| strike(&mut is_composite, prime));
        for number in start..=end {
            if !is_composite[number - start] {
                (count, largest) = (count + 1, number);
                if number <= limit / number {
                    small_primes.push(number);
                    strike(&mut is_composite, number);
                }
            }
        }
        (call.progress)(end as u64, limit as u64)?;
        start = end + 1;
    }
    Ok(json!({ "count": count, "largest": largest }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_match_known_values() {
        let call = |tool, arguments| server().call(tool, arguments).unwrap();
        let summary = call("summarize", json!({ "values": [9, 1, 5] }));
        assert_eq!(["mean", "median", "standard_deviation"].map(|key| &summary[key]), [5.0, 5.0, 4.0]);
        assert_eq!(call("summarize", json!({ "values": [4, 1, 2, 9] }))["median"], 3.0);
        let line = call("fit_line", json!({ "y": [1, 3, 5] }));
        assert_eq!(line, json!({ "slope": 2.0, "intercept": 1.0, "r_squared": 1.0 }));
        assert_eq!(call("convert_units", json!({ "value": 32, "from": "F", "to": "C" }))["value"], 0.0);
        assert_eq!(call("convert_units", json!({ "value": 1, "from": "mi", "to": "ft" }))["value"], 5280.0);
        assert_eq!(call("factorize", json!({ "number": 360 }))["factors"], json!([2, 2, 2, 3, 3, 5]));
        for (up_to, count) in [(2, 1), (3, 2), (9, 4), (25, 9), (1_000_000, 78_498)] {
            assert_eq!(call("count_primes", json!({ "up_to": up_to }))["count"], count);
        }
    }

    #[test]
    fn undefined_results_are_errors() {
        for (tool, arguments, reason) in [
            ("evaluate", json!({ "expression": "1 / 0" }), "undefined"),
            ("summarize", json!({ "values": [] }), "at least one"),
            ("summarize", json!({ "values": [1e308, 1e308] }), "too large"),
            ("fit_line", json!({ "x": [1, 1], "y": [1, 2] }), "different positions"),
            ("convert_units", json!({ "value": 1, "from": "kg", "to": "m" }), "one kind"),
        ] {
            assert!(server().call(tool, arguments).unwrap_err().contains(reason), "{tool}");
        }
    }
}
