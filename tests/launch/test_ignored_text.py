from samebits.launch.capture.ignored_text import without_ignored


def test_a_result_keeps_characters_that_were_also_printed_as_ignored():
    printed = [(["loss 7 ", "of 9\n"], False), (["7"], True), (["done\n"], False)]
    assert without_ignored(b"loss 7 of 9\n7done\n", printed) == b"loss 7 of 9\ndone\n"


def test_writes_that_another_thread_came_between_are_each_taken_once():
    printed = [(["a\n"], False), (["b\n"], False), (["<é>", "<é>"], True)]
    assert without_ignored("<é>a\n<é>b\n<é>".encode() + b"\xff", printed) == "a\nb\n<é>".encode() + b"\xff"
