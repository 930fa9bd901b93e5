"""Our own networks, their noise gates, and the one loop that trains them."""
