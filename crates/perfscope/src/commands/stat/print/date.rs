//! The date at the top of an output file.

use std::time::Duration;

const DAYS: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// A time since 1970, laid out as `ctime` does.
pub(super) fn of(time: Duration) -> String {
    let (days, seconds) = (time.as_secs() / 86_400, time.as_secs() % 86_400);
    let (mut year, mut month, mut day) = (1970, 0, days);
    loop {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        let Some(later) = day.checked_sub(length) else { break };
        (year, month, day) = (year + (month + 1) / 12, (month + 1) % 12, later);
    }
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{} {} {:2} {clock} {year}", DAYS[(days % 7) as usize], MONTHS[month], day + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn leap_days_are_counted() {
        let dates = [0, 951_868_799, 4_107_542_400].map(|time| super::of(super::Duration::from_secs(time)));
        assert_eq!(
            dates,
            ["Thu Jan  1 00:00:00 1970", "Tue Feb 29 23:59:59 2000", "Mon Mar  1 00:00:00 2100"]
        );
    }
}
