"""Worker programs with an empty handler: each library's own, and ours in Node and Python."""
