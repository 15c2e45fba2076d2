"""PID 1. But for `settings` and `watchdog`, which its children use, it needs only the standard library."""
