"""What the generators hand to a session.

A script is drawn whole before any of it runs, so a session's statements depend on the seed
alone, never on which of them succeeded.
"""

from dataclasses import dataclass
from enum import Enum, auto

from .reads import Read


class Refusal(Enum):
    """What to do when a statement meets a deadlock, a timeout or a constraint."""

    ABANDON_SCRIPT = auto()
    REPEAT = auto()
    GO_ON = auto()


@dataclass(frozen=True)
class Step:
    sql: str
    # Set if the statement returns what this read's comparing function found.
    read: Read | None = None
    selects: int = 0
    # Tables whose SELECT this statement changes without waiting for their readers.
    unsettles: tuple[str, ...] = ()
    if_refused: Refusal = Refusal.ABANDON_SCRIPT
    # Any row that the statement returns is a finding.
    expect_no_rows: bool = False
    pause: float = 0.0


# In Step.unsettles, beside the tables: the statement changes the rights of a role.
ROLES = "the roles"

Script = list[Step]
