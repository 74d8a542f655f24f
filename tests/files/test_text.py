import pytest

from flow_memory import InvalidInput, LimitExceeded
from flow_memory.files.text import MAX_FILE_BYTES, FileLine, Lines, Source, decode_text, read_bytes

TEXT = "name\nZoë\n"


@pytest.fixture(params=["whole", "streamed"])
def read(request, tmp_path):
    def streamed(data, encoding=None):
        (path := tmp_path / "f.txt").write_bytes(data)
        return "".join(Lines(Source(path, path.name, encoding, longest_row=10**6)))

    def whole(data, encoding=None):
        return decode_text(data, "f.txt", encoding=encoding)

    return whole if request.param == "whole" else streamed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_option(read, encoding):
    assert read(TEXT.encode(encoding)) == TEXT


def test_another_encoding_is_read_when_it_is_named(read):
    assert read(TEXT.encode("cp1252"), "cp1252") == TEXT


@pytest.mark.parametrize(("line_end", "lines_above"), [("\n", 1), ("\r", 9), ("\n", 5000), ("\r\n", 5000)])
def test_bytes_that_cannot_be_decoded_are_refused_with_the_line_and_the_remedy(read, line_end, lines_above):
    data = (f"name{line_end}" * lines_above + "Zoë and Bo").encode("cp1252")
    with pytest.raises(InvalidInput, match=rf"^f\.txt, line {lines_above + 1}: This is not UTF-8.*encoding='cp1252'"):
        read(data)


@pytest.mark.parametrize("encoding", ["latin-99", "hex", 3])
def test_a_wrong_name_for_an_encoding_is_refused(read, encoding):
    with pytest.raises(InvalidInput, match="names no encoding"):
        read(b"a", encoding)


def test_whole_text_has_one_line_ending_and_no_byte_order_marks():
    assert decode_text("\ufeffa\r\n\ufeffb\rc".encode()) == "a\nb\nc"


def test_a_refusal_inside_a_line_names_it_and_keeps_its_type():
    with pytest.raises(LimitExceeded, match=r"^f\.txt, line 7: Too long$"), FileLine("f.txt", lambda: 7):
        raise LimitExceeded("Too long")


def test_the_limit_is_in_bytes_and_exact(tmp_path):
    path = tmp_path / "big.txt"
    path.write_bytes(b"a" * MAX_FILE_BYTES)
    assert len(decode_text(read_bytes(path))) == MAX_FILE_BYTES
    path.write_bytes(b"a" * (MAX_FILE_BYTES + 1))
    with pytest.raises(LimitExceeded, match=r"big\.txt is over the limit of 10 MiB"):
        read_bytes(path)
    with pytest.raises(LimitExceeded):
        decode_text("é" * (MAX_FILE_BYTES // 2 + 1))


def test_a_path_that_cannot_be_read_is_refused_with_the_cause(tmp_path):
    for path, cause in [
        (tmp_path / "gone", "No such file"),
        (tmp_path, "directory"),
        ("- a\n", "import_text"),
        (3, "int"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            read_bytes(path)
