import pytest

from biatrial.datasets.manifest import Split, entries_of
from biatrial.errors import BiatrialError

CLEAN = "id,patient,site,split\n7,p1,Zürich Süd,test\nscan-b,p2,Zürich Süd,\n"
EXPECTED = {"7": ("p1", "Zürich Süd", Split.TEST), "scan-b": ("p2", "Zürich Süd", Split.ANY)}

AS_SAVED = {
    "clean": CLEAN.encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": CLEAN.replace(",", ";").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": f"Our scans\n\n{CLEAN},,,\n\n".encode(),
    "typed": (
        '"Site", Patient ID, ID, Split, Notes\n'
        "Zürich Süd, p1, 007.nii.gz, Test, ok\nZÜRICH SÜD, p2, SCAN-B\n"
    ).encode(),
    "a note of two lines": CLEAN.replace("split", "split,notes")
    .replace("test", 'test,"moved, twice\nread again, later"')
    .encode(),
}


def understood(folder, text, names=("a", "b", "c"), file="scans.csv"):
    (folder / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return entries_of(folder, names, learning=True)


def locked(*arguments, **options):
    return {n for n, entry in understood(*arguments, **options).items() if entry.split == "test"}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_table_as_people_save_it(tmp_path, way):
    entries = understood(tmp_path, AS_SAVED[way], EXPECTED)
    assert {name: (e.patient, e.site, e.split) for name, e in entries.items()} == EXPECTED


@pytest.mark.parametrize("split", ["Set", "subset", "Data split", "Used for"])
@pytest.mark.parametrize("patient", ["PatientID", "Subject", "MRN", "participant_no"])
def test_a_lock_holds_under_other_headings(tmp_path, split, patient):
    assert locked(tmp_path, f"File name,{patient},{split}\na,P,test\nb,p,\nc,Q,train\n") == {*"ab"}


@pytest.mark.parametrize("again", ["412", "0412", "412.0", "'0412", '412"'])
def test_a_patient_is_one_however_a_spreadsheet_spells_them(tmp_path, again):
    assert locked(tmp_path, f"id,patient,split\na,00412,test\nb,{again},\nc,4120,\n") == {*"ab"}


@pytest.mark.parametrize("file", ["Scans.csv", "SCANS.CSV", "scans.csv.txt", "scans.tsv"])
def test_the_table_is_found_under_the_names_that_people_save_it_as(tmp_path, file):
    assert locked(tmp_path, "id,split\na,Test set\n", file=file) == {"a"}


def test_a_row_locks_its_patient_though_its_scan_is_not_there(tmp_path):
    assert locked(tmp_path, "id,patient,split\ngone,P,test\na,P,\nb,,\nc,R,\n,r,test") == {*"ac"}


def test_other_columns_and_spellings_pass_through(tmp_path):
    entry = understood(tmp_path, "id,patient,Time point\na,Ab,3 months\n")["a"]
    assert (entry.patient, entry.columns) == ("Ab", {"Time point": "3 months"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "c,p3,,tset\n", "line 4: the split 'tset'"),
        (CLEAN + "7,p9,,\n", "line 4: 7 has two rows"),
        ("a,p1,here,test\n", "no header"),
        (CLEAN + 'b,"p3,,\nc,p4,,test\n', "line 4: a quote is not closed"),
        (CLEAN + 'b,"p3,,\nc,p4,,test\nd,p5",,\n', "line 4: a quote is not closed"),
        (CLEAN + "c,p3,test\n", "line 4: 'test' is not in a column"),
        (CLEAN + "c,p3,North, Ward 2,,test\n", "line 4"),
        (CLEAN + "c,p3,North,,test\n", "line 4: 'test' is not in a column"),
        (CLEAN + "c;p3;North;test\n", "line 4: 'test' is not in a column"),
        (CLEAN + ",,,test\n", "line 4: it says test, but of no scan"),
        ("id,split\naa,test\nb,\n", "line 2: aa is locked for testing, but no scan"),
        ("id,Subject,MRN\na,1,2\n", "both 'Subject' and 'MRN' could be the patient"),
        ("id,split,Set\na,,test\n", "both 'split' and 'Set' could be the split"),
        ("id,Hosp no,split\na,1,test\nb,1,\n", "'Hosp no' may name the patient"),
        ("id,split,Split\na,test,\n", "two columns are called"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(BiatrialError, match=message):
        understood(tmp_path, text)


def test_a_workbook_is_not_passed_over(tmp_path):
    with pytest.raises(BiatrialError, match=r"Save it as scans\.csv"):
        understood(tmp_path, b"PK", file="scans.xlsx")


@pytest.mark.parametrize(
    "site", ["Hôpital Saint-Éloi", "Fië Rânô-Fiçfügé", "北京协和医院", "Αθήνα"]
)
def test_utf8_is_never_taken_for_another_encoding(tmp_path, site):
    assert understood(tmp_path, f"id,site\na,{site}\nb,Zürich\n")["a"].site == site
