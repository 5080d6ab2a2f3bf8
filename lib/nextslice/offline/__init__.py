"""What needs no server: exporting, predicting, checking and backing up."""
