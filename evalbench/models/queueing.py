"""Noticing a server that answers one call at a time and silently queues the rest, as Ollama does by default."""

from time import perf_counter

_SHORTEST_ANSWER = 0.02
_ODDS_AGAINST_CHANCE = 100


class Queueing:
    """Such a server answers in the order of sending, never two at once, and a call takes longer for each one ahead.

    A call's own time then starts when the one before it is answered. One answer out of turn ends the theory.
    """

    def __init__(self) -> None:
        self.is_serial = False
        self._sent: dict[object, float] = {}
        self._is_in_turn, self._odds = True, 1
        self._first_seconds: float | None = None
        self._last_answer = 0.0

    def sent(self, call: object) -> None:
        if not self._sent:
            self._is_in_turn, self._odds, self._first_seconds = True, 1, None
        self._sent[call] = perf_counter()

    def seconds_so_far(self, call: object) -> float | None:
        """For timeouts, so a call gets the benefit of the doubt. `None` unless it is under way."""
        if (sent := self._sent.get(call)) is None:
            return None
        return perf_counter() - (max(sent, self._last_answer) if self._is_in_turn else sent)

    def answered(self, call: object) -> float:
        """The seconds that the server spent on it."""
        now, sent, is_oldest = perf_counter(), self._sent[call], next(iter(self._sent)) is call
        seconds, own, was_behind = now - sent, now - max(sent, self._last_answer), sent < self._last_answer
        if not is_oldest or (was_behind and own < _SHORTEST_ANSWER):
            self.is_serial = self._is_in_turn = False
        elif self._is_in_turn:
            self._odds = min(self._odds * len(self._sent), _ODDS_AGAINST_CHANCE)
            self._first_seconds = self._first_seconds or seconds
            has_grown = was_behind and seconds - self._first_seconds > 0.8 * own
            self.is_serial |= has_grown and self._odds == _ODDS_AGAINST_CHANCE
        self._last_answer = now
        return own if self.is_serial else seconds

    def ended(self, call: object) -> None:
        del self._sent[call]
