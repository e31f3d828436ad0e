"""Draws for labelling. Each belongs to one experiment and, as labels do, serves the others of its name."""

from collections.abc import Iterable
from dataclasses import replace

from evalbench._util.codec import decode, encode
from evalbench.core.draws import Draw, PairDraw
from evalbench.core.results import Results
from evalbench.store import documents
from evalbench.store.database import Database

_IN_SCOPE = "label_scope = (SELECT label_scope FROM experiments WHERE key = ?)"


def save_draws(database: Database, key: int, draws: Iterable[Draw], pair_draws: Iterable[PairDraw]) -> None:
    """Adds those that the experiment lacks."""
    rows = [(key, "outputs", encode(document)) for document in documents.dump_draws(draws)]
    rows += [(key, "pairs", encode(document)) for document in documents.dump_pair_draws(pair_draws)]
    with database.transaction() as connection:
        connection.executemany("INSERT OR IGNORE INTO draws VALUES (?, ?, ?)", rows)
        connection.execute(f"UPDATE experiments SET overview = NULL WHERE {_IN_SCOPE}", [key])


def with_draws(database: Database, key: int, results: Results) -> Results:
    """The experiment's own, and those that others of its name made from the same trials, or made of pairs."""
    rows = database.execute(
        f"SELECT key, kind, draw FROM draws JOIN experiments ON experiment = key WHERE {_IN_SCOPE} "
        "ORDER BY draws.rowid",
        [key],
    )
    saved = [(owner, kind, decode(text)) for owner, kind, text in rows]
    pair_draws = documents.load_pair_draws([one for _, kind, one in saved if kind == "pairs"])
    singles = [(owner, one) for owner, kind, one in saved if kind == "outputs"]
    draws = documents.load_draws([one for _, one in singles])
    has_others = any(owner != key for owner, _ in singles)
    populations = {name: results.population(name) for name in results.variant_names} if has_others else {}
    fitting = (
        draw
        for (owner, _), draw in zip(singles, draws, strict=True)
        if owner == key or draw.population == populations.get(draw.variant)
    )
    return replace(results, draws=list(dict.fromkeys(fitting)), pair_draws=list(dict.fromkeys(pair_draws)))
