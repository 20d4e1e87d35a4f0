"""`paprika extract` against the encoder alone, on a generated 640x360, 30 frames/s H.264 video."""

from pathlib import Path

import av
import numpy as np

from benchmarks.harness import Timed, median_seconds, paprika, report
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.settings.schema import DEFAULT_ENCODER, Encoder

FRAMES_PER_SEGMENT = 288  # 9.6 s
SEGMENTS = 12


def write_video(path: Path, segments: int) -> None:
    """One segment of a drifting texture, repeated without encoding it again."""
    texture = np.random.default_rng(0).integers(0, 255, (45, 80, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    once = path.with_suffix(".tmp")
    with av.open(str(once), "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, width=640, height=360, bit_rate=700_000)
        for number in range(FRAMES_PER_SEGMENT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, number, 1))))
        container.mux(stream.encode())
    with av.open(str(path), "w") as target:
        for repeat in range(segments):
            with av.open(str(once)) as source:
                if not repeat:
                    copy = target.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = round(repeat * FRAMES_PER_SEGMENT / 30 / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                    target.mux(packet)
    once.unlink()


def extraction(folder: Path) -> None:
    def extract(segments: int) -> Timed:
        videos = folder / str(segments)
        videos.mkdir()
        write_video(videos / "a.mp4", segments)
        (videos / "b.mp4").write_bytes((videos / "a.mp4").read_bytes() + bytes(8))  # a copy would be skipped
        (videos / "config.yaml").write_text("output: ../out\ncorpus: {video_folder: .}")
        return paprika("extract", videos / "config.yaml")

    encoder = load_encoder(DEFAULT_ENCODER)
    clips = np.zeros((Encoder().batch_size, encoder.frames, encoder.size, encoder.size, 3), np.uint8)
    bare = len(clips) / median_seconds(lambda: encoder.encode_video(clips), 3)
    short, long = extract(SEGMENTS), extract(5 * SEGMENTS)
    rate = 2 * 4 * SEGMENTS / (long.seconds - short.seconds)
    report(
        f"Extraction with {DEFAULT_ENCODER}",
        f"{rate / bare:.0%} of the bare encoder",
        f"{rate:.2f} against {bare:.2f} segments/s",
    )
    report(
        "Its memory, 2 to 10 minutes of video",
        f"{long.worker_bytes / short.worker_bytes - 1:+.0%}",
        f"{long.worker_bytes / 1e6:.0f} MB an actor",
    )
