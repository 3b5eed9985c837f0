"""Gives the lines of an output, as they are to be compared."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

from xxhash import xxh3_64, xxh3_64_intdigest

from samebits.outputs import decoding
from samebits.outputs.labels import Context
from samebits.outputs.lines import Numbered, masked_lines
from samebits.outputs.masks import MARK, Masker
from samebits.outputs.output import Kind, Output, Outputs, Printed
from samebits.outputs.progress_bars import WithoutBars
from samebits.trace.reader import Site

_MOST_CHARACTERS = 1 << 23


def lines_of(output: Output, masker: Masker) -> WithoutBars:
    def read() -> Iterator[str]:
        with output.open() as file:
            if output.is_decoded or output.kind is Kind.VALUE:
                yield from (line.decode(errors="surrogateescape") for line in file)
            else:
                yield from decoding.lines_of(file, masker)

    return WithoutBars(read())


def is_packed(output: Output) -> bool:
    """Whether an output is a file that is no plain text, such as an archive."""
    with output.open() as file:
        return output.is_decoded or (output.kind is Kind.FILE and not decoding.is_text(file.read(decoding.START)))


def context_of(output: Output, with_first_line: bool = False) -> Context:
    """What is known of an output's numbers before its lines are read. Lines out of order need their heading first."""
    stem = os.path.splitext(os.path.basename(output.name))[0]
    context = Context(stem if output.kind is Kind.FILE else "")
    context.see(output.heading or "")
    if with_first_line:
        with output.open() as file:
            context.see(file.readline(decoding.START).decode(errors="replace"))
    return context


def in_fixed_order(lines: Iterable[Numbered], masker: Masker) -> list[Numbered]:
    """The lines in an order that their bookkeeping does not change."""
    lines = list(lines)
    keys = masked_lines((line for _, line in lines), masker, Context(""), by_value=True)
    return [line for _, line in sorted(zip(keys, lines, strict=True))]


def by_writer(printed: list[Printed], masker: Masker) -> list[Numbered]:
    """What was printed, with each writer's lines together and in order, and then those of all pools' workers."""
    texts, pooled = defaultdict[str, list[Numbered]](list), list[Numbered]()
    for number, entry in enumerate(printed):
        lines = WithoutBars(f"{line}\n" for line in entry.text.removesuffix("\n").split("\n"))
        # The numbers only have to tell the lines apart.
        (pooled if entry.is_pooled else texts[entry.writer]).extend(enumerate(lines, number << 20))
    return [line for writer in sorted(texts) for line in texts[writer]] + in_fixed_order(pooled, masker)


def where_printed(line: str, printed: list[Printed]) -> Site | None:
    """The user's line that printed this text as a line of its own, or else as part of one."""
    whole = (entry.site for entry in printed if line in entry.text and line in entry.text.splitlines())
    partly = (entry.site for entry in printed if line in entry.text)
    return next(chain(whole, partly), None)


def masked_digests(output: Output, run: Outputs, masker: Masker) -> tuple[str, ...]:
    """Digests of an output without its bookkeeping. Two runs agree on the output if they have one in common.

    An output with too much text has none, since the user waits for this at the end of a job.
    """
    sizes = accumulate(map(len, lines_of(output, masker)))
    if any(size > _MOST_CHARACTERS for size in sizes):
        return ()
    found = []
    for by_value in (False, True):
        ordered, unordered, has_blanks = xxh3_64(), 0, False
        for line in masked_lines(lines_of(output, masker), masker, context_of(output), by_value):
            data = line.encode(errors="surrogatepass") + b"\n"
            ordered.update(data)
            unordered += xxh3_64_intdigest(data)
            has_blanks = has_blanks or bool(MARK.search(line))
        if not has_blanks:
            # Only a table whose numbers are bookkeeping may differ in its padding.
            ordered.reset()
            for line in lines_of(output, masker):
                ordered.update(line.encode(errors="surrogatepass"))
        found.append(ordered.hexdigest())
        if not output.is_shared:
            continue
        digest = xxh3_64(b"" if output.kind is Kind.STDOUT and run.is_all_printed else str(unordered).encode())
        if output.kind is Kind.STDOUT and not run.is_printed_cut:
            lines = (line for _, line in by_writer(run.printed, masker))
            digest.update("\n".join(masked_lines(lines, masker, Context(""), by_value)).encode(errors="surrogatepass"))
        found.append(digest.hexdigest())
    return tuple(dict.fromkeys(found))
