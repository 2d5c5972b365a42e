"""Real brokers, engines and projectors under load, killed and frozen at random, and then checked."""
