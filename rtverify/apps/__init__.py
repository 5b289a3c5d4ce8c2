"""Programs that run beside the daemon, as its clients: the demo, the doctor and the MQTT bridge."""
