use super::*;
use crate::test_random::Random;

const HOUR: i64 = 3600;
/// When Berlin's clocks change in 2027: 28 March and 31 October, at 01:00 UTC.
const SPRING: i64 = 1_806_195_600;
const AUTUMN: i64 = 1_824_944_400;

fn berlin(time: i64) -> i64 {
    if (SPRING..AUTUMN).contains(&time) { 2 * HOUR } else { HOUR }
}

/// The ticks from three hours before a change to three hours after, in minutes from it.
fn ticks_around(cron: &str, change: i64) -> Vec<i64> {
    let expression = Expression::parse(cron.as_bytes()).unwrap();
    std::iter::successors(Some(change - 3 * HOUR), |&after| expression.next_tick(after, berlin))
        .skip(1)
        .take_while(|&tick| tick < change + 3 * HOUR)
        .map(|tick| (tick - change) / 60)
        .collect()
}

fn next(cron: &str) -> Option<i64> {
    Expression::parse(cron.as_bytes()).ok()?.next_tick(SPRING, |_| 0)
}

#[test]
fn a_time_of_day_runs_once_on_both_nights() {
    assert_eq!(ticks_around("30 2 * * *", SPRING), [0]);
    assert_eq!(ticks_around("30 2 * * *", AUTUMN), [-30]);
    assert_eq!(ticks_around("30 3 * * *", SPRING), [30]);
    assert_eq!(ticks_around("30 3 * * *", AUTUMN), [90]);
}

#[test]
fn an_hourly_job_keeps_its_beat_on_both_nights() {
    for change in [SPRING, AUTUMN] {
        assert_eq!(ticks_around("30 * * * *", change), [-150, -90, -30, 30, 90, 150]);
    }
}

#[test]
fn cron_is_accepted_as_people_type_it() {
    assert!(next("0 0 * 1 0").is_some());
    for typed in ["0 0 * jan sun", " 0  0\t* Jan 7 ", "0 0 0 * JANUARY Sunday", "00 00 ? 01 0"] {
        assert_eq!(next(typed), next("0 0 * 1 0"), "{typed}");
    }
    assert_eq!(next(" @Daily"), next("0 0 * * *"));
}

/// The next hundred ticks in UTC.
fn ticks(cron: &str) -> Vec<i64> {
    let expression = Expression::parse(cron.as_bytes()).unwrap();
    std::iter::successors(Some(SPRING), |&after| expression.next_tick(after, |_| 0))
        .skip(1)
        .take(100)
        .collect()
}

#[test]
fn a_range_wraps_in_any_field() {
    for (wrapping, list) in [
        ("58-1 * * * * *", "58,59,0,1 * * * * *"),
        ("50-10/7,30 * * * *", "50,57,4,30 * * * *"),
        ("0 22-2/2 * * *", "0 22,0,2 * * *"),
        ("0 0 30-2 * *", "0 0 30,31,1,2 * *"),
        ("0 0 28-3/2 * *", "0 0 28,30,1,3 * *"),
        ("0 0 1 November-FEB *", "0 0 1 11,12,1,2 *"),
        ("0 0 1 10-3/2 *", "0 0 1 10,12,2 *"),
        ("0 0 * * FRI-MON", "0 0 * * 5,6,0,1"),
        ("0 0 * * fri-tue/2", "0 0 * * 5,0,2"),
        ("0 0 * * 7-2", "0 0 * * 0,1,2"),
        ("0 0 * * 7-0", "0 0 * * 0"),
        ("0 0 * * 6-0,sun-sun", "0 0 * * 6,0"),
        ("0 0 * * sat-mon#2", "0 0 * * 6#2,0#2,1#2"),
        ("0 0 13 * +sat-mon", "0 0 13 * +6,0,1"),
    ] {
        assert_eq!(ticks(wrapping), ticks(list), "{wrapping}");
    }
}

#[test]
fn days_are_counted_back_from_the_end_of_each_month() {
    for back in [0, 1, 2, 27] {
        let earlier: Vec<i64> = ticks("0 8,9 L * *").iter().map(|it| it - back * DAY).collect();
        let counted = ticks(&format!("0 8,9 L-{back} * *"));
        assert!(counted.windows(90).any(|it| *it == earlier[2..92]), "L-{back}");
    }
    for (counted, plain) in [
        ("0 0 $ * *", "0 0 L * *"),
        ("0 0 L-30 * *", "0 0 1 1,3,5,7,8,10,12 *"),
        ("0 0 L-2,15,$-1 apr *", "0 0 15,28,29 apr *"),
        ("0 0 L-2 jan mon", "0 0 29 jan mon"),
        ("0 0 L-2 jan +mon", "0 0 29 jan +mon"),
        ("0 0 L-3W jun *", "0 0 27W jun *"),
    ] {
        assert_eq!(ticks(counted), ticks(plain), "{counted}");
    }
    assert_eq!(next("0 0 L-28 feb *"), next("0 0 29 feb *").map(|it| it - 28 * DAY));
}

#[test]
fn a_count_of_seconds_keeps_an_even_beat() {
    for (cron, seconds) in [("1 second", 1), (" 30  Seconds ", 30), ("45seconds", 45)] {
        assert!(ticks(cron).windows(2).all(|it| it[1] - it[0] == seconds), "{cron}");
    }
}

#[test]
fn an_error_names_the_field_at_fault() {
    for (cron, field) in [
        ("61 * * * * *", "second"),
        ("*/0 * * * *", "minute"),
        ("0 24 * * *", "hour"),
        ("0 0 30 2 *", "day-of-month"),
        ("0 0 * é *", "month"),
        ("0 0 * * 1,", "day-of-week"),
        ("* * * *", "fields"),
        ("60-5 * * * *", "minute"),
        ("50-5/0 * * * *", "minute"),
        ("0 22-2#1 * * *", "hour"),
        ("0 0 5-0 * *", "day-of-month"),
        ("0 0 L-31 * *", "day-of-month"),
        ("0 0 L-29 feb *", "day-of-month"),
        ("0 0 * * 8-1", "day-of-week"),
        ("0 0 * * $", "day-of-week"),
        ("0 seconds", "1 to 59"),
        ("60 seconds", "1 to 59"),
    ] {
        let message = Expression::parse(cron.as_bytes()).err().unwrap().message;
        assert!(message.contains(field), "{cron}: {message}");
    }
}

#[test]
fn any_text_is_refused_or_ticks_forward() {
    const PIECES: [&str; 22] = [
        "*", "*", "*", "0", "1", "2", "7", "31", "65536", "-", "/", ",", "l", "w", "#", "?", "+",
        "feb", "sun", "$", "l-", "\u{e9}",
    ];
    let (mut random, mut accepted) = (Random(3), 0);
    for _ in 0..20_000 {
        let mut fields = ["*"; 6].map(String::from);
        for _ in 0..=random.below(3) {
            fields[random.below(6)] =
                (0..=random.below(3)).map(|_| PIECES[random.below(PIECES.len())]).collect();
        }
        if let Ok(expression) = Expression::parse(fields.join(" ").as_bytes()) {
            let after = AUTUMN - DAY + random.below(2 * DAY as usize) as i64;
            assert!(expression.next_tick(after, berlin).unwrap() > after, "{fields:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 500);
}
