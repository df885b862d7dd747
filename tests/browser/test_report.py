import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks import atria
from tests.support import command, label_file, saved, scan_file


def opened(browser, folder, *paths):
    assert command("measure", *paths, "--report", folder / "r.html").status == 0
    page = browser.new_page()
    page.goto((folder / "r.html").as_uri())
    return page


def saved_picture(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as a picture").click()
    return np.asarray(Image.open(download.value.path()).convert("RGB"), int)


def test_the_map_shows_scar_and_gaps_and_is_saved(browser, tmp_path):
    label = atria.atrium()
    image = atria.painted(label, atria.ring("right", ((90, 36),)), 20)
    paths = saved(image, tmp_path / "a.nii"), saved(label, tmp_path / "label.nii")
    page = opened(browser, tmp_path, *paths)
    expect(page.get_by_role("heading", level=2).first).to_have_text("LA fibrosis")
    count, _, relative = page.get_by_role("row", name="Right 1 ").locator("td").all_inner_texts()
    assert (count, float(relative)) == ("1", pytest.approx(0.1, abs=0.02))
    shares = {}
    for view in ("From the right", "From the left"):
        page.get_by_label("Seen from").select_option(view)
        red, green, blue = saved_picture(page)[:, 400:].T
        outer_scar = (red > 3 * green) & (red > 110)  # the inside, seen through a valve, is darker
        shares[view] = outer_scar.mean(), ((green > 2 * red) & (green > 1.5 * blue)).mean()
    # The ring covers 4% of the picture, and the path drawn on it a third of that.
    assert shares["From the right"][0] == pytest.approx(0.027, abs=0.007)
    assert shares["From the left"][0] < 0.003
    assert shares["From the right"][1] > 0.0003


def test_the_map_shows_either_atrium_or_both_and_histograms_have_no_comb(browser, tmp_path):
    page, pictures = opened(browser, tmp_path, scan_file(), label_file()), set()
    for choice in ("LA", "RA", "Both atria"):
        page.get_by_label("Show").select_option(choice)
        pictures.add(saved_picture(page)[:, 400:].tobytes())
    assert len(pictures) == 3
    bars = page.locator("svg").first.locator("rect")
    heights = np.array(bars.evaluate_all("bars => bars.map(bar => bar.height.baseVal.value)"))
    dips = np.minimum(heights[:-2], heights[2:]) - heights[1:-1]
    assert dips.max() < 0.03 * heights.max()
