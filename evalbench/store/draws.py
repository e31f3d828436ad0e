"""Draws for labelling. Each is saved in one experiment's header and, as labels do, serves others of its name."""

from collections.abc import Iterable

from evalbench._util.codec import decode, encode
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.types.draws import Draw
from evalbench.types.results import Results


def save_draws(database: Database, key: int, draws: Iterable[Draw]) -> None:
    """Adds those that the experiment lacks."""
    with database.transaction() as connection:
        [(name, text)] = connection.execute("SELECT name, header FROM experiments WHERE key = ?", [key])
        header = decode(text)
        known = documents.load_draws(header.get("draws", []))
        header["draws"] = documents.dump_draws(dict.fromkeys([*known, *draws]))
        connection.execute("UPDATE experiments SET header = ? WHERE key = ?", [encode(header), key])
        connection.execute("UPDATE experiments SET overview = NULL WHERE name = ?", [name])


def saved_draws(database: Database, key: int, results: Results) -> list[Draw]:
    """The experiment's own, and those that others of its name made from the same trials."""
    rows = database.execute(
        "SELECT key, json_extract(header, '$.draws') FROM experiments WHERE name = ? AND json_valid(header) "
        "ORDER BY key",
        [results.name],
    )
    draws = [(owner, draw) for owner, text in rows if text for draw in documents.load_draws(decode(text))]
    populations = {name: results.population(name) for name in results.variant_names} if draws else {}
    fitting = (draw for owner, draw in draws if owner == key or draw.population == populations.get(draw.variant))
    return list(dict.fromkeys(fitting))
