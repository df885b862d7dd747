import pytest

from biatrial.datasets.manifest import Entry, Split, read_manifest
from biatrial.errors import BiatrialError

CLEAN = "id,patient,site,split\n7,p1,Zürich Süd,test\nscan-b,p2,Zürich Süd,\n"
EXPECTED = {"7": Entry("p1", "Zürich Süd", Split.TEST), "scan-b": Entry("p2", "Zürich Süd")}

AS_SAVED = {
    "clean": CLEAN.encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": CLEAN.replace(",", ";").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": f"Our scans\n\n{CLEAN},,,\n\n".encode(),
    "typed": (
        '"Site", Patient ID, ID, Split, Notes\n'
        "Zürich Süd, P1, 007.nii.gz, Test, ok\nZÜRICH SÜD, p2, SCAN-B\n"
    ).encode(),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_table_as_people_save_it(tmp_path, way):
    (tmp_path / "scans.csv").write_bytes(AS_SAVED[way])
    assert read_manifest(tmp_path / "scans.csv") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "c,p3,,tset\n", "line 4: the split 'tset'"),
        (CLEAN + "7,p9,,\n", "line 4: 7 has two rows"),
        ("a,p1,here,test\n", "no header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    (tmp_path / "scans.csv").write_text(text)
    with pytest.raises(BiatrialError, match=message):
        read_manifest(tmp_path / "scans.csv")


@pytest.mark.parametrize(
    "site", ["Hôpital Saint-Éloi", "Fië Rânô-Fiçfügé", "北京协和医院", "Αθήνα"]
)
def test_utf8_is_never_taken_for_another_encoding(tmp_path, site):
    (tmp_path / "scans.csv").write_text(f"id,site\na,{site}\nb,Zürich\n", "utf-8")
    assert read_manifest(tmp_path / "scans.csv")["a"].site == site
