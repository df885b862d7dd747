// What the editor asks of OHIF and Cornerstone, whose published build has no types.

interface DisplaySet {
  StudyInstanceUID: string;
  images: { InstanceNumber: number; imageId: string }[];
}

interface DisplaySetService {
  EVENTS: { DISPLAY_SETS_ADDED: string };
  getActiveDisplaySets(): DisplaySet[];
  subscribe(event: string, callback: () => void): { unsubscribe(): void };
}

interface Cornerstone {
  imageLoader: { loadImage(imageId: string): Promise<{ getPixelData(): ArrayLike<number> }> };
}

export interface Managers {
  servicesManager: { services: { displaySetService: DisplaySetService } };
  extensionManager: {
    getActiveDataSource(): {
      retrieve: { series: { metadata(query: { StudyInstanceUID: string }): Promise<unknown> } };
    }[];
    getModuleEntry(id: string): { exports: { getCornerstoneLibraries(): { cornerstone: Cornerstone } } };
  };
  commandsManager: { registerCommand(context: string, name: string, command: () => unknown): void };
}

export interface React {
  createElement(tag: string, properties: object, ...children: unknown[]): unknown;
}

declare global {
  interface Window {
    PUBLIC_URL: string;
    config: () => Promise<object>;
  }
}

export type SliceLoader = (slice: number) => Promise<ArrayLike<number>>;

/** Reads a study's axial slices, through OHIF's DICOMweb source and Cornerstone's decoders. */
export async function sliceLoader(
  { servicesManager, extensionManager }: Managers,
  study: string,
): Promise<SliceLoader> {
  const { displaySetService } = servicesManager.services;
  const find = () => displaySetService.getActiveDisplaySets().find(set => set.StudyInstanceUID === study);
  if (!find()) await extensionManager.getActiveDataSource()[0].retrieve.series.metadata({ StudyInstanceUID: study });
  const images = find()?.images.toSorted((a, b) => a.InstanceNumber - b.InstanceNumber);
  if (!images) throw new Error('The scan did not load. Reload the page.');
  const common = extensionManager.getModuleEntry('@ohif/extension-cornerstone.utilityModule.common');
  const { imageLoader } = common.exports.getCornerstoneLibraries().cornerstone;
  return async slice => (await imageLoader.loadImage(images[slice].imageId)).getPixelData();
}
