// OHIF's configuration, with our extension and mode.

import '../common/style.css';
import { BASE, editorUrl, messageOf, statusOf, url } from '../common/api.ts';
import { fill, h, note } from '../common/dom.ts';
import { openScan } from './autosave.ts';
import { bindings, listen, listOf } from './keys.ts';
import type { Managers, React } from './ohif.ts';
import { toolsPanel, viewPanel } from './panels.ts';
import { Session } from './session.ts';
import { Views } from './views/views.ts';

const STACK = '@ohif/extension-default.sopClassHandlerModule.stack';

// The server drafts the scan while the browser is still loading OHIF.
const wanted = new URLSearchParams(location.search).get('scan') ?? '';
const opening = openScan(wanted);
opening.catch(error => {
  if (statusOf(error) === 401) return location.replace(url(BASE, { scan: wanted }));
  document.body.className = 'bi bi-page';
  const back = h('a', { href: BASE }, 'Back to the worklist');
  fill(document.body, h('main', { className: 'bi-stack' }, note(messageOf(error)), back));
});

const parts = {
  tools: h('div', { className: 'bi bi-panel' }),
  view: h('div', { className: 'bi bi-panel' }),
  views: h('div', { className: 'bi bi-frame' }),
  keys: h('div', { className: 'bi' }),
};
let react: React;

/** One of our elements, as a component. */
function component(name: keyof typeof parts) {
  const mount = (element: Element | null) => element?.replaceChildren(parts[name]);
  return () => react.createElement('div', { ref: mount, style: { display: 'contents' } });
}

const panel = (name: keyof typeof parts, label: string) => ({
  name,
  label,
  iconName: 'tab-segmentation',
  component: component(name),
});

const protocol = {
  id: 'biatrial',
  displaySetSelectors: { scan: { seriesMatchingRules: [] } },
  stages: [
    {
      viewportStructure: { layoutType: 'grid', properties: { rows: 1, columns: 1 } },
      viewports: [{ viewportOptions: { viewportId: 'default' }, displaySets: [{ id: 'scan' }] }],
    },
  ],
};

const extension = {
  id: 'biatrial',
  getHangingProtocolModule: () => [{ name: protocol.id, protocol }],
  getPanelModule: () => [panel('tools', 'Correct'), panel('view', 'View')],
  getViewportModule: () => [{ name: 'views', component: component('views') }],
};

const mode = {
  id: 'biatrial-mode',
  routeName: 'label',
  displayName: 'biatrial',
  isValidMode: () => ({ valid: true }),
  extensions: { '@ohif/extension-default': '*', '@ohif/extension-cornerstone': '*' },
  hangingProtocol: protocol.id,
  sopClassHandlers: [STACK],
  modeCustomizations: {
    'ohif.hotkeyBindings': { $set: [] },
    // OHIF's own dialog lists its stock keys, which do other things here.
    'ohif.userPreferencesModal': {
      $set: Object.assign(component('keys'), { title: 'Keys', menuTitle: 'Keys', containerClassName: 'max-w-md' }),
    },
  },
  routes: [
    {
      path: 'label',
      layoutTemplate: () => ({
        id: '@ohif/extension-default.layoutTemplateModule.viewerLayout',
        props: {
          leftPanels: ['biatrial.panelModule.view'],
          rightPanels: ['biatrial.panelModule.tools'],
          leftPanelInitialExpandedWidth: 236,
          viewports: [{ namespace: 'biatrial.viewportModule.views', displaySetsToDisplay: [STACK] }],
        },
      }),
    },
  ],
  onModeEnter(managers: Managers) {
    const session = new Session(managers);
    const views = new Views(session);
    const keys = bindings(session, views);
    listen(keys);
    fill(parts.views, views.element);
    fill(parts.tools, toolsPanel(session));
    fill(parts.view, viewPanel(session, listOf(keys)));
    fill(parts.keys, listOf(keys));
    for (const name of ['undo', 'redo'] as const) {
      managers.commandsManager.registerCommand('CORNERSTONE', name, session[name]); // the header's buttons
    }
    const { displaySetService } = managers.servicesManager.services;
    const first = displaySetService.subscribe(displaySetService.EVENTS.DISPLAY_SETS_ADDED, () => {
      first.unsubscribe();
      void session.start(opening);
    });
  },
};

// The header is drawn before our parts, and this hook of it hands out the viewer's own React.
function logo(own: React) {
  react = own;
  const link = (text: string, className = '') => react.createElement('a', { href: BASE, className }, text);
  return react.createElement(
    'span',
    { className: 'bi bi-row', style: { gap: 20 } },
    link('biatrial', 'bi-brand'),
    link('Worklist'),
  );
}

const dicomweb = `${location.origin}/dicomweb`;
const config = {
  routerBasename: BASE,
  extensions: [extension],
  modes: [mode],
  showStudyList: false,
  showPatientInfo: 'disabled',
  investigationalUseDialog: { option: 'never' },
  maxNumberOfWebWorkers: 1,
  // Cornerstone only decodes slices here, so it need not start WebGL.
  useCPURendering: true,
  showCPUFallbackMessage: false,
  whiteLabeling: { createLogoComponentFn: logo },
  defaultDataSourceName: 'studies',
  dataSources: [
    {
      namespace: '@ohif/extension-default.dataSourcesModule.dicomweb',
      sourceName: 'studies',
      configuration: { qidoRoot: dicomweb, wadoRoot: dicomweb, imageRendering: 'wadors', enableStudyLazyLoad: true },
    },
  ],
};

window.PUBLIC_URL = BASE;
window.config = async () => {
  // OHIF takes its first study from the address.
  const scan = await opening.catch(() => new Promise<never>(() => {}));
  history.replaceState(null, '', `${editorUrl(scan.id)}&StudyInstanceUIDs=${scan.study}`);
  return config;
};
