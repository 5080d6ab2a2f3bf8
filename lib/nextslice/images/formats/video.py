"""Video, through PyAV. Its frames are the slices of one volume."""

from pathlib import Path

import numpy as np

from nextslice.arrays import Array
from nextslice.errors import TooLargeError, UserError
from nextslice.images.image import Image, Layout, SizeCheck, loop_grid

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
# FFmpeg goes by a file's content, and would follow a playlist to any other file or address.
OPTIONS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegvideo,asf", "protocol_whitelist": "none"}


def read(path: Path, check: SizeCheck) -> Image:
    import av
    from av.video.reformatter import Interpolation

    # Labels are bound to a hash of the pixels, so the colours must come out alike on every processor.
    exact = Interpolation.BILINEAR | Interpolation.BITEXACT | Interpolation.ACCURATE_RND
    frames: list[Array] = []
    with path.open("rb") as file, av.open(file, "r", options=OPTIONS) as container:
        if not container.streams.video:
            raise UserError("it holds no video")
        stream = container.streams.video[0]
        # Anamorphic video is stored squeezed, and says how much wider than tall its pixels are.
        pixel_width = float(stream.sample_aspect_ratio or 1)
        quarter_turns = 0
        try:
            check((3, stream.width, stream.height, stream.frames or 1), 1)
            for frame in container.decode(stream):
                check((3, frame.width, frame.height, len(frames) + 1), 1)
                pixels = frame.reformat(format="rgb24", interpolation=exact).to_ndarray()
                quarter_turns = round(frame.rotation / 90)
                frames.append(np.rot90(pixels, quarter_turns))
        except TooLargeError as error:
            raise TooLargeError(
                f"{error}; cut it into clips, or save some frames: ffmpeg -i VIDEO -vf fps=1 frame_%05d.png"
            ) from None
    voxels = np.stack(frames).transpose(3, 2, 1, 0)
    grid = loop_grid(voxels.shape[1:], (1, pixel_width) if quarter_turns % 2 else (pixel_width, 1))
    return Image(voxels, Layout(format="nrrd", grid=grid, has_position=False, is_converted=True))
