"""The pictures and the video that `run` draws its predictions on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spikedet.report import picture
from spikedet.report.video import check_video, video_stream
from spikedet.runtime.loop import ItemResult
from spikedet.support.errors import SpikedetError
from spikedet.support.files import File
from spikedet.sw.sources.source import Inputs, Shape


def picture_files(inputs: Inputs, folder: File | None, ending: str) -> dict[str, Path]:
    """Name a file for each image, by the image's name. They are numbered if images in different folders share one."""
    if not folder:
        return {}
    if any(source.film for source in inputs.sources):
        raise SpikedetError("A recording or a video has many pictures. Ask for --video in place of --pictures.")
    stems = {source.name: Path(source.name).stem for source in inputs.sources if source.still}
    distinct = len(set(map(str.casefold, stems.values()))) == len(stems)
    return {
        name: Path(folder, f"{'' if distinct else f'{number}_'}{stem}_{ending}.png")
        for number, (name, stem) in enumerate(stems.items())
    }


@contextmanager
def drawing(
    inputs: Inputs, shape: Shape, files: dict[str, Path], masks: dict[str, Path], video: File | None
) -> Iterator[Callable[[ItemResult], None]]:
    """Yield a function that draws each result into its file, or into the video."""
    with ExitStack() as stack:
        if video:
            film = inputs.sources[0].film
            if len(inputs.sources) > 1 or not film:
                raise SpikedetError(
                    "A video is made of one recording or one video. Give just one, or ask for --pictures."
                )
            check_video(Path(video), inputs.count(shape), film[1])
            show = stack.enter_context(video_stream(Path(video), film[0]))

        def draw(result: ItemResult) -> None:
            if result.item.name in masks:
                picture.write_png(masks[result.item.name], result.prediction.class_map)
            if result.item.picture and (video or files):
                drawn = picture.draw(result.item.picture(), result.prediction)
                show(drawn) if video else picture.write_png(files[result.item.name], drawn)

        yield draw
