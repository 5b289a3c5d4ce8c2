"""The client on the secure side of a door: from a card, by way of the daemon, to the lock."""
