"""A user's trained model: called, read and handed back exactly as found."""
