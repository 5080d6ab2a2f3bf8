"""One study's state: SQLite and write-once label files."""
