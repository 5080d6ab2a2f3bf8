"""Looking after a study's state: checking it, rebuilding its database, and backing it up."""
