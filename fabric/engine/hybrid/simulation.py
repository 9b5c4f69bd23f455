"""The hybrid engine as a study runs it: it says what it skipped, and checks itself if asked."""

from collections.abc import Callable
from dataclasses import replace

from fabric.engine.hybrid.check import check, describe_check
from fabric.engine.hybrid.switching import Switching
from fabric.engine.outcome import Outcome
from fabric.engine.packet.plan.model import Model
from fabric.engine.packet.simulation import Tuning
from fabric.inputs.units import PS_PER_S, format_time


class Simulation(Switching):
    def __init__(self, model: Model, tuning: Tuning, announce: Callable[[str], None]) -> None:
        super().__init__(model, tuning, announce)
        self._announce = announce

    def outcome(self) -> Outcome:
        outcome = super().outcome()
        share = self.skipped_hops / max(outcome.counters["data_packet_hops"], 1)
        notes, figures = self._notes(share), None
        if self._model.scenario.hybrid.check and share and outcome.status != "interrupted":
            figures = check(self._model, self._tuning, self._announce, outcome, self.first_spell_ps)
            notes.append(describe_check(figures))
        extras = {"hybrid": {"skipped_share": share, "check": figures}}
        return replace(outcome, notes=outcome.notes + notes, extras=outcome.extras | extras)

    def _notes(self, share: float) -> list[str]:
        if not share:
            reason = f"it cannot skip with {self.obstacle}" if self.obstacle else "the traffic did not settle for long"
            return [f"The hybrid engine skipped nothing, as {reason}. The results are the packet engine's."]
        notes = [
            f"The hybrid engine skipped {share:.1%} of the packets, and carried their bytes as a fluid in steps of "
            f"{format_time(self.step_ps / PS_PER_S)}. Its pauses, marks and queues there are estimates."
        ]
        if self.arrays["ports"]["sent_bytes"][self.arrays["ports"]["is_nvlink"]].any():
            notes.append("On NVLink it sent messages whole and in turn, so their mean FCT can be a quarter too short.")
        return notes + [f"It then kept to packets, as it cannot skip with {self.obstacle}."] * bool(self.obstacle)
