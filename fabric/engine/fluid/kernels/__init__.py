"""The fluid. It works on the packet engine's own connections, policy state and executor, so either can take over."""
