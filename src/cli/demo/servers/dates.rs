//! Calendar arithmetic. It knows no time zones or public holidays, which would need outside data.

use jiff::civil::{Date, Weekday};
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use serde_json::{Value, json};

use super::Server;
use super::tool::Kind::{Day, Integer};
use super::tool::{Call, Outcome, Tool};

const OUT_OF_RANGE: &str = "The result is outside the years -9999 to 9999.";

pub(super) fn server() -> Server {
    let date = "A date, as YYYY-MM-DD";
    let tools = vec![
        Tool::new("now", |_| Ok(instant(Timestamp::now()))).about("Give the current date and time in UTC."),
        Tool::new("from_unix", from_unix).about("Convert a Unix timestamp to a date and time in UTC.").needs(
            "seconds",
            Integer(-62_000_000_000, 253_000_000_000),
            "Seconds since 1970",
        ),
        Tool::new("describe", describe)
            .about("Give a date's weekday, ISO week, quarter and day of the year.")
            .needs("date", Day, date),
        Tool::new("add", add)
            .about("Add months and then days to a date. A day past the month's end becomes its last.")
            .needs("date", Day, date)
            .takes("months", Integer(-100_000, 100_000), "Months to add; negative to go back")
            .takes("days", Integer(-1_000_000, 1_000_000), "Days to add; negative to go back"),
        Tool::new("add_workdays", add_workdays)
            .about("Add working days, Monday to Friday, to a date. Holidays are not known.")
            .needs("date", Day, date)
            .needs("days", Integer(-10_000, 10_000), "Working days to add; negative to go back"),
        Tool::new("difference", difference)
            .about("Count the days and working days after one date, up to and including another.")
            .needs("from", Day, date)
            .needs("to", Day, "The other date. An earlier one gives negative counts"),
    ];
    Server::new("dates", "Calendar arithmetic in UTC, with no public holidays.", tools)
}

fn day(date: Date) -> Value {
    json!({ "date": date.to_string(), "weekday": date.strftime("%A").to_string() })
}

fn instant(time: Timestamp) -> Value {
    let mut result = day(Offset::UTC.to_datetime(time).date());
    result["time"] = format!("{time:.0}").into();
    result["unix_seconds"] = time.as_second().into();
    result
}

fn from_unix(call: &Call<'_>) -> Outcome {
    Ok(instant(Timestamp::from_second(call.integer("seconds")).map_err(|_| OUT_OF_RANGE)?))
}

fn describe(call: &Call<'_>) -> Outcome {
    let date = call.day("date");
    let week = date.iso_week_date();
    let mut result = day(date);
    result["iso_week"] = format!("{:04}-W{:02}", week.year(), week.week()).into();
    result["quarter"] = ((date.month() + 2) / 3).into();
    result["day_of_year"] = date.day_of_year().into();
    Ok(result)
}

fn add(call: &Call<'_>) -> Outcome {
    let moved = || {
        let date = call.day("date").checked_add(Span::new().try_months(call.integer("months"))?)?;
        date.checked_add(Span::new().try_days(call.integer("days"))?)
    };
    Ok(day(moved().map_err(|_| OUT_OF_RANGE)?))
}

fn is_workday(weekday: Weekday) -> bool {
    !matches!(weekday, Weekday::Saturday | Weekday::Sunday)
}

fn add_workdays(call: &Call<'_>) -> Outcome {
    let (mut date, mut left) = (call.day("date"), call.integer("days"));
    while left != 0 {
        date = if left > 0 { date.tomorrow() } else { date.yesterday() }.map_err(|_| OUT_OF_RANGE)?;
        if is_workday(date.weekday()) {
            left -= left.signum();
        }
    }
    Ok(day(date))
}

fn difference(call: &Call<'_>) -> Outcome {
    let (from, to) = (call.day("from"), call.day("to"));
    let days = from.duration_until(to).as_hours() / 24;
    let odd_days = (1..=days.abs() % 7).map(|n| from.weekday().wrapping_add(n * days.signum()));
    let workdays = days.abs() / 7 * 5 + odd_days.filter(|weekday| is_workday(*weekday)).count() as i64;
    Ok(json!({ "days": days, "workdays": workdays * days.signum() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_match_the_calendar() {
        for (tool, arguments, key, expected) in [
            ("from_unix", json!({ "seconds": 1_000_000_000 }), "time", json!("2001-09-09T01:46:40Z")),
            ("describe", json!({ "date": "2027-01-01" }), "iso_week", json!("2026-W53")),
            ("describe", json!({ "date": "2027-01-01" }), "weekday", json!("Friday")),
            ("add", json!({ "date": "2028-01-31", "months": 1, "days": -1 }), "date", json!("2028-02-28")),
            ("add_workdays", json!({ "date": "2027-01-01", "days": 6 }), "date", json!("2027-01-11")),
            ("add_workdays", json!({ "date": "2027-01-03", "days": -1 }), "date", json!("2027-01-01")),
            ("difference", json!({ "from": "2027-01-01", "to": "2027-01-11" }), "workdays", json!(6)),
            ("difference", json!({ "from": "2027-01-03", "to": "2027-01-01" }), "workdays", json!(-1)),
            ("difference", json!({ "from": "2028-01-01", "to": "2029-01-01" }), "days", json!(366)),
        ] {
            assert_eq!(server().call(tool, arguments).unwrap()[key], expected, "{tool}");
        }
        assert_eq!(
            server().call("add", json!({ "date": "9999-12-31", "days": 1 })).unwrap_err(),
            OUT_OF_RANGE
        );
    }
}
