"""Draws for labelling. Each belongs to one experiment and, as labels do, serves the others of its name."""

from collections.abc import Iterable

from evalbench._util.codec import decode, encode
from evalbench.core.draws import Draw
from evalbench.core.results import Results
from evalbench.store import documents
from evalbench.store.database import Database

_IN_SCOPE = "label_scope = (SELECT label_scope FROM experiments WHERE key = ?)"


def save_draws(database: Database, key: int, draws: Iterable[Draw]) -> None:
    """Adds those that the experiment lacks."""
    rows = [(key, encode(document)) for document in documents.dump_draws(draws)]
    with database.transaction() as connection:
        connection.executemany("INSERT OR IGNORE INTO draws VALUES (?, ?)", rows)
        connection.execute(f"UPDATE experiments SET overview = NULL WHERE {_IN_SCOPE}", [key])


def saved_draws(database: Database, key: int, results: Results) -> list[Draw]:
    """The experiment's own, and those that others of its name made from the same trials."""
    rows = database.execute(
        f"SELECT key, draw FROM draws JOIN experiments ON experiment = key WHERE {_IN_SCOPE} ORDER BY draws.rowid",
        [key],
    )
    draws = documents.load_draws([decode(text) for _, text in rows])
    populations = {name: results.population(name) for name in results.variant_names} if draws else {}
    fitting = (
        draw
        for (owner, _), draw in zip(rows, draws, strict=True)
        if owner == key or draw.population == populations.get(draw.variant)
    )
    return list(dict.fromkeys(fitting))
