"""A benchmark's measurements and limits, as Markdown that also reads well in a terminal."""

from dataclasses import dataclass, field


def table(rows: list[list[str]]) -> str:
    """The first row holds the titles."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.2 else f"{seconds * 1000:.{1 if seconds >= 0.01 else 2}f} ms"


@dataclass
class Limit:
    what: str
    value: float
    most: float
    unit: str = "×"

    def holds(self) -> bool:
        return self.value <= self.most

    def row(self) -> list[str]:
        verdict = "met" if self.holds() else "**missed**"
        return [self.what, f"{self.value:.2f} {self.unit}", f"{self.most:g} {self.unit}", verdict]


@dataclass
class Report:
    rows: list[list[str]]
    limits: list[Limit] = field(default_factory=list)

    def markdown(self) -> str:
        limits = [["figure", "measured", "at most", ""], *(limit.row() for limit in self.limits)]
        return table(self.rows) + (f"\n{table(limits)}" if self.limits else "")
