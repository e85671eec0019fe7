"""`BipedalWalker-v2`."""

from __future__ import annotations

from typing import Any

from gym.envs import box2d


class BipedalWalker(box2d.BipedalWalker):
    """Unlike v3's, its lidar reports the first ground that Box2D finds, and not the nearest."""

    def reset(self, **options: Any) -> object:
        """Start an episode."""
        observation = super().reset(**options)
        type(self.lidar[0]).ReportFixture = _report
        return observation


def _report(ray: Any, fixture: Any, point: object, normal: object, fraction: float) -> int:
    if not fixture.filterData.categoryBits & 1:
        return 1
    ray.p2, ray.fraction = point, fraction
    return 0
