"""The implementation of each `Site` helper, by topic. `runner.run_query` is the path that most of them share."""
