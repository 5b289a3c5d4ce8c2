import pytest

from rtverify import RtverifyError
from rtverify.evaluation.trials import read_trials

EXPECTED = [("Mary Ann", "my files/a, b.wav", "target", "04729"), ("bob", "b.WAV", None, None)]


def read(tmp_path, text, **options):
    (tmp_path / "list").write_bytes(text.encode())
    return list(read_trials(tmp_path / "list", **options))


@pytest.mark.parametrize(
    "text",
    [
        '"Mary Ann" "my files/a, b.wav" target 04729\nbob b.WAV',
        '\ufeff\r\n"Mary Ann"   "my files/a, b.wav" target 04729\r\n\r\n# note\r\n '
        " bob\tb.WAV \r\n",
        "Mary Ann\tmy files/a, b.wav\ttarget\t04729\nbob\tb.WAV\t\t\n",
        'CLAIMED,Path,Label,Prompt\rMary Ann, "my files/a, b.wav",target,04729\r,,,\rbob,b.WAV,,\r',
        "Door trials, May;;;\nname;file;label;prompt\nMary Ann;my files/a, b.wav;target;0 4 7 2"
        " 9\nbob;b.WAV\n",
        'label,File name,note,speaker,prompt\ntarget,"my files/a, b.wav",hi,Mary Ann,04729\n'
        ",b.WAV,,bob,\n",
    ],
)
def test_a_list_as_people_save_it_reads_the_same(tmp_path, text):
    trials = read(tmp_path, text)
    assert [trial[:4] for trial in trials] == EXPECTED
    assert trials[0].path == str(tmp_path / "my files/a, b.wav")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a a.wav\n\nbob\n", "line 3: expected CLAIMED PATH"),
        ("Mary Ann a.wav target", "line 1: .*quotes"),
        ("a a.wav\na a.wav target 12x45", "line 2: a prompt is"),
        ("just\nsome\nwords\n", "line 1"),
        ("\n\n", "no trials"),
        ("a,a.wav,target,4729", "line 1: .*leading 0"),
        ("a,a.wav,target,47291.0\na,a.wav,target,4729.0", "line 2: .*leading 0"),
        ('a,a.wav,"tar\nget",47291', "line 1: a quote"),
        ("a " + "x" * 20_000, "line 1: it is longer"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(RtverifyError, match=message):
        read(tmp_path, text)


def test_a_skipped_title_is_mentioned(tmp_path):
    notes = []
    assert len(read(tmp_path, "My trials\na a.wav", notify=notes.append)) == 1
    assert "line 1" in notes[0]


def test_voxceleb_and_kaldi_lists_claim_recordings(tmp_path):
    vox = read(tmp_path, "1 id1/x/1.wav id1/y/2.wav\n0 id1/x/1.wav id2/z/3.wav")
    assert [(t.label, t.enrolment) for t in vox] == [
        (label, str(tmp_path / "id1/x/1.wav")) for label in ("target", "nontarget")
    ]
    kaldi = read(
        tmp_path, "u1 u2 target\nalice u2 nontarget", utterances={"u1": "/1.wav", "u2": "/2.wav"}
    )
    assert [(t.enrolment, t.path) for t in kaldi] == [("/1.wav", "/2.wav"), (None, "/2.wav")]


def test_a_wespeaker_list_claims_recordings_under_the_data_folder(tmp_path):
    (trial,) = read(tmp_path, "a/talk.wav b/try.wav target", root=tmp_path / "data")
    assert trial.enrolment == str(tmp_path / "data/a/talk.wav")
    assert trial.path == str(tmp_path / "data/b/try.wav")


@pytest.mark.parametrize(
    "text",
    [
        "True a.wav b.wav",
        "a.wav,b.wav,True",
        "test,enrol,target\nb.wav,a.wav,True",
        "Label;Test file;Enrolment file\nTrue;b.wav;a.wav",
    ],
)
def test_a_pair_of_recordings_may_have_its_label_anywhere(tmp_path, text):
    (trial,) = read(tmp_path, text)
    assert (trial.enrolment, trial.file, trial.label) == (str(tmp_path / "a.wav"), "b.wav", "True")


@pytest.mark.parametrize(
    "text",
    [
        "speaker,file,target\nann,a.wav,1",
        "speaker file target\nann a.wav 1",
        "No.,isTarget,File,Target speaker\n7,1,a.wav,ann",
        "target,file,label\nann,a.wav,1",
        "speaker,claimed,file,kind,target\nbob,ann,a.wav,phone,1",
    ],
)
def test_a_column_headed_target_is_understood(tmp_path, text):
    assert [trial[:3] for trial in read(tmp_path, text)] == [("ann", "a.wav", "1")]


def test_names_under_target_are_not_taken_for_labels(tmp_path):
    with pytest.raises(RtverifyError, match=r"line 2: 'ann' under 'target' .* claimed"):
        read(tmp_path, "speaker,file,target\nbob,a.wav,ann")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("speaker,file,outcome\nann,a.wav,target", "column 3 (outcome)"),
        ("speaker,file,label,code\nann,a.wav,target,47291", "column 4 (code)"),
        ("speaker,file,label,label\nann,a.wav,,target", "column 4 (label)"),
        ("speaker,file\nann,a.wav\nann,a.wav,target", "column 3 (no heading)"),
    ],
)
def test_a_column_that_is_not_read_is_mentioned(tmp_path, text, column):
    notes = []
    read(tmp_path, text, notify=notes.append)
    assert len(notes) == 1 and column in notes[0]


def test_a_first_trial_is_not_taken_for_a_header(tmp_path):
    assert len(read(tmp_path, "speaker1 recording2 target", utterances={"recording2": "/2"})) == 1
