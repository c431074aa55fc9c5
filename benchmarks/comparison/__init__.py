"""The code behind `benchmarks/compare`. It needs Linux, for /proc."""
