"""MONAI Label's app, datastore and four kinds of task, each of which calls the study."""
