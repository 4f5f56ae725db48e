"""Worker programs whose handlers are empty: each library's own, and ours in Node and Python."""
