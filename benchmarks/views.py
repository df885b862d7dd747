"""A frame of the editor's views with no GPU, against Cornerstone's viewports in the same page.

python -m benchmarks.views
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks import data
from benchmarks.browsers import LAPTOP, chromium
from benchmarks.servers import Server

# Each gives the milliseconds from an input until the frame after the one that shows it.
# At 60 frames a second, that is 33 at the least.
_OURS = """async ([name, painting]) => {
  const view = document.querySelector(`[aria-label=${name}]`), box = view.getBoundingClientRect();
  const frame = () => new Promise(requestAnimationFrame), times = [];
  for (let n = 0; n < 20; n++) {
    await frame();
    const began = performance.now();
    const at = { clientX: box.left + box.width / 3 + 9 * n, clientY: box.top + box.height / 2 };
    if (painting) view.dispatchEvent(new PointerEvent('pointermove', at));
    else view.dispatchEvent(new WheelEvent('wheel', { deltaY: 99 }));
    await frame();
    await frame();
    times.push(performance.now() - began);
  }
  return times;
}"""
_CORNERSTONE = """async kind => {
  const { imageLoader, volumeLoader, RenderingEngine, setUseCPURendering, Enums } = cornerstone;
  const ids = services.displaySetService.getActiveDisplaySets()[0].images.map(i => i.imageId);
  await Promise.all(ids.map(id => imageLoader.loadAndCacheImage(id)));
  setUseCPURendering(kind === 'stack, 2D canvas', false);
  const element = document.body.appendChild(document.createElement('div'));
  element.style = 'position: fixed; inset: 52px 0 0 240px; width: 756px; height: 660px; z-index: 9';
  const engine = new RenderingEngine(kind), isVolume = kind.startsWith('volume');
  const type = isVolume ? 'orthographic' : 'stack';
  const defaultOptions = isVolume ? { orientation: 'coronal' } : {};
  engine.enableElement({ viewportId: kind, element, type, defaultOptions });
  const view = engine.getViewport(kind);
  if (isVolume) await volumeLoader.createAndCacheVolumeFromImages('scan', ids);
  await (isVolume ? view.setVolumes([{ volumeId: 'scan' }]) : view.setStack(ids, 5));
  const drawn = action => new Promise(done => {
    element.addEventListener(Enums.Events.IMAGE_RENDERED, done, { once: true });
    action();
  });
  await drawn(() => view.render());
  window.cleanUp = () => [engine.destroy(), element.remove()];
  window.scrolled = async count => {
    const times = [];
    for (let n = 0; n < count; n++) {
      await new Promise(requestAnimationFrame);
      const began = performance.now();
      await drawn(() => view.scroll(1, false));
      await new Promise(requestAnimationFrame);
      times.push(performance.now() - began);
    }
    return times;
  };
  await scrolled(3);
}"""


def measure(page: Page) -> None:
    """In an editor that has just opened a scan."""
    assert page.context.browser
    session = page.context.browser.new_browser_cdp_session()

    def processor_ms() -> float:
        processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
        return 1000 * sum(process["cpuTime"] for process in processes)

    def show(title: str, script: str, argument: object) -> None:
        began = processor_ms()
        times = page.evaluate(script, argument)
        data.show(title, [np.median(times), max(times), (processor_ms() - began) / len(times)], 0)

    print("Milliseconds for a frame: median, longest, and of processor time in all the browser")
    page.locator("[aria-label='3D'][aria-busy=false]").wait_for()
    page.get_by_text("Loading…").first.wait_for(state="hidden")
    show("ours, only moving the pointer", _OURS, ["Sagittal", True])
    for name in ("Coronal", "Axial"):
        page.get_by_role("region", name=name).hover()
        page.keyboard.press("m")
        show(f"ours, {name}, large, scrolling", _OURS, [name, False])
        page.keyboard.press("m")
    page.get_by_role("region", name="Axial").hover()
    page.mouse.down()
    show("ours, all four views, painting", _OURS, ["Axial", True])
    page.mouse.up()
    for kind in ("stack, WebGL", "volume, WebGL", "stack, 2D canvas"):
        page.evaluate(_CORNERSTONE, kind)
        show(f"Cornerstone's {kind}, scrolling, with no label", "n => scrolled(n)", 20)
        page.evaluate("() => cleanUp()")


def main() -> None:
    """On the whole scan."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        (studies := Path(folder, "studies")).mkdir()
        shutil.copy(data.real("full-scan/lge.nii.gz"), studies)
        with Server(studies, Path(folder, "log")) as server:
            page = browser.new_page(viewport=LAPTOP)
            page.set_default_timeout(120_000)
            page.goto(f"{server.url}/ohif/label?scan=lge")
            page.get_by_text("Ready.").wait_for()
            measure(page)


if __name__ == "__main__":
    main()
