"""What the flow engine says of itself in a summary: what it cannot see, and whether it folded a torus."""

from fabric.plan.plan import Plan


def blind_spots(plan: Plan) -> list[str]:
    routing = plan.routing
    ways = "the waypoints" if plan.fabric.hosts_forward else "its shortest paths"
    notes = {
        "The flow engine shares links max-min fairly. It sees no queues, pauses, marks or drops, so those count as "
        "zero, and no congestion policy runs.": True,
        f'With routing = "{routing.name}", each connection is split evenly over {ways}, whatever their load.': (
            plan.splits_paths and not routing.adapts
        ),
        "Adaptive routing is ideal: a connection moves at once to paths that have room, wherever the full link is.": (
            routing.adapts
        ),
        "Flows on a link that goes down wait for new routes; nothing is lost or sent again.": any(
            condition.is_down for condition in plan.paths.conditions
        ),
    }
    return [note for note, applies in notes.items() if applies]


def note_on_fold(copies: int) -> list[str]:
    return [
        f"The torus is symmetric, so one host in {copies:,} was simulated, and its messages stand for the others'; "
        'output.max_rows = "all" simulates every one.'
    ] * (copies > 1)
