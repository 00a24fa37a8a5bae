"""Tables that print a row at a time, as results arrive."""


class Table:
    def __init__(self, title: str, name_width: int, *headings: str) -> None:
        self.widths = [name_width, *(max(len(heading), 7) for heading in headings[1:])]
        print(f"\n{title}")
        self.row(*headings)

    def row(self, name: str, *cells: str) -> None:
        padded = (cell.rjust(width) for cell, width in zip(cells, self.widths[1:], strict=False))
        print("  ".join([name.ljust(self.widths[0]), *padded]).rstrip(), flush=True)
