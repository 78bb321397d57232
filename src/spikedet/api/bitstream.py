"""`bitstream`."""

import dataclasses
from pathlib import Path

from spikedet.hw.board.bitstream import BITSTREAM_FILE, TARGET_FILE, Bitstream, build_bitstream
from spikedet.hw.board.top import board_target
from spikedet.report.files import write_json
from spikedet.runtime.model_files import files_behind
from spikedet.spec.board import find_board
from spikedet.spec.target import Target, load_target
from spikedet.support import guard
from spikedet.support.files import File
from spikedet.support.progress import Progress, no_progress


def bitstream(
    board: str,
    output: File,
    *,
    target: Target | File | None = None,
    seed: int = 1,
    json: File | None = None,
    progress: Progress = no_progress,
) -> Bitstream:
    """Build a board's bitstream in the folder `output`. `target` chooses the core and the clock."""
    chosen, folder = find_board(board), Path(output)
    written = [
        (folder / BITSTREAM_FILE, guard.BITSTREAM),
        (folder / TARGET_FILE, guard.SETTINGS),
        (json, guard.RESULTS),
    ]
    with guard.guarded(written, files_behind([target])):
        fitted = board_target(chosen, load_target(target or chosen.name))
        result = build_bitstream(chosen, fitted, folder, seed, progress)
        if json:
            write_json(json, dataclasses.asdict(result))
    return result
