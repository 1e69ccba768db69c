import json

import pytest

from studio.errors import StudioError
from studio.inference.streams.masks import get_default_masks_path, load_masks, save_masks
from studio.inference.streams.sources import parse_source


@pytest.mark.parametrize(
    ("url", "expected_name"),
    [
        ("rtsp://admin:secret@camera.test:554/main", "rtsp://camera.test:554/main"),
        ("RTSP://admin:secret@secret@[::1]/a", "RTSP://[::1]/a"),
        ("https://secret@camera.test", "https://camera.test"),
        ("http://camera.test/a?channel=2&pwd=secret&x=1", "http://camera.test/a?channel=2&pwd=***&x=***"),
        (
            "http://camera.test:81/a?user=me@secret&pass=secret&secret",
            "http://camera.test:81/a?user=***&pass=***&***",
        ),
        ("http://camera.test/a?secret", "http://camera.test/a?***"),
        ("http://camera.test/a?src=rtsp://me:secret@b/", "http://camera.test/a?src=***"),
        ("rtsp://camera.test/user=admin_password=secret_channel=1.sdp", "rtsp://camera.test/user=***"),
        (
            "rtsp://camera.test/channel=1&password=secret?secret",
            "rtsp://camera.test/channel=1&password=***?***",
        ),
    ],
)
def test_a_stream_is_named_without_its_credentials(url, expected_name):
    source = parse_source(url)
    assert source.name == expected_name
    assert "secret" not in repr(source) and "secret" in source.location


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("rtsp://admin:secret/secret@camera.test/a", "percent-encode"),
        ("rtsp://admin:123#secret@camera.test/a", "percent-encode"),
        ("rtsp://admin:secret", "not valid"),
        ("http://camera.test:99999/?key=secret", "not valid"),
        ("admin:secret@camera.test/a", "does not exist"),
        ("camera.test/a?token=secret", "does not exist"),
        ("ftp://admin:secret@camera.test/a", "ftp:// streams are not supported"),
        ("env:SIMD3_UNSET_VARIABLE", "does not hold a source"),
        ("200", "from 0 to 99"),
        (".", "not a regular file"),
    ],
)
def test_an_invalid_source_is_reported_without_its_credentials(text, expected_message):
    with pytest.raises(StudioError, match=expected_message) as raised:
        parse_source(text)
    assert "secret" not in str(raised.value)


def test_cameras_files_and_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAMERA_URL", "rtsp://a:b@camera.test/c")
    (tmp_path / "1").touch()
    sources = map(parse_source, ["0", 1, "1", "/dev/video2", "env:CAMERA_URL"])
    assert [(source.kind, source.location) for source in sources] == [
        ("camera", "0"),
        ("camera", "1"),
        ("file", str(tmp_path / "1")),
        ("camera", "2"),
        ("stream", "rtsp://a:b@camera.test/c"),
    ]


def test_masks_are_stored_without_credentials_and_survive_a_password_change():
    save_masks(parse_source("rtsp://a:secret@camera.test/c"), [(0, 0.5, 1, 1)])
    assert json.loads(get_default_masks_path().read_text()) == {"rtsp://camera.test/c": [[0, 0.5, 1, 1]]}
    assert load_masks(parse_source("rtsp://a:other@camera.test/c")) == ((0, 0.5, 1, 1),)
    assert load_masks(parse_source("0")) == ()


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"0": [[1, 2, 3]]}', b'{"0": [[5, 5, 1, NaN]]}'])
def test_an_invalid_masks_file_is_reported(content):
    get_default_masks_path().write_bytes(content)
    with pytest.raises(StudioError, match="is not a masks file"):
        load_masks(parse_source("0"))
