"""Where do runs first differ? `locate` follows the user's lines, and `audit` replays kernels and operations."""

from workbench.locating.audit import audit
from workbench.locating.audit_result import Audit
from workbench.locating.locate import locate
from workbench.locating.location import Location

__all__ = ["Audit", "Location", "audit", "locate"]
