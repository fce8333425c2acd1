"""Format times of day, durations and periods, in forms that `data.parsing` reads back."""

from datetime import date, timedelta

MICROSECONDS_PER_SECOND = 1_000_000
SECONDS_PER_DAY = 86_400
MICROSECONDS_PER_DAY = SECONDS_PER_DAY * MICROSECONDS_PER_SECOND
PERIOD_UNITS = ("week", "month", "quarter")
EPOCH_DATE = date(1970, 1, 1)


def format_time(microseconds: int) -> str:
    """Return a time since midnight as 16:30, with seconds only if they are not zero."""
    minutes, microseconds = divmod(microseconds, 60 * MICROSECONDS_PER_SECOND)
    seconds = f":{microseconds / MICROSECONDS_PER_SECOND:09.6f}".rstrip("0").rstrip(".") if microseconds else ""
    return f"{minutes // 60:02}:{minutes % 60:02}{seconds}"


def format_duration(microseconds: int) -> str:
    """Return a duration as 1d 2h 30m 1.5s, without the components that are zero."""
    minutes, remainder = divmod(abs(microseconds), 60 * MICROSECONDS_PER_SECOND)
    seconds = f"{remainder / MICROSECONDS_PER_SECOND:.6f}".rstrip("0").rstrip(".")
    components = {"d": minutes // 1440, "h": minutes // 60 % 24, "m": minutes % 60, "s": seconds if remainder else 0}
    text = " ".join(f"{amount}{unit}" for unit, amount in components.items() if amount) or "0s"
    return f"-{text}" if microseconds < 0 else text


def find_period_start(days: float, unit: str | None) -> float:
    """Return the first day of the period that contains `days`. Both count from 1970, and a week starts on Monday."""
    day = EPOCH_DATE + timedelta(days // 1)
    if unit == "week":
        return days // 1 - day.weekday()
    month = day.month - (day.month - 1) % 3 if unit == "quarter" else day.month
    return (date(day.year, month, 1) - EPOCH_DATE).days


def format_period(days: float, unit: str | None) -> str:
    """Return the period that contains `days` since 1970 as 2023-W05, 2023Q4 or 2023-12."""
    day = EPOCH_DATE + timedelta(days // 1)
    if unit == "week":
        return f"{day.isocalendar().year:04}-W{day.isocalendar().week:02}"
    return f"{day.year:04}Q{(day.month + 2) // 3}" if unit == "quarter" else f"{day.year:04}-{day.month:02}"
