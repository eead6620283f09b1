"""A SELECT under construction. Few are nested, since planning time in DuckDB grows with each nested column."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .protos import Slot


def name(slot: Slot) -> str:
    """Unique in the statement, so that no reference needs a table's name, however deeply it is correlated."""
    return f"c{slot.id}"


@dataclass(frozen=True)
class Relation:
    """Each of `slots` is either computed here, or a column of `source`."""

    source: str
    slots: Iterable[Slot]
    computed: dict[Slot, str] = field(default_factory=dict)
    where: str = ""
    suffix: str = ""

    @staticmethod
    def by_position(source: str, slots: list[Slot]) -> Relation:
        names = f"({', '.join(map(name, slots))})" if slots else ""
        return Relation(f"{source} AS r{slots[0].id if slots else ''}{names}", slots)

    def rest(self) -> str:
        """All that follows the select list."""
        return f"FROM {self.source}{f' WHERE {self.where}' if self.where else ''} {self.suffix}"

    def select(self, slots: Iterable[Slot]) -> str:
        """In columns w0, w1 and so on."""
        items = [f"{self.computed.get(slot) or name(slot)} AS w{i}" for i, slot in enumerate(slots)]
        return f"SELECT {', '.join(items) or 'true'} {self.rest()}"

    def item(self, *extra: str) -> str:
        """As one item of a FROM clause, perhaps with more columns."""
        if not (self.computed or self.where or self.suffix or extra):
            return self.source
        items = [
            f"{self.computed[s]} AS {name(s)}" if s in self.computed else name(s) for s in dict.fromkeys(self.slots)
        ]
        return f"(SELECT {', '.join([*items, *extra]) or 'true'} {self.rest()})"

    def plain(self) -> Relation:
        """With every slot a column, so that expressions can be put on top."""
        return Relation(self.item(), self.slots) if self.computed or self.suffix else self

    def then(self, slots: Iterable[Slot], computed: dict[Slot, str] | None = None, suffix: str = "") -> Relation:
        if not computed and not suffix:
            return replace(self, slots=slots)
        return replace(self.plain(), slots=slots, computed=computed or {}, suffix=suffix)

    def filtered(self, condition: str) -> Relation:
        plain = self.plain()
        return replace(plain, where=f"{plain.where} AND {condition}" if plain.where else condition)
