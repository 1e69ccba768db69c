from studio.cli.output import escape_line, escape_text
from studio.review.editor import Editor
from tests.clips import add_clip, make_frame_boxes

AUTHOR = "\x1b[2Jfirst\nsecond\x07"


def test_only_control_characters_are_escaped():
    assert escape_text("é 鳥\\\x1b\r\x9b\x7f\u202e\nnext") == "é 鳥\\\\x1b\\r\\x9b\\x7f\\u202e\nnext"
    assert escape_line("a\nb") == "a\\nb"


def test_history_prints_an_author_as_one_escaped_line_and_json_keeps_it(simd3, project):
    add_clip(project, "clip", make_frame_boxes(1))
    Editor(project, AUTHOR).delete([1])
    [line] = simd3("history", project.directory).splitlines()
    assert line.isprintable() and "\\x1b[2Jfirst\\nsecond\\x07" in line
    assert simd3("history", project.directory, "--json")[0]["author"] == AUTHOR


def test_error_messages_are_escaped(simd3, project):
    assert "\\x1b[2J" in simd3("stats", project.directory, "--source", "\x1b[2J", status=1)
    assert "\x1b" not in simd3("stats", "--\x1b[2J", status=2)
