"""The benchmarks of `./dev bench`. docs/performance.md gives their methods and figures."""
