"""Sound on its way out: what a door says, and keeping that out of what it hears."""
