"""Subtitle files as downloaders, speech recognizers and editors write them."""

import numpy as np
import pytest
from support import shared

from ray_paprika.readers import subtitles

SUBTITLES = {
    "v.csv": "start,end,text\n1,4,boil it\n9,31.5,pour\n",
    "v.json": '{"start": [1, 9], "end": [4, 31.5], "text": ["boil it", "pour"]}',
    "v.srt": "\ufeff1\r\n00:00:01,000 --> 00:00:04,000 \r\nboil\r\nit\r\n\r\n"
    "2\r\n00:00:09,000 --> 00:00:31,500\r\npour",
    "v.en.vtt": "WEBVTT\n\n00:01.000 --> 00:04.000\n<i>boil it</i>\n\n00:09.000 --> 00:31.500\npour\n",
}


@pytest.mark.parametrize("name", SUBTITLES)
def test_subtitles_are_matched_by_time_whatever_their_length(tmp_path, name):
    (tmp_path / name).write_bytes(SUBTITLES[name].encode())
    cues = subtitles.read_cues(str(tmp_path / subtitles.find_subtitles(str(tmp_path))["v"].name))
    assert subtitles.spoken_during(cues, np.array([[0, 10]])) == ["boil it pour"]
    assert subtitles.spoken_during(cues, np.array([[0, 5], [5, 40], [40, 50]])) == ["boil it", "pour", ""]


def test_real_subtitles():
    assert all(len(subtitles.read_cues(str(path))) > 5 for path in shared("subtitles").iterdir())
