"""The switches above a row of leaves: spines, and cores too when two tiers cannot hold the leaves."""

from dataclasses import dataclass

import numpy as np

from fabric.inputs.errors import InputError
from fabric.topology.fabric import Medium
from fabric.topology.machines.wiring import Wiring


@dataclass(frozen=True)
class UpperTiers:
    """Non-blocking, and of as few switches as share the links from below evenly."""

    switch_ports: int
    uplinks: int  # of each leaf
    link_bps: float
    medium: Medium = Medium.NETWORK
    prefix: str = ""  # of the tiers' names
    leaves_together: int = 1  # pods are made of whole runs of so many leaves
    spare_ports: int = 0  # that the top tier must have left, in all

    def add_above(self, wiring: Wiring, leaves: np.ndarray) -> np.ndarray:
        """Returns the top tier, with neighbours in different planes."""
        if count := self._switches_above(len(leaves), self.uplinks, planes=1):
            spines = wiring.add(f"{self.prefix}spine", count)
            wiring.link(leaves[:, None], spines, self.link_bps, self.medium, parallel=self.uplinks // count)
            return spines
        per_pod = self.switch_ports // 2 // self.leaves_together * self.leaves_together
        pods = -(-len(leaves) // max(per_pod, 1))
        if not (per_plane := self._switches_above(pods, per_pod, planes=self.uplinks)):
            raise InputError(
                f"three tiers of {self.switch_ports}-port switches cannot join {len(leaves):,} {self.prefix}leaves; "
                "make it smaller, or raise switch_ports"
            )
        wiring.expect(2 * len(leaves) * self.uplinks)
        spines = wiring.add(f"{self.prefix}spine", pods * self.uplinks).reshape(pods, self.uplinks)
        cores = wiring.add(f"{self.prefix}core", self.uplinks * per_plane).reshape(self.uplinks, per_plane)
        wiring.link(leaves[:, None], spines[np.arange(len(leaves)) // per_pod], self.link_bps, self.medium)
        wiring.link(spines[:, :, None], cores, self.link_bps, self.medium, parallel=per_pod // per_plane)
        return cores.T.ravel()

    def _switches_above(self, lower: int, links_each: int, planes: int) -> int | None:
        """The fewest switches in each plane that take `links_each` links from each of `lower` switches."""
        for count in range(1, links_each + 1):
            spare = -(-self.spare_ports // (planes * count))
            if links_each % count == 0 and lower * links_each // count + spare <= self.switch_ports:
                return count
        return None


def leaf_of_each(wiring: Wiring, name: str, links: int, per_leaf: int) -> tuple[np.ndarray, np.ndarray]:
    """New leaves that the links fill in order, and each link's leaf."""
    wiring.expect(links)
    leaves = wiring.add(name, -(-links // per_leaf))
    return leaves, leaves[np.arange(links) // per_leaf]
