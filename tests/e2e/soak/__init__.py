"""`make soak`: thousands of lifecycles under random kills. See docs/reliability.md."""
