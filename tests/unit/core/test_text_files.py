"""Text files in the encodings in which editors save them."""

from pathlib import Path

import pytest

import rlhf
from rlhf.core.text_files import read_text


def write_file(name, text, encoding):
    Path(name).write_text(text, encoding=encoding, newline="\r\n")
    return Path(name)


@pytest.mark.parametrize("text", ['goal = "Ωmega"', "ß→∞", "李雷", "# encoding: cp1252\né"])
def test_valid_utf8_is_never_decoded_as_windows_1252(text):
    assert read_text(write_file("text.txt", text, "utf-8"), 100) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Я согласен участвовать в исследовании", "cp1251"),
        ("研究に参加することに同意します", "shift_jis"),
        ("No byte-order mark", "utf-16-le"),
    ],
)
def test_unsupported_encoding_is_rejected(text, encoding):
    with pytest.raises(rlhf.UserError, match=r"text\.txt is not text in UTF-8"):
        read_text(write_file("text.txt", text, encoding), 100)
