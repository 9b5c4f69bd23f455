"""Packets where packets matter, and a fluid in short steps while the traffic is long transfers."""
