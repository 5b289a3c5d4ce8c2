import pytest

from rtverify import RtverifyError
from rtverify.store.settings import TEMPLATE, Settings, read_settings


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "settings.toml").write_bytes(text.encode(encoding))
    return read_settings(tmp_path / "settings.toml")


def test_a_new_sites_file_gives_the_defaults(tmp_path):
    assert read(tmp_path, TEMPLATE) == Settings()


def test_a_file_from_windows_in_other_letter_case_is_the_same(tmp_path):
    clean = read(tmp_path, 'false_accept = 0.01\n[doors."Back Door"]\ninput = "USB"\n')
    assert (
        read(
            tmp_path,
            '\ufeff\r\nFalse-Accept\t= 1e-2\r\n\r\n[Doors."Back Door"]\r\nINPUT = "USB"\r\n',
        )
        == clean
    )
    assert clean.door("back door") == clean.door(None) == "Back Door"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nfalse_acept = 0.01", "line 2: unknown key 'false_acept': did you mean 'false_accept'"),
        ("[doors.a]\n\ninptu = 'x'", "line 3: .*did you mean 'input'"),
        ("[doors.a]\nfalse_accept = 0.01", "line 2: .*belongs at the top"),
        ("input = 'x'", "line 1: .*under a door"),
        ("# rate\nfalse_accept = 0.5", r"line 2: .*0.001 is 0.1%"),
        ("false_accept = nan", "line 1: .*fraction"),
        ("false_accept = 0,1", "line 1"),
        ("\n\nprompt = 'no'", "line 3: Expected `bool`"),
        ("prior = 0.5", "together"),
        ("[doors.a]\n[doors.A]", "twice"),
        ("version = 2\nnew_key = 1", "from a later release"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(RtverifyError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(RtverifyError, match="UTF-8"):
        read(tmp_path, "prompt = true", "utf-16")


def test_too_many_doors_are_refused_before_any_is_looked_at(tmp_path):
    doors = "".join(f"[doors.d{at}]\n" for at in range(17_000))
    with pytest.raises(RtverifyError, match="17001 doors, over the limit of 256"):
        read(tmp_path, f"[doors.D0]\n{doors}")


def test_a_bad_address_is_placed_and_not_repeated(tmp_path):
    (path := tmp_path / "settings.toml").write_text('[doors.front]\ninput = "rtsp://u:hu#sh@cam"\n')
    with pytest.raises(RtverifyError, match=r"line 2: input: .*%23") as error:
        read_settings(path)
    assert "sh@" not in str(error.value)
