"""`spml labels`, and the bias options that other commands share."""

from typing import Annotated

import typer

commands = typer.Typer()

FrequencySource = Annotated[
    str | None,
    typer.Option(
        "--frequency-source",
        help="Where semantic takes f_i from: spotting, table or captions. "
        "By default, the first of these that the dataset has.",
    ),
]
SizeExponent = Annotated[
    float, typer.Option("--size-exponent", help="a in custom's weight, area^a / distance^b.")
]
DistanceExponent = Annotated[
    float, typer.Option("--distance-exponent", help="b in custom's weight, area^a / distance^b.")
]
