"""Writing models, each checked against its float parent."""
