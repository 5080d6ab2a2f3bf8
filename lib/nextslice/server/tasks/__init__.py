"""MONAI Label's four kinds of task. Each does its work through the study."""
