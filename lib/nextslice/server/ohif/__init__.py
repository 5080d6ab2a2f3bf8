"""The OHIF that MONAI Label bundles, with an add-on that lets it paint and submit."""
