"""Who may use how many threads, processes and bytes."""
