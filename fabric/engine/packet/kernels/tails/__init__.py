"""Explains the tail. These run only under `Settings.explains`, and write nothing that the simulation reads."""
