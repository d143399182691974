"""`spml pilot` and `spml answers`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from spml_core.api.lab import Lab
from spml_core.cli.common import (
    Json,
    Name,
    Writes,
    comma_list,
    print_json,
    print_table,
    tell,
    write_file,
)
from spml_core.cli.predict import RunKey
from spml_core.errors import UserError
from spml_core.tagging.answers.answer_files import Empty
from spml_core.text import to_csv

commands = typer.Typer()


@commands.command("pilot")
def choose_pilot(
    name: Name,
    size: Annotated[
        int | None, typer.Option(help="How many images. By default, up to 300.")
    ] = None,
    out: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="Write them to this CSV file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Choose images to label fully, so that each class is likely to be among them."""
    pilot = Lab().pilot(name, size)
    if out:
        write_file(out, to_csv(pilot.table))
    if as_json:
        counts = {"size": len(pilot.rows), "done": pilot.done.sum(), "held_out": pilot.held_out}
        names = pilot.table.iloc[:, 0].tolist()
        print_json(counts | {"classes_missing": pilot.classes_missing, "file_names": names})
        return
    print(pilot.describe())
    if out:
        tell(
            f"Fill in yes or no for each class, or tick those present with x. Then: "
            f"spml answers {shlex.join([name, str(out)])}"
        )
    else:
        tell("For the file to fill in, give --out FILE.")


@commands.command("answers")
def take_answers(
    name: Name,
    file: Annotated[
        Path | None,
        typer.Argument(help="A pilot or a list, filled in. Without it: what is stored."),
    ] = None,
    empty: Annotated[Empty | None, typer.Option(help="What the file's empty cells mean.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the file. Detected by default.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last file or click.")] = False,
    undo_round: Annotated[
        str | None, typer.Option(metavar="N,..", help="Take back whole rounds.")
    ] = None,
    simulate_pilot: Annotated[
        int | None, typer.Option(metavar="N", help="Answer a pilot from the known full labels.")
    ] = None,
    simulate: Annotated[
        int | None, typer.Option(metavar="N", help="Answer N questions a class from them.")
    ] = None,
    run: RunKey = None,
    out: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="Write all answers to this CSV file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take back a filled-in pilot or list of labels to check; or list, undo or export answers."""
    lab, receipt = Lab(), None
    if sum(each is not None for each in (file, undo_round, simulate_pilot, simulate)) + undo > 1:
        raise UserError("Give one at a time: a file, --undo, --undo-round or a --simulate option.")
    if file is not None:
        receipt = lab.import_answers(name, file, empty=empty, encoding=encoding)
    elif undo or undo_round is not None:
        rounds = [] if undo_round is None else comma_list("--undo-round", undo_round, int)
        receipt = lab.undo_answers(name, rounds)
    elif simulate_pilot is not None:
        receipt = lab.simulate_pilot(name, simulate_pilot)
    elif simulate is not None:
        receipt = lab.simulate_answers(name, simulate, run=run)
    if out:
        write_file(out, to_csv(lab.answers(name)))
    for note in receipt.notes if receipt else ():
        tell(note)
    total = lab.answer_totals(name)
    if as_json:
        print_json(receipt or total)
        return
    if receipt:
        print(receipt.describe())
    elif total.answers:
        print_table(lab.answer_rounds(name))
    print(total.describe())
