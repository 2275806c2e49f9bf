"""Markdown tables, printed a row at a time."""


class Table:
    def __init__(self, *header: str) -> None:
        self.row(*header)
        self.row(*["---"] * len(header))

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)


def rate(per_second: float) -> str:
    scale, suffix = next(
        unit for unit in ((1e6, "M"), (1e3, "k"), (1, "")) if per_second >= unit[0] or unit[0] == 1
    )
    return f"{float(f'{per_second / scale:.3g}'):g}{suffix}"


def verdict(target: str, met: object) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"
