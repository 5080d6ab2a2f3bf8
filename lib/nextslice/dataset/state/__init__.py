"""The state folder: its paths, database, accounts and format versions."""
