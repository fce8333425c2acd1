"""Convert a text file to UTF-8. chardet detects the encoding, and Python's codecs decode it."""

import codecs
import re
from pathlib import Path

from nearleaf.errors import InputError
from nearleaf.io.options import is_encoding

BLOCK_BYTES = 1 << 18

_WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CANDIDATE_ENCODINGS = ("cp1252", "gb18030", "cp1250", "cp1251", "big5", "cp932", "cp949", *_WIDE_ENCODINGS)
_WORD_SEPARATOR = re.compile(rb'[\s,;"]')  # never part of a multibyte character, except in the wide encodings


def detect_encoding(path: Path, source_name: str, training_encoding: str | None) -> str | None:
    """Return the encoding of a text file, or None if all of it is valid UTF-8."""
    if (sample := _find_non_utf8_block(path)) is None:
        return None
    if b"\0" not in sample and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # chardet models prose, so its input is the distinct non-ASCII words, without thousands of numeric fields.
        sample = b" ".join(word for word in dict.fromkeys(_WORD_SEPARATOR.split(sample)) if not word.isascii()) + b"\n"
        text = sample.decode(errors="replace")
        if len(re.findall("[^\0-\x7f]", text)) >= 4 * text.count("\ufffd"):
            return "utf-8"  # but corrupt: `transcode_to_utf8` reports the line, where another encoding would garble it
        if is_encoding(encoding := training_encoding or "") and "\ufffd" not in sample.decode(encoding, "replace"):
            return encoding

    import chardet

    if detected := chardet.detect(sample, include_encodings=_CANDIDATE_ENCODINGS, compat_names=False)["encoding"]:
        return detected
    raise InputError(f"{source_name} is not text, a workbook, Parquet or a NumPy file. If it is text, use `encoding=`.")


def _find_non_utf8_block(path: Path) -> bytes | None:
    """Return the first block of whole lines that is not UTF-8, or None."""
    with path.open("rb") as file:
        block = file.read(BLOCK_BYTES)
        if 4 * block.count(0) > len(block):  # ASCII characters in UTF-16, which are also valid UTF-8
            return block
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                if not block.isascii() or decoder.getstate()[0]:
                    decoder.decode(block + file.readline(BLOCK_BYTES))
                block = file.read(BLOCK_BYTES)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return error.object
    return None


def transcode_to_utf8(path: Path, encoding: str, output_path: Path, source_name: str) -> None:
    line_number = 1
    with path.open("rb") as file, output_path.open("wb") as output:
        try:
            for text in codecs.iterdecode(iter(lambda: file.read(BLOCK_BYTES), b""), encoding):
                line_number += text.count("\n")
                output.write(text.encode(errors="replace"))
        except UnicodeError as error:
            valid_prefix = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line_number += valid_prefix.decode(encoding, "ignore").count("\n")
            raise InputError(
                f"{source_name}, line {line_number:,}: this is not {encoding} text. Fix the line, or use `encoding=`."
            ) from None
