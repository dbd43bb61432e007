"""How much of a full store holds entries."""

from collections.abc import Sequence

from store import bytes_per_row, shift_sizes

from .server import new_server

SHIFTS = [100, 20_000, 100]


def report(sizes: Sequence[int]) -> None:
    print(f"{'store':>8}{'bytes per 343-byte row':>24}", *(f"{f'live at {n}':>14}" for n in SHIFTS))
    for megabytes in sizes:
        with new_server(megabytes * 1024) as cluster, cluster.connect() as session:
            density = bytes_per_row(session, "posts", 343)
            shares = (f"{share:14.1%}" for share in shift_sizes(session, SHIFTS))
            print(f"{megabytes:6}MB{density:24.1f}", *shares)
