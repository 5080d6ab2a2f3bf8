"""The protocol of the recipes that learn from masks alone: a shared start, then rounds of picks."""
