"""The dashboard and the quick annotator, and what they share with the OHIF add-on."""
