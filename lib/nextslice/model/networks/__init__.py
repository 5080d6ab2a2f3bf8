"""The registry of networks, and the devices that they run on."""
