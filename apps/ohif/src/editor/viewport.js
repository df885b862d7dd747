// All that the editor asks of OHIF and Cornerstone: showing a scan's slices, and where they are.

import { state, update } from './state.js';

const MARGIN_MM = 14;
const NAVIGATION_TOOLS = { Pan: 'Pan', Contrast: 'WindowLevel' };

const dot = (a, b) => a.reduce((sum, value, n) => sum + value * b[n], 0);

export const middleSlice = scan => (scan.box[2][0] + scan.box[2][1]) >> 1;

export class Viewport {
  #imageIds = [];
  #firstShown;

  constructor({ servicesManager, extensionManager }) {
    this.services = servicesManager.services;
    this.dataSource = extensionManager.getActiveDataSource()[0];
    ({ cornerstone: this.cornerstone, cornerstoneTools: this.tools } = extensionManager
      .getModuleEntry('@ohif/extension-cornerstone.utilityModule.common')
      .exports.getCornerstoneLibraries());
    this.#firstShown = this.#nextShown();
    const { Auxiliary, Secondary } = this.tools.Enums.MouseBindings;
    this.group = this.services.toolGroupService.createToolGroupAndAddTools('default', {
      active: [
        { toolName: 'Pan', bindings: [{ mouseButton: Auxiliary }] },
        { toolName: 'Zoom', bindings: [{ mouseButton: Secondary }] },
      ],
      passive: [{ toolName: 'WindowLevel' }],
    });
  }

  get #view() {
    const id = this.services.viewportGridService.getActiveViewportId();
    return this.services.cornerstoneViewportService.getCornerstoneViewport(id);
  }

  get element() {
    return this.#view.element;
  }

  /** Show a scan, zoomed and windowed on its atria. `onPixels` is called as slices arrive. */
  async show(scan, onPixels) {
    const { displaySetService, viewportGridService } = this.services;
    await this.#firstShown;
    const find = () => displaySetService.getActiveDisplaySets().find(set => set.StudyInstanceUID === scan.study);
    if (!find()) await this.dataSource.retrieve.series.metadata({ StudyInstanceUID: scan.study });
    const displaySet = find();
    const previous = this.#imageIds;
    this.#imageIds = [];
    for (const image of displaySet.images) this.#imageIds[image.InstanceNumber - 1] = image.imageId;
    for (const imageId of previous) {
      const stale = !this.#imageIds.includes(imageId) && this.cornerstone.cache.getImageLoadObject(imageId);
      if (stale) this.cornerstone.cache.removeImageLoadObject(imageId);
    }

    const middle = middleSlice(scan);
    if (!this.#view.getImageIds().includes(this.#imageIds[0])) {
      const shown = this.#nextShown();
      const index = displaySet.images.findIndex(image => image.InstanceNumber === middle + 1);
      await viewportGridService.setDisplaySetsForViewport({
        viewportId: viewportGridService.getActiveViewportId(),
        displaySetInstanceUIDs: [displaySet.displaySetInstanceUID],
        viewportOptions: { toolGroupId: 'default', initialImageOptions: { index } },
      });
      await shown;
    }
    this.scan = scan;
    this.element.addEventListener(this.cornerstone.Enums.Events.STACK_NEW_IMAGE, this.#onNewImage);
    await this.goTo(middle);
    update({ slice: middle });
    this.reset();
    this.#fetchAround(middle, onPixels);
  }

  #nextShown() {
    const service = this.services.cornerstoneViewportService;
    return new Promise(resolve => {
      const once = service.subscribe(service.EVENTS.VIEWPORT_DATA_CHANGED, () => resolve(once.unsubscribe()));
    });
  }

  #onNewImage = ({ detail }) => {
    const slice = this.#imageIds.indexOf(detail.imageId);
    if (slice >= 0) update({ slice });
  };

  async #fetchAround(middle, onPixels) {
    const imageIds = this.#imageIds;
    const order = [...imageIds.keys()].sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle));
    for (const slice of order) {
      if (imageIds !== this.#imageIds) return;
      await this.cornerstone.imageLoader.loadAndCacheImage(imageIds[slice]).catch(() => {});
      onPixels();
    }
  }

  onRender(callback) {
    this.element.addEventListener(this.cornerstone.Enums.Events.IMAGE_RENDERED, callback);
  }

  /** A slice's grey values, if it has arrived. */
  pixels(slice) {
    return this.cornerstone.cache.getImage(this.#imageIds[slice])?.getPixelData();
  }

  get window() {
    return this.#view.getProperties().voiRange;
  }

  async goTo(slice) {
    const index = this.#view.getImageIds().indexOf(this.#imageIds[slice]);
    if (index >= 0) await this.#view.setImageIdIndex(index);
  }

  step(slices) {
    const asked = this.#imageIds.indexOf(this.#view.getCurrentImageId());
    return this.goTo(asked + slices);
  }

  zoom(factor) {
    this.#view.setCamera({ parallelScale: this.#view.getCamera().parallelScale / factor });
    this.#view.render();
  }

  /** Frame and window the atria. */
  reset() {
    const view = this.#view;
    const [across, down] = this.scan.box;
    const centre = this.#toWorld([across, down].map(([start, stop]) => (start + stop - 1) / 2));
    const { focalPoint, position } = view.getCamera();
    const [width, height] = [across, down].map(([start, stop], axis) => (stop - start) * this.spacing[axis] + 2 * MARGIN_MM);
    view.setCamera({
      focalPoint: centre,
      position: position.map((value, axis) => value + centre[axis] - focalPoint[axis]),
      parallelScale: Math.max(height, (width * this.element.clientHeight) / this.element.clientWidth) / 2,
    });
    view.setProperties({ voiRange: { lower: this.scan.window[0], upper: this.scan.window[1] + 1 } });
    view.render();
  }

  /** Give the left button to one of OHIF's own tools, or take it back for ours. */
  useTool(tool) {
    const primary = [{ mouseButton: this.tools.Enums.MouseBindings.Primary }];
    for (const name of Object.values(NAVIGATION_TOOLS)) this.group.setToolPassive(name);
    if (tool in NAVIGATION_TOOLS) this.group.setToolActive(NAVIGATION_TOOLS[tool], { bindings: primary });
  }

  get spacing() {
    return [0, 1, 2].map(axis => Math.hypot(...this.scan.affine.slice(0, 3).map(row => row[axis])));
  }

  /** The transform from a slice's pixel indices to the element's CSS pixels. */
  get transform() {
    const [origin, right, down] = [[0, 0], [1, 0], [0, 1]].map(point => this.#view.worldToCanvas(this.#toWorld(point)));
    const from = point => [point[0] - origin[0], point[1] - origin[1]];
    return new DOMMatrix([...from(right), ...from(down), ...origin]);
  }

  /** The [i, j] under a pointer event. */
  pointAt({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    const { x, y } = this.transform.inverse().transformPoint({ x: clientX - left, y: clientY - top });
    return [x, y];
  }

  #toWorld([i, j]) {
    return this.scan.affine.slice(0, 3).map(row => dot(row, [i, j, state.slice, 1]));
  }
}
