"""The compiled half of the packet engine. Each module uses only those after it in this list:

windows, events, switch, receiver, ports, sender, connections, hooks, buffers, links, mail, series, routing, agenda.
"""
