"""frit's benchmarks. docs/performance.md describes the commands and their methods."""
