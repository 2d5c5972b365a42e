"""What each input and each timer leads to. A handler raises `Refused` before its first event, or not at all."""
