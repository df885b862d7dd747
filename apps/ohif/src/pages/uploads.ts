// Adding scans: which of the chosen files belong together, and what to ask about them.

import { Failure, messageOf, send, url } from '../common/api.ts';
import { button, type Child, h } from '../common/dom.ts';

/** With no ID, it takes its first file's name. */
export interface Upload {
  id?: string;
  files: File[];
}

const WHOLE = /\.(nii|nii\.gz|nrrd|mha|zip)$/i;
const HEADER = /\.(nhdr|mhd)$/i;
const DATA = /\.(raw|raw\.gz|zraw)$/i;

/** Files that are scans, alone or as a header with its data; and the rest, which can only be DICOM. */
export function grouped(files: File[]) {
  const dataOf = (header: File) =>
    files.filter(file => DATA.test(file.name) && file.name.replace(DATA, '') === header.name.replace(HEADER, ''));
  const scans = files.flatMap(file =>
    WHOLE.test(file.name) ? [[file]] : HEADER.test(file.name) ? [[file, ...dataOf(file)]] : [],
  );
  const taken = new Set(scans.flat());
  return { scans, rest: files.filter(file => !taken.has(file)) };
}

/** The value of the field called "answer", or null if the person cancels. */
function ask(question: string, ...fields: Child[]) {
  const actions = h(
    'div',
    { className: 'bi-row' },
    h('button', { className: 'bi-primary', value: 'add' }, 'Add'),
    button('Cancel', () => dialog.close()),
  );
  const form = h('form', { className: 'bi-stack', method: 'dialog' }, h('p', {}, question), fields, actions);
  const dialog: HTMLDialogElement = document.body.appendChild(h('dialog', {}, form));
  dialog.showModal();
  return new Promise<string | null>(resolve => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? String(new FormData(form).get('answer')) : null);
      dialog.remove();
    };
  });
}

export async function uploadsOf(files: File[]): Promise<Upload[]> {
  const { scans, rest } = grouped(files);
  const uploads = scans.map(each => ({ files: each }));
  if (rest.length < 2) return rest.length ? [...uploads, { files: rest }] : uploads;
  const name = h('input', {
    name: 'answer',
    required: true,
    ariaLabel: 'Name',
    value: rest[0].name.replace(/\.dcm$/i, ''),
  });
  const id = await ask(`What should the scan in these ${rest.length} DICOM files be called?`, name);
  return id === null ? uploads : [...uploads, { id, files: rest }];
}

async function put({ id, files }: Upload, series?: string): Promise<void> {
  const form = new FormData();
  for (const file of files) form.append('file', file);
  try {
    await send('PUT', url('/datastore/image', { image: id, series }), form);
  } catch (error) {
    const choices = error instanceof Failure && (error.reply as { series?: Record<string, string> } | null)?.series;
    if (!choices || series) throw error;
    const radio = ([value, text]: string[]) =>
      h('label', { className: 'bi-row' }, h('input', { type: 'radio', name: 'answer', required: true, value }), text);
    const chosen = await ask(
      `Which series of ${id ?? files[0].name} is the LGE scan?`,
      Object.entries(choices).map(radio),
    );
    if (chosen !== null) await put({ id, files }, chosen);
  }
}

/** Send each in turn, and end by telling of those that failed. */
export async function upload(uploads: Upload[], tell: (text: string) => void) {
  const failures: string[] = [];
  for (const each of uploads) {
    tell(`Adding ${each.id ?? each.files[0].name}…`);
    await put(each).catch(error => failures.push(messageOf(error)));
  }
  tell(failures.join(' '));
}
