"""The types that generated columns may have, and how to make values of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DataType:
    """A SQL type with a family of values.

    In `template`, each {n} gives a different value. Each {v} gives an equal value, spelled
    with other bytes where the type allows that.
    """

    name: str
    template: str
    collation: str = ""
    wider: str = ""  # another type that "=" accepts beside this one

    @property
    def declaration(self) -> str:
        return f"{self.name} COLLATE {self.collation}" if self.collation else self.name

    def value(self, number: str, spelling: str = "0") -> str:
        """The value that two integer SQL expressions stand for, as a SQL expression."""
        body = self.template.format(n=f"({number})", v=f"({spelling})")
        return f"({body})::{self.name}"


EITHER_CASE = "CASE {v} % 2 WHEN 0 THEN 'key' ELSE 'KEY' END || {n}"
MOMENT = "timestamptz '2024-03-01 12:00Z' + {n} * interval '7 hours'"

INT = DataType("int", "{n}", wider="bigint")
BOOL = DataType("bool", "{n} > 0")
TEXT = DataType("text", "'k:\"' || {n} || ', (é'", wider="varchar")
ENUM = DataType("mood", "(enum_range(NULL::mood))[1 + {n} % 4]")

# One value in eight is long enough to be compressed or stored out of line.
TOASTED = DataType("text", "repeat(md5({n}::text), CASE {n} % 8 WHEN 0 THEN 150 ELSE 1 END)")
BULKY = DataType("text", "repeat(md5({n}::text), 20 + {n} % 7 * {n} % 11 * 30)")

# Ordered by {n}, so that they can bound a range partition.
RANGE_KEYS = (
    INT,
    DataType("smallint", "{n} - 3", wider="int"),
    DataType("bigint", "{n}::bigint << 31", wider="numeric"),
    DataType("numeric", "round({n} / 2.0, 1 + {v} % 3)"),
    DataType("float8", "CASE WHEN {n} = 0 AND {v} % 2 = 1 THEN '-0' ELSE {n}::float8 / 4 END"),
    DataType("timestamptz", MOMENT),
    DataType("date", "date '2024-01-01' + {n}", wider="timestamp"),
    DataType("interval", "{n} * CASE {v} % 2 WHEN 0 THEN interval '1 day' ELSE '24 hours' END"),
)

KEYS = RANGE_KEYS + (
    TEXT,
    DataType("text", "chr(65 + {n} % 2 * 32) || {n}", collation="worldly"),
    DataType("text", EITHER_CASE, collation="caseless"),
    DataType("citext", EITHER_CASE),
    DataType("bpchar", "'c' || {n} || repeat(' ', {v} % 2)"),
    DataType("uuid", "md5({n}::text)"),
    DataType("bytea", "int4send({n})"),
)

SORTABLE = KEYS + (ENUM,)

# Most of these print differently under different settings.
PAYLOADS = (
    TOASTED,
    ENUM,
    DataType("timestamptz", MOMENT),
    DataType("timestamptz[]", f"ARRAY[{MOMENT}, NULL]"),
    DataType("tstzrange", f"tstzrange({MOMENT}, NULL)"),
    DataType("stamped", f"ROW({MOMENT}, {ENUM.template})"),
    DataType("float8", "{n}::float8 / 7"),
    DataType("float4", "CASE {n} % 9 WHEN 0 THEN 'NaN' ELSE {n} / 3.0 END"),
    DataType("point", "point({n} / 7.0, 1)"),
    DataType("interval", "{n} * interval '25 hours 1 day'"),
    DataType("bytea", "int4send({n})"),
    DataType("jsonb", "jsonb_build_object('n', {n}, 'text', E'\"\\n')"),
    DataType("positive", "{n} + 1"),
)

DEFINITIONS = (
    """DO $$ BEGIN
        IF EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') THEN
            CREATE COLLATION worldly FROM "und-x-icu";
            CREATE COLLATION caseless
                (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        ELSE
            CREATE COLLATION worldly FROM "C";
            CREATE COLLATION caseless FROM "C";
        END IF;
    END $$""",
    "CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad', 'wild')",
    "CREATE TYPE stamped AS (at timestamptz, mood mood)",
    "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
)
