"""What the tests of one subject share. The stack and its clients are in `harness`."""
