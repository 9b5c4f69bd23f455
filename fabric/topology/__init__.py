"""Fabrics as flat arrays: nodes, ports, links and routes."""
