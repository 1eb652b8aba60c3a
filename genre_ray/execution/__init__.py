"""Where work runs: this process, or Ray Data, Train, Tune or tasks."""
