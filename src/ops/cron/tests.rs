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
    ] {
        let message = Expression::parse(cron.as_bytes()).err().unwrap().message;
        assert!(message.contains(field), "{cron}: {message}");
    }
}

#[test]
fn any_text_is_refused_or_ticks_forward() {
    const PIECES: [&str; 20] = [
        "*", "*", "*", "0", "1", "2", "7", "31", "65536", "-", "/", ",", "l", "w", "#", "?", "+",
        "feb", "sun", "\u{e9}",
    ];
    let (mut random, mut accepted) = (Random(3), 0);
    for _ in 0..20_000 {
        let mut fields = ["*"; 6].map(String::from);
        for _ in 0..=random.below(3) {
            fields[random.below(6)] =
                (0..=random.below(3)).map(|_| PIECES[random.below(20)]).collect();
        }
        if let Ok(expression) = Expression::parse(fields.join(" ").as_bytes()) {
            let after = AUTUMN - DAY + random.below(2 * DAY as usize) as i64;
            assert!(expression.next_tick(after, berlin).unwrap() > after, "{fields:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 500);
}
