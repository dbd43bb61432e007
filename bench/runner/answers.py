"""Checks that the sides of a line answer alike, so that equal work is being compared."""

import json
from collections.abc import Mapping, Sequence
from itertools import product

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from .model import BenchError, Request, Side
from .servers import Servers, speaks_resp

JSON_TYPE = psycopg.postgres.types["json"].oid
SAMPLE_REQUESTS = 5


def sample(requests: Sequence[Request]) -> list[Request]:
    """The first few requests for each statement."""
    chosen: list[Request] = []
    for statement in sorted({request.statement for request in requests}):
        own = [request for request in requests if request.statement == statement]
        chosen += own[:SAMPLE_REQUESTS]
    return chosen


def cell(result: PGresult, row: int, column: int) -> object:
    """JSON is parsed, since json_agg and hotcache put spaces in different places."""
    value = result.get_value(row, column)
    if value is not None and result.ftype(column) == JSON_TYPE:
        return json.loads(value, object_pairs_hook=list, parse_float=str)
    return value


def sql_answer(connection: psycopg.Connection[object], statement: str, request: Request) -> object:
    params = [str(param).encode() for param in request.params]
    result = connection.pgconn.exec_params(statement.encode(), params)
    if result.status == ExecStatus.FATAL_ERROR:
        raise BenchError(f"{statement}\n{result.error_message.decode()}")
    if (result.command_tuples or 0) == 0:
        raise BenchError(f"{statement}\nfinds no row for {request.params}")
    cells = product(range(result.ntuples), range(result.nfields))
    return result.command_status, [cell(result, row, column) for row, column in cells]


def answers(servers: Servers, side: Side, requests: Sequence[Request]) -> list[object]:
    if speaks_resp(side):
        with servers.resp_client(side.server) as client:
            return [client.execute_command(side.statements[n], *params) for params, n in requests]
    with psycopg.connect(servers.conninfo(side), password=servers.password) as connection:
        return [sql_answer(connection, side.statements[r.statement], r) for r in requests]


def check_alike(servers: Servers, sides: Mapping[str, Side], requests: Sequence[Request]) -> None:
    """Writes among the requests are committed, on every side."""
    chosen = sample(requests)
    (first, expected), *others = ((n, answers(servers, side, chosen)) for n, side in sides.items())
    for other, given in others:
        for request, one, another in zip(chosen, expected, given):
            if one != another:
                raise BenchError(
                    f"the answers to {request!s:.200} differ\n"
                    f"{first}: {one!s:.1000}\n{other}: {another!s:.1000}"
                )
